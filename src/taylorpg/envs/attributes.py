"""What an environment and its wrappers carry from one episode to the next in plain attributes."""

import collections
import enum
import functools
import json
import logging
import pathlib
import sys
import types
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym
import numpy as np

from taylorpg.envs.layers import layers
from taylorpg.envs.plain import MAX_ITEMS, Encoder, NotPlain, copy_into, decode

MIN_SPACING, MAX_SPACING, _STEPS_PER_ITEM = 256, 20_000, 20
_CHECKERS = (gym.wrappers.PassiveEnvChecker, gym.wrappers.OrderEnforcing)
_STATELESS = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
    functools.partial,
    np.ufunc,
    np.dtype,
    enum.Enum,
    bytes,
    range,
    slice,
    pathlib.PurePath,
    logging.Logger,
    gym.envs.registration.EnvSpec,
)
# A seeded reset clears MuJoCo's data and Atari's console, and a replay shows whether a model has changed.
_CLEARED = ("ale_py", "mujoco.", "gymnasium.envs.mujoco.mujoco_rendering")

_STANDARD_LIBRARY = sys.stdlib_module_names - {"types", "argparse"}
_MAX_DEPTH = 50

Path = tuple[str | int, ...]
Result = TypeVar("Result")


class Saved(NamedTuple):
    """What an environment carried into an episode, and what callbacks have done to it since."""

    changed: list[Any]
    hidden: list[str]
    """The attributes that could not be saved."""
    events: list[Any]
    """Pairs of a step since then, and the changes that were made before it."""

    @classmethod
    def from_bytes(cls, text: bytes) -> "Saved":
        return cls(*json.loads(text or b"[[], [], []]"))

    def to_bytes(self) -> bytes:
        return json.dumps(self).encode() if any(self) else b""


class _Leaf(NamedTuple):
    holder: Any
    value: Any
    data: Any
    """The value as JSON, or `NotPlain`."""


class Attributes:
    """Saves what differs from just after the first reset. The rest, such as a port or a path, is made anew.

    Args:
        env: Just after its first reset; None for one that carries nothing.
        shared: The ids of objects to leave alone.
    """

    def __init__(self, env: gym.Env | None, shared: Container[int] = ()) -> None:
        stack = [layer for layer in layers(env) if not isinstance(layer, _CHECKERS)] if env else []
        self._layers = {f"{place} {type(layer).__name__}": layer for place, layer in enumerate(stack)}
        self._shared, self._skipped = shared, {id(layer) for layer in layers(env)} if env else set()
        self._first = self._leaves()
        self.spacing = MIN_SPACING
        """How many steps should pass before the next save, for saves to cost little."""

    def saved_across(self, reset: Callable[[], Result]) -> tuple[Result, Saved]:
        """What `reset` returns, and the attributes from before it, with the names of those that cannot be saved."""
        leaves = self._leaves()
        changed, unknown = self._differences(self._first, leaves)
        doubtful = unknown | {
            path[:2] for path, leaf in leaves.items() if leaf.data is NotPlain and _is_closed(leaf.value)
        }
        result = reset()
        # What the reset replaces is not carried.
        kept = [path for path in doubtful if leaves[path].holder.get(path[1]) is leaves[path].value]
        return result, Saved(changed, _names(kept), [])

    def changed_by(self, action: Callable[[], Result]) -> tuple[Result, list[Any], list[str]]:
        """What `action` returns, the changes that it made, and the names of those that cannot be saved."""
        spacing, before = self.spacing, self._leaves()
        result = action()
        changed, unknown = self._differences(before, self._leaves())
        self.spacing = spacing
        return result, changed, _names(unknown)

    def _differences(self, before: dict[Path, _Leaf], after: dict[Path, _Leaf]) -> tuple[list[Any], set[Path]]:
        """The plain values that are new, and the attributes that hold any other new object."""
        changed, unknown = [], set()
        for path, leaf in after.items():
            old, first = before.get(path), self._first.get(path)
            if leaf.data is NotPlain and (old is None or old.value is not leaf.value):
                unknown.add(path[:2])
            elif leaf.data is not NotPlain and (old is None or old.data != leaf.data):
                changed.append([path, leaf.data, first is not None and first.value is leaf.value])
        return changed, unknown

    def restore(self, changed: list[Any], only: Callable[[gym.Env], bool] = lambda layer: True) -> None:
        for (*parents, key), data, in_place in changed:
            layer = self._layers.get(parents[0])
            parent = layer if len(parents) == 1 else getattr(self._first.get(tuple(parents)), "value", None)
            holder = _members(parent)
            if layer is None or not only(layer) or holder is None:
                continue
            value, first = decode(data), self._first.get((*parents, key))
            if not (in_place and first and copy_into(first.value, value)) and _can_hold(holder, key):
                holder[key] = value

    def settle(self) -> None:
        """After a restore: set `spacing` as the save did, so that later ones fall where an unbroken run's would."""
        self._leaves()

    def _leaves(self) -> dict[Path, _Leaf]:
        seen, self.spacing = set(self._skipped), MIN_SPACING
        leaves: dict[Path, _Leaf] = {}
        for name, layer in self._layers.items():
            leaves.update(self._walk((name,), vars(layer), seen))
        self.spacing = min(self.spacing, MAX_SPACING)
        return leaves

    def _walk(self, path: Path, holder: Any, seen: set[int]) -> Iterator[tuple[Path, _Leaf]]:
        for key, value in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
            if id(value) in self._shared or id(value) in seen or key in ("_cached_spec", "_saved_kwargs"):
                continue
            encode = Encoder()
            try:
                data = encode(value)
            except (NotPlain, RecursionError):
                data = NotPlain
            self.spacing += _STEPS_PER_ITEM * encode.items
            members = _members(value) if data is NotPlain else None
            yield (*path, key), _Leaf(holder, value, data)
            if members is not None and len(path) < _MAX_DEPTH:
                seen.add(id(value))
                yield from self._walk((*path, key), members, seen)


def _names(paths: Iterable[Path]) -> list[str]:
    return sorted(f"{str(layer).split()[1]}.{name}" for layer, name in paths)


def _is_closed(value: Any) -> bool:
    """Whether it may hold state that we cannot see."""
    return not _is_stateless(value) and _members(value) is None


def _module_of(value: Any) -> str:
    return getattr(type(value), "__module__", None) or "builtins"


def _is_stateless(value: Any) -> bool:
    return isinstance(value, _STATELESS) or _module_of(value).startswith(_CLEARED)


def _members(value: Any) -> Any:
    """The dict or sequence in which to look for plain data, or None if `value` is closed to us."""
    if isinstance(value, dict | list | tuple | collections.deque):
        has_plain_keys = not isinstance(value, dict) or all(type(key) in (str, int) for key in value)
        return value if has_plain_keys and len(value) < MAX_ITEMS // 100 else None
    # The standard library's objects, such as processes and files, stand for things outside Python.
    is_handle = _module_of(value).partition(".")[0] in _STANDARD_LIBRARY
    # These libraries keep their data where attributes do not show it.
    is_native = _module_of(value).partition(".")[0] in ("torch", "pandas", "jax", "jaxlib")
    return None if is_handle or is_native or _is_stateless(value) else getattr(value, "__dict__", None)


def _can_hold(holder: Any, key: str | int) -> bool:
    return isinstance(holder, dict) or (not isinstance(holder, tuple) and isinstance(key, int) and key < len(holder))
