"""The state that a task's environments share with each other and with the script.

That is whatever their code can reach outside themselves: the factory's closure, class attributes, module variables
and the global random generators. A worker has its own version of it, so workers are sound only while it is the same
there as here, and nothing changes it.
"""

import argparse
import collections
import copy
import dis
import enum
import functools
import hashlib
import inspect
import logging
import operator
import os
import random
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numpy as np

from taylorpg.envs.plain import copy_into
from taylorpg.envs.task import Task, is_users_own

MAX_OBJECTS, MAX_BYTES = 50_000, 64 * 2**20
_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, enum.Enum, logging.Logger)
_STATELESS = (
    types.MemberDescriptorType,
    types.GetSetDescriptorType,
    np.ufunc,
    ContextVar,
    type(threading.Lock()),
    type(threading.RLock()),
)
_CONTAINERS = (dict, list, set, collections.deque)
# What holds functions, and under which names.
_WRAPPERS = {
    functools.partial: ("func", "args", "keywords"),
    types.MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    functools.cached_property: ("func",),
    type(functools.cache(len)): ("__wrapped__",),
}
_ABSENT = object()


class Unwatchable(Exception):
    """Shared state that cannot be compared."""


class _Cell(NamedTuple):
    """One place that can change."""

    label: str
    is_intact: Callable[[], bool]
    snapshot: Callable[[], Callable[[], object]]
    """Gives a function that puts back what the place holds now."""


class SharedState:
    """As it is on construction."""

    def __init__(self, task: Task) -> None:
        self.description: dict[str, str] = {}
        """Comparable between processes."""
        self.modules: set[str] = set()
        self.objects: dict[int, Any] = {}
        self._cells: list[_Cell] = []
        self._variables: set[tuple[int, str]] = set()
        self._bytes = 0
        homes = {base.__module__ for kind in task.classes for base in kind.__mro__} - {"builtins", "typing", "abc"}
        # Most of Gymnasium is machinery with caches of its own, so of that only the task's own modules count.
        self._homes = tuple(f"{name if name.startswith('gymnasium.') else name.split('.')[0]}." for name in homes)
        roots = {"the factory": task.factory, "the entry point": task.creator}
        try:
            for label, root in (*((kind.__name__, kind) for kind in task.classes), *roots.items()):
                self._visit(label, root)
        except RecursionError:
            raise Unwatchable("it is nested too deeply") from None
        self.put_back = self.snapshot()

    def changed(self) -> str | None:
        """The name of something that is no longer as it was."""
        return next((cell.label for cell in self._cells if not cell.is_intact()), None)

    def snapshot(self) -> Callable[[], object]:
        """A function that puts everything back as it is now."""
        undoings = [cell.snapshot() for cell in self._cells]
        return lambda: [undo() for undo in undoings]

    def _visit(self, label: str, value: Any, names: Iterable[str] = ()) -> None:
        if len(self.description) > MAX_OBJECTS:
            raise Unwatchable(f"it has over {MAX_OBJECTS:,} parts")
        if isinstance(value, _ATOMS):
            self._note(label, repr(value))
        elif isinstance(value, _STATELESS) or _is_opaque_code(value):
            self._note(label, getattr(value, "__name__", ""))
            # A bound method of a built-in type, such as `log.append`, leads to the object that it belongs to.
            if isinstance(owner := getattr(value, "__self__", None), _CONTAINERS):
                self._visit(label, owner)
        elif isinstance(value, types.ModuleType):
            self._module(value, names)
        elif isinstance(value, tuple | frozenset):
            self._items(label, value)
        elif id(value) not in self.objects:
            self.objects[id(value)] = value
            self._object(label, value)

    def _object(self, label: str, value: Any) -> None:
        if isinstance(value, types.FunctionType):
            self._function(label, value)
        elif isinstance(value, type):
            self._class(label, value)
        elif type(value) in _WRAPPERS:
            for name in _WRAPPERS[type(value)]:
                self._visit(label, getattr(value, name))
        elif isinstance(value, _CONTAINERS):
            self._watch_contents(label, value)
            self._items(label, value)
        elif isinstance(value, gym.Space):
            # Sampling changes a space. That matters only if the task does it.
            self._note(label, repr(value))
            self._watch_bytes(label, value)
        elif hasattr(value, "__dict__") and (
            isinstance(value, types.SimpleNamespace | argparse.Namespace | gym.Env) or self._follows(type(value))
        ):
            self._visit(label, type(value))
            self._visit(label, vars(value))
        else:
            self._note(label, hashlib.sha1(self._watch_bytes(label, value)).hexdigest())

    def _items(self, label: str, items: Any) -> None:
        if isinstance(items, set | frozenset):
            items = sorted(items, key=repr)
        self._note(label, str(len(items)))
        for key, item in items.items() if isinstance(items, dict) else enumerate(items):
            self._visit(f"{label}[{key!r}]", item)

    def _function(self, label: str, function: types.FunctionType) -> None:
        codes = list(_codes(function.__code__))
        self._note(label, function.__code__.co_qualname)
        if not self._follows(function):
            return
        constants = [c for code in codes for c in code.co_consts if not isinstance(c, types.CodeType | frozenset)]
        self._note(label, repr([[(code.co_code, code.co_names) for code in codes], constants]))
        for name in ("__defaults__", "__kwdefaults__", "__dict__"):
            if getattr(function, name):
                self._attributes(label, function, (name,))
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            self._attributes(name, cell, ("cell_contents",), labelled=False)
        names = sorted({name for code in codes for name in code.co_names})
        variables = function.__globals__
        is_own = is_users_own(variables.get("__name__") or "__main__")
        # Disassembling is slow, and only code that is sent by value must be told from its attributes' names.
        used = _global_names(codes) if is_own else variables.keys()
        for name in names:
            if name in used and not name.startswith("__"):
                if (id(variables), name) not in self._variables:
                    self._variables.add((id(variables), name))
                    self._watch_slot(
                        name, functools.partial(variables.get, name), functools.partial(variables.__setitem__, name)
                    )
                if name in variables:
                    self._visit(name, variables[name], names)
            elif name in sys.modules:
                # Perhaps imported inside the function.
                self._module(sys.modules[name], names)
        if is_own and {"environ", "getenv"} & {*names}:
            self._watch_contents("os.environ", os.environ, operator.eq)

    def _class(self, label: str, kind: type) -> None:
        self._note(label, kind.__name__)
        if self._follows(kind):
            own = [
                name for name, member in vars(kind).items() if not name.startswith(("__", "_abc_")) or callable(member)
            ]
            self._watch_contents(kind.__name__, vars(kind), write=functools.partial(_set_attributes, kind))
            for name in sorted(set(own) - {"__new__", "__init_subclass__"}):
                self._visit(f"{kind.__name__}.{name}", vars(kind)[name])
            self._visit(label, kind.__bases__)

    def _module(self, module: types.ModuleType, names: Iterable[str]) -> None:
        """All of its data, and of its code what `names` may refer to."""
        if not self._follows(module):
            return
        self.modules.add(module.__name__)
        for name, value in sorted(vars(module).items()):
            is_code = callable(value) or isinstance(value, types.ModuleType)
            label = f"{module.__name__}.{name}"
            if not name.startswith("__") and (name in names or not is_code) and label not in self.description:
                self._note(label, "")
                self._attributes(module.__name__, module, (name,), names)

    def _attributes(
        self, owner: str, holder: Any, attributes: Iterable[str], names: Iterable[str] = (), labelled: bool = True
    ) -> None:
        for attribute in attributes:
            label = f"{owner}.{attribute}" if labelled else owner
            read = functools.partial(_own_attribute, holder, attribute)
            self._watch_slot(label, read, functools.partial(setattr, holder, attribute))
            if (value := read(_ABSENT)) is not _ABSENT:
                self._visit(label, value, names)

    def _follows(self, code: Any) -> bool:
        """Whether a function, class or module is the user's own or belongs to the task's package."""
        if isinstance(code, types.FunctionType):
            name = code.__globals__.get("__name__")
        else:
            name = code.__name__ if isinstance(code, types.ModuleType) else code.__module__
        name = name or "__main__"
        return f"{name}.".startswith(self._homes) or is_users_own(name)

    def _note(self, label: str, text: str) -> None:
        while label in self.description:
            label += " "
        self.description[label] = text

    def _watch_slot(
        self, label: str, read: Callable[[Any], Any], write: Callable[[Any], object], same: Any = operator.is_
    ) -> None:
        def snapshot() -> Callable[[], object]:
            held = read(_ABSENT)
            return lambda: held is _ABSENT or same(read(_ABSENT), held) or write(held)

        first = read(_ABSENT)
        self._cells.append(_Cell(label, lambda: same(read(_ABSENT), first), snapshot))

    def _watch_contents(
        self, label: str, container: Any, same_item: Any = operator.is_, write: Callable[[Any], None] | None = None
    ) -> None:
        is_mapping = hasattr(container, "values")

        def same(ours: Any, theirs: Any) -> bool:
            if is_mapping:
                return ours.keys() == theirs.keys() and all(map(same_item, ours.values(), theirs.values()))
            return len(ours) == len(theirs) and all(map(same_item, ours, theirs))

        def refill(held: Any) -> None:
            container.clear()
            (container.update if hasattr(container, "update") else container.extend)(held)

        self._watch_slot(label, lambda _: _entries(container) if is_mapping else list(container), write or refill, same)

    def _watch_bytes(self, label: str, value: Any) -> bytes:
        is_printed = type(value).__name__.startswith("b2")

        def content() -> bytes:
            if type(value) is np.ndarray and not value.dtype.hasobject:
                return value.tobytes()
            # Box2D's definitions cannot be pickled, but print all that they hold.
            return repr(value).encode() if is_printed else cloudpickle.dumps(value)

        def snapshot() -> Callable[[], object]:
            held = None if is_printed else copy.deepcopy(value)
            return lambda: (
                copy_into(value, held) or copy_into(getattr(value, "__dict__", 0), getattr(held, "__dict__", 0))
            )

        try:
            first = content() if getattr(value, "nbytes", 0) <= MAX_BYTES else None
        except Exception:
            raise Unwatchable(f"{label} is a {type(value).__name__}") from None
        if first is None or self._bytes + len(first) > MAX_BYTES:
            raise Unwatchable(f"it is over {MAX_BYTES // 2**20} MiB")
        self._bytes += len(first)
        self._cells.append(_Cell(label, lambda: content() == first, snapshot))
        return first


class GlobalGenerators:
    """The generators of NumPy, Python and PyTorch that any code may draw from, as they are on construction."""

    def __init__(self) -> None:
        self._kinds: dict[str, Any] = {
            "np.random": (np.random.get_state, np.random.set_state),
            "random": (random.getstate, random.setstate),
        }
        if torch := sys.modules.get("torch"):
            self._kinds["torch's generator"] = (
                lambda: torch.get_rng_state().numpy(),
                lambda state: torch.set_rng_state(torch.from_numpy(state)),
            )
        self._states = {name: read() for name, (read, _) in self._kinds.items()}

    def changed(self) -> str | None:
        dumps = cloudpickle.dumps
        return next(
            (name for name, (read, _) in self._kinds.items() if dumps(read()) != dumps(self._states[name])), None
        )

    def put_back(self) -> None:
        for name, (_, write) in self._kinds.items():
            write(self._states[name])


def _is_opaque_code(value: Any) -> bool:
    is_routine = inspect.isroutine(value) or type(value).__name__ == "nb_func"
    is_annotation = isinstance(value, types.GenericAlias) or getattr(type(value), "__module__", "") == "typing"
    return (is_routine or is_annotation) and not isinstance(value, (types.FunctionType, *_WRAPPERS))


def _entries(mapping: Any) -> dict[Any, Any]:
    entries = dict(mapping.copy())
    # Merely pickling or inspecting a class can add these to it.
    entries.pop("__slotnames__", None)
    entries.pop("__annotations__", None)
    return entries


def _set_attributes(kind: type, held: dict[str, Any]) -> None:
    for name in _entries(vars(kind)).keys() - held.keys():
        delattr(kind, name)
    for name, value in held.items():
        if vars(kind).get(name, _ABSENT) is not value:
            setattr(kind, name, value)


def _own_attribute(holder: Any, name: str, default: Any) -> Any:
    try:
        return getattr(holder, name, default)
    except ValueError:  # A closure's variable that has no value yet.
        return default


def _global_names(codes: Iterable[types.CodeType]) -> set[str]:
    return {step.argval for code in codes for step in dis.get_instructions(code) if step.opname.endswith("_GLOBAL")}


def _codes(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes(constant)
