"""What a task's stack of wrappers implies."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from taylorpg.envs.composite import Actions
from taylorpg.errors import TaskError

_REPEATERS = ("RepeatAction", "MaxAndSkipObservation", "AtariPreprocessing")


class OwnWrapper(gym.Wrapper):
    """One that we put among the user's. It holds no state, and is not counted among the `layers`."""


def layers(env: gym.Env) -> list[gym.Env]:
    """From the task itself to its outermost wrapper."""
    if isinstance(env, OwnWrapper):
        return layers(env.env)
    return [*layers(env.env), env] if isinstance(env, gym.Wrapper) else [env]


def refuse_running_normalisers(env: gym.Env) -> None:
    """Their statistics differ in each environment and do not travel with the agent, and they hide the raw return."""
    for layer in layers(env):
        if isinstance(layer, wrappers.NormalizeObservation | wrappers.NormalizeReward) and layer.update_running_mean:
            raise running_normaliser_error(type(layer).__name__)


def running_normaliser_error(name: str) -> TaskError:
    return TaskError(
        f"The task is wrapped in {name}, whose running statistics would make returns and evaluations wrong. Remove it: "
        "taylorpg normalises observations and rewards itself. To use an agent that was trained with it, give it fixed "
        "statistics and set its update_running_mean to False."
    )


def may_repeat_steps(env: gym.Env) -> bool:
    """Whether a wrapper above a time limit might take several of its steps for one."""
    stack = layers(env)
    above = next((stack[place:] for place, layer in enumerate(stack) if isinstance(layer, wrappers.TimeLimit)), [])
    return any_may_repeat(above)


def any_may_repeat(stack: Sequence[Any]) -> bool:
    methods = (type(layer).step for layer in stack)
    return any(
        not step.__module__.startswith("gymnasium.") or step.__qualname__.startswith(_REPEATERS) for step in methods
    )


def time_limit(env: gym.Env, actions: Actions) -> int | None:
    """The most steps that an episode can take, counted as the agent does. If `may_repeat_steps`, this takes one."""
    limits = [layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]
    action = next(iter(actions.decode(np.zeros((1, actions.size)))))
    strides = count_inner_steps(env, limits, action) if may_repeat_steps(env) else [1] * len(limits)
    # A limit round a task that has no spec keeps its number nowhere public.
    lengths = [limit.spec.max_episode_steps if limit.spec else limit._max_episode_steps for limit in limits]
    return min((math.ceil(n / max(stride, 1)) for n, stride in zip(lengths, strides, strict=True) if n), default=None)


def count_inner_steps(env: Any, inner: Sequence[Any], action: Any) -> list[int]:
    """How often one step of `env`, a single or a vector environment, steps each of its layers `inner`."""
    counts = [0] * len(inner)

    def counted(place: int, step: Any, action: Any) -> Any:
        counts[place] += 1
        return step(action)

    # A failure is left for the run to meet, where it can name the step.
    with contextlib.suppress(Exception), contextlib.ExitStack() as undo:
        env.reset(seed=0)
        for place, layer in enumerate(inner):
            layer.step = functools.partial(counted, place, layer.step)
            undo.callback(delattr, layer, "step")
        env.step(action)
    return counts
