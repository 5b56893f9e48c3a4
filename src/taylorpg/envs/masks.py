"""Finding action masks, wherever a task gives them."""

import inspect
import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from jaxtyping import Bool

from taylorpg.envs.composite import Actions, action_codec
from taylorpg.envs.layers import OwnWrapper, layers
from taylorpg.envs.mask_forms import checked_masks, task_masks
from taylorpg.envs.nesting import Path, leaves, pick

__all__ = ["MASK_KEY", "MASK_NAMES", "MaskReader", "checked_masks"]

MASK_KEY, MASK_METHOD = "action_mask", "action_masks"
MASK_NAMES = frozenset(start + name for start in ("", "get_", "valid_", "legal_") for name in (MASK_KEY, MASK_METHOD))
# Names that may stand for a mask, but as well for a list of actions, for what is forbidden, or for something else.
_DOUBTFUL_NAME = re.compile(
    r"^(get_)?masks?$|action.*mask|mask.*action|(legal|valid|avail(able)?|allowed|feasible)_?(actions|moves|mask)", re.I
)

log = logging.getLogger("taylorpg")


class MaskReader:
    """Reads `env.action_masks()`, or else the info, a Dict observation, or another attribute, under any MASK_NAMES."""

    def __init__(self, env: gym.Env, actions: Actions, enabled: bool) -> None:
        self._env, self._actions, self._enabled = env, actions, enabled

    def __call__(self, observation: Any, info: dict[str, Any]) -> Bool[np.ndarray, " choices"] | None:
        if not self._enabled:
            return None
        attribute = self._attribute
        if attribute and attribute[1] == MASK_METHOD and callable(method := getattr(*attribute)):
            mask = method()
        elif info and (key := mask_key(info)):
            mask = info[key]
        elif self._path:
            mask = pick(observation, self._path)
        else:
            mask = read_attribute(*attribute) if attribute else None
        return None if mask is None else task_masks(mask, self._actions)

    def has_source(self, info: Mapping[str, Any]) -> bool:
        """Whether the task has a place for a mask, even if that is empty now. Ask after a reset, with its info."""
        return self._enabled and bool(self._attribute or self._path or mask_key(info))

    def warn_of_unread(self, info: Mapping[str, Any]) -> None:
        if self._enabled and self._actions.choices and not self.has_source(info):
            warn_of_doubtful_names([*names_in(self._env), *info])

    @cached_property
    def _attribute(self) -> tuple[Any, str] | None:
        """Looked for at the first reading, since many tasks set it in `reset`."""
        return mask_attribute(layers(self._env)[::-1], self._actions)

    @cached_property
    def _path(self) -> Path | None:
        return mask_path(self._env.observation_space)


def mask_key(info: Mapping[str, Any]) -> str | None:
    return None if MASK_NAMES.isdisjoint(info) else min(MASK_NAMES.intersection(info))


def mask_path(space: Any) -> Path | None:
    """The keys that lead to a mask in observations of this space."""
    paths = (path[: depth + 1] for path, _ in leaves(space) for depth, key in enumerate(path) if key in MASK_NAMES)
    return min(paths, key=len, default=None)


def mask_attribute(owners: Sequence[Any], actions: Actions) -> tuple[Any, str] | None:
    """The first of `owners` that has a mask or a method for one, and its name."""
    for name in sorted(MASK_NAMES, key=lambda name: (name != MASK_METHOD, name)) if actions.choices else [MASK_METHOD]:
        for owner in owners:
            # An error inside a property must not pass for its absence. A single number is a setting, not a mask.
            found = getattr(owner, name) if hasattr(type(owner), name) else getattr(owner, name, False)
            if not (np.isscalar(found) or (callable(found) and _needs_arguments(found))):
                return owner, name
    return None


def read_attribute(owner: Any, name: str) -> Any:
    found = getattr(owner, name)
    return found() if callable(found) else found


def names_in(env: gym.Env) -> list[Any]:
    """The public attributes and the observation's keys, of a task and of each of its wrappers."""
    stack = layers(env)
    keys = [key for layer in stack for key in keys_of(getattr(layer, "observation_space", None))]
    return [*keys, *(name for layer in stack for name in dir(layer) if not name.startswith("_"))]


def keys_of(space: Any) -> list[Any]:
    return [key for path, _ in leaves(space) for key in path]


def warn_of_doubtful_names(names: Iterable[Any]) -> None:
    if doubtful := sorted({name for name in map(str, names) if _DOUBTFUL_NAME.search(name) and name[0] != "_"}):
        log.warning(
            "The task has %s, which is not read as an action mask, so any action may be sent. If it says what is "
            "allowed, give it as info[%r], with a flag for each choice. If not, set action_masks=false "
            "(--no-action-masks).",
            " and ".join(doubtful),
            MASK_KEY,
        )


def expose_hidden_mask(env: gym.Env) -> None:
    """Where wrappers flatten, filter or stack an observation's mask, have it put in the info beneath them."""
    stack = layers(env)
    for inner, outer in reversed(list(zip(stack, [*stack[1:], None], strict=True))):
        if path := fitting_mask_path(getattr(inner, "observation_space", None), getattr(env, "action_space", None)):
            if isinstance(outer, gym.Wrapper) and outer.env is inner:
                outer.env = _MaskInInfo(inner, path)
            return


def fitting_mask_path(observations: Any, actions: Any) -> Path | None:
    """`mask_path`, unless what lies there is too large for one mask, as a stack of them is."""
    path = mask_path(observations)
    fits = path and gym.spaces.flatdim(pick(observations, path)) <= sum(action_codec(actions, None).choices)
    return path if fits else None


class _MaskInInfo(OwnWrapper):
    def __init__(self, env: gym.Env, path: Path) -> None:
        super().__init__(env)
        self._path = path

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        return observation, self._with_mask(observation, info)

    def step(self, action: Any) -> Any:
        observation, *outcome, info = self.env.step(action)
        return observation, *outcome, self._with_mask(observation, info)

    def _with_mask(self, observation: Any, info: dict[str, Any]) -> dict[str, Any]:
        return info if mask_key(info) else {**info, MASK_KEY: pick(observation, self._path)}


def _needs_arguments(method: Any) -> bool:
    """As Taxi's `action_mask(state)` does."""
    try:
        inspect.signature(method).bind()
    except TypeError:
        return True
    except ValueError:
        return False  # A compiled method may have no signature.
    return False
