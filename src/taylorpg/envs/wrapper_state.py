"""What a task's wrappers remember between episodes, such as a running mean of the observations.

An agent learns from the observations as such a wrapper gave them, so the wrapper's state is part of the agent.
"""

import contextlib
import copy
import functools
import logging
import random
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from taylorpg.envs.attributes import Attributes, Saved
from taylorpg.envs.batch import checked_reset
from taylorpg.envs.layers import layers

CURE = "Remove the wrapper and train again: taylorpg normalises observations itself, and keeps that in the agent."
_FORGETFUL = ("TimeLimit", "RecordEpisodeStatistics", "Monitor", "FrameStackObservation", "AtariPreprocessing")

log = logging.getLogger("taylorpg")


class _Seen(NamedTuple):
    """The observation that one layer's reset returned."""

    itself: Any
    value: Any


def wrapper_state(attributes: bytes) -> bytes:
    """The part of an environment's saved attributes that may bear on what the agent sees."""
    changed = [entry for entry in Saved.from_bytes(attributes).changed if _wrapper_name(entry)]
    return Saved(changed, [], []).to_bytes()


def wrappers_with_statistics(state: bytes) -> list[str]:
    """The names of the wrappers that have real numbers in `state`."""
    changed = Saved.from_bytes(state).changed
    return sorted({_wrapper_name(entry) for entry in changed if _has_real_number(entry[1])} - {""})


def restore_wrappers(env: gym.Env, state: bytes) -> None:
    """Give the wrappers that shape the observations the state that they had in training."""
    names = [type(layer).__name__ for layer in layers(env)]
    if absent := [name for name in wrappers_with_statistics(state) if name not in names]:
        log.warning(
            "The agent was trained under the wrapper %s, which this task lacks. If that changes the observations, "
            "the agent needs it: pass a factory that applies it.",
            " and ".join(absent),
        )
    if state and _may_remember(env):
        _restorer(env, state)()


def warn_if_unrestored(env: gym.Env, state: bytes) -> None:
    """From `state`, one seed must give one observation, whichever episode came before."""
    if not _may_remember(env):
        return
    restore, traces = _restorer(env, state), []
    numpy_generator, python_generator = np.random.get_state(), random.getstate()
    for earlier_seed in (1, 2):
        checked_reset(env, earlier_seed)
        restore()
        # A wrapper that adds noise from a global generator remembers nothing.
        np.random.set_state(numpy_generator)
        random.setstate(python_generator)
        traces.append(_traced_reset(env))
    pairs = zip(layers(env), *traces, strict=True)
    culprit = next((layer for layer, a, b in pairs if not data_equivalence(a.value, b.value, exact=True)), None)
    if isinstance(culprit, gym.Wrapper):
        log.warning(
            "The wrapper %s remembers earlier episodes in a way that is not stored with the agent, so this score may "
            "be far below training's. %s",
            type(culprit).__name__,
            CURE,
        )


def _restorer(env: gym.Env, state: bytes) -> Callable[[], None]:
    stack, seen = layers(env), _traced_reset(env)
    chosen = [
        id(wrapper)
        for wrapper, given, passed_on in zip(stack[1:], seen, seen[1:], strict=False)
        if passed_on.itself is not given.itself or _looks_like_a_normaliser(wrapper)
    ]
    changed = Saved.from_bytes(state).changed
    return functools.partial(Attributes(env).restore, changed, only=lambda layer: id(layer) in chosen)


def _traced_reset(env: gym.Env) -> list[_Seen]:
    """Reset with seed 0, and give each layer's observation, from the task itself outwards."""
    seen: dict[int, _Seen] = {}

    @contextlib.contextmanager
    def watched(layer: Any) -> Iterator[None]:
        own, original = vars(layer).get("reset"), layer.reset

        def reset(*arguments: Any, **keywords: Any) -> Any:
            result = original(*arguments, **keywords)
            seen[id(layer)] = _Seen(result[0], copy.deepcopy(result[0]))
            return result

        layer.reset = reset
        try:
            yield
        finally:
            del layer.reset
            vars(layer).update({"reset": own} if own else {})

    with contextlib.ExitStack() as stack:
        for layer in layers(env):
            stack.enter_context(watched(layer))
        checked_reset(env, 0)
    # A wrapper need not reset what lies under it.
    return [seen.get(id(layer), _Seen(None, None)) for layer in layers(env)]


def _may_remember(env: gym.Env) -> bool:
    """Gymnasium's own wrappers forget at each reset, but one of them calls a function of the user's."""
    kinds = [type(layer) for layer in layers(env)[1:]]
    return any(
        kind is gym.wrappers.TransformObservation or not kind.__module__.startswith("gymnasium.") for kind in kinds
    )


def _wrapper_name(entry: list[Any]) -> str:
    """Of the wrapper whose attribute `entry` is; empty for the task itself, and for a wrapper that forgets."""
    place, name = entry[0][0].split(maxsplit=1)
    # By name alone, a user's class cannot be told from one of Gymnasium's, so only the commonest are left out.
    return "" if place == "0" or name in _FORGETFUL else name


def _looks_like_a_normaliser(wrapper: gym.Env) -> bool:
    """For one that changes the observation in place, or only in `step`."""
    own = [member for name, member in vars(wrapper).items() if name != "env" and not isinstance(member, gym.Space)]
    members = own + [inner for member in own for inner in getattr(member, "__dict__", {}).values()]
    shapes = {member.shape for member in members if isinstance(member, np.ndarray)}
    return isinstance(wrapper, gym.ObservationWrapper) or wrapper.observation_space.shape in shapes


def _has_real_number(data: Any) -> bool:
    match data:
        case float():
            return True
        case ["array", str(dtype), _, str()]:
            return np.dtype(dtype).kind == "f"
    return isinstance(data, list) and any(map(_has_real_number, data))
