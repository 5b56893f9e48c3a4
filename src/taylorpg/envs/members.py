"""What can be seen inside the objects that a task holds."""

import collections
import contextlib
import enum
import functools
import logging
import pathlib
import sys
import types
from typing import Any

import gymnasium as gym
import numpy as np

from taylorpg.envs.plain import MAX_ITEMS
from taylorpg.envs.task import is_users_own

SEQUENCES = (list, tuple, collections.deque)
_STATELESS = (
    type,
    types.ModuleType,
    types.FunctionType,
    types.BuiltinFunctionType,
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
# A seeded reset clears Atari's console, and the rest of MuJoCo only draws or describes.
_CLEARED = ("ale_py", "mujoco.", "gymnasium.envs.mujoco.mujoco_rendering")
# The standard library's objects, such as processes and files, stand for things outside Python. The other libraries
# keep their data where attributes do not show it.
_CLOSED = (sys.stdlib_module_names - {"types", "argparse"}) | {"torch", "pandas", "jax", "jaxlib", "numpy"}
_GYMNASIUMS_NOTES = ("_cached_spec", "_saved_kwargs")
_FIELDS: dict[type, tuple[str, ...]] = {
    types.CellType: ("cell_contents",),
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
}
# All else in MuJoCo's data is computed from these.
_MUJOCO_INPUTS = ("qpos", "qvel", "act", "ctrl", "qfrc_applied", "xfrc_applied", "mocap_pos", "mocap_quat", "eq_active")


def members(value: Any) -> dict[Any, Any] | None:
    """What `value` holds now, by key, index or name; or None if that cannot be seen."""
    if isinstance(value, (dict, *SEQUENCES)):
        return None if len(value) > MAX_ITEMS else dict(value.items() if isinstance(value, dict) else enumerate(value))
    if names := _fields(value):
        found = {}
        for name in names:
            with contextlib.suppress(ValueError):  # A closure's variable that has no value yet.
                found[name] = getattr(value, name)
        return found
    if not has_attributes(value):
        return None
    return {name: member for name, member in vars(value).items() if name not in _GYMNASIUMS_NOTES}


def put(holder: Any, key: Any, value: Any) -> None:
    if _fields(holder):
        setattr(holder, key, value)
    else:
        (holder if isinstance(holder, (dict, *SEQUENCES)) else vars(holder))[key] = value  # type: ignore[index]


def remove(holder: Any, key: Any) -> None:
    (holder if isinstance(holder, dict) else vars(holder)).pop(key, None)


def has_attributes(value: Any) -> bool:
    """Whether its `__dict__` is all that it holds."""
    is_open = _module_of(value).partition(".")[0] not in _CLOSED and not is_stateless(value)
    return is_open and hasattr(value, "__dict__")


def is_stateless(value: Any) -> bool:
    """For a value without `members`: whether it is known to hide nothing that outlives a reset."""
    if isinstance(value, types.BuiltinFunctionType):
        # Such as `levels.pop`, which changes its list.
        return value.__self__ is None or isinstance(value.__self__, _STATELESS)
    return isinstance(value, _STATELESS) or _module_of(value).startswith(_CLEARED)


def is_mujoco(value: Any) -> bool:
    return _module_of(value).startswith("mujoco.")


def _fields(value: Any) -> tuple[str, ...]:
    """The members of something that has no `__dict__` to list them."""
    kind = type(value)
    if kind is types.FunctionType:
        is_own = is_users_own(value.__globals__.get("__name__") or "__main__")
        return ("__closure__", "__defaults__", "__dict__") if is_own else ()
    if kind is types.BuiltinFunctionType and not is_stateless(value):
        return ("__self__",)
    if kind not in _FIELDS and kind.__name__ in ("MjModel", "MjOption", "MjData") and is_mujoco(value):
        _FIELDS[kind] = _MUJOCO_INPUTS if kind.__name__ == "MjData" else _parameters(value)
    return _FIELDS.get(kind, ())


def _parameters(struct: Any) -> tuple[str, ...]:
    """Of MuJoCo's model or its options: what can be set."""
    names = (name for name, field in vars(type(struct)).items() if isinstance(field, property) and field.fset)
    is_model = hasattr(struct, "opt")
    arrays = (name for name in names if not is_model or isinstance(getattr(struct, name), np.ndarray))
    return (*arrays, *["opt"] * is_model)


def _module_of(value: Any) -> str:
    return getattr(type(value), "__module__", None) or "builtins"
