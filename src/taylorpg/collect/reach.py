"""What a task's code can reach outside its environments: the factory's closure, class attributes, module variables."""

import argparse
import collections
import dis
import enum
import functools
import hashlib
import inspect
import logging
import operator
import os
import sys
import threading
import types
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any

import gymnasium as gym
import numpy as np

from taylorpg.collect import places
from taylorpg.envs.plain import GENERATORS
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


class Unwatchable(Exception):
    """Shared state that cannot be compared."""


class Reach:
    """As it is on construction. Without a task it is empty."""

    def __init__(self, task: Task | None) -> None:
        self.description: dict[str, str] = {}
        """Comparable between processes."""
        self._modules: set[str] = set()
        self.objects: dict[int, Any] = {}
        self.places: list[places.Place] = []
        self._variables: set[tuple[int, str]] = set()
        self._bytes = 0
        if task is None:
            return
        homes = {base.__module__ for kind in task.classes for base in kind.__mro__} - {"builtins", "typing", "abc"}
        # Most of Gymnasium is machinery with caches of its own, so of that only the task's own modules count.
        self._homes = tuple(f"{name if name.startswith('gymnasium.') else name.split('.')[0]}." for name in homes)
        roots = {"the factory": task.factory, "the entry point": task.creator}
        try:
            for label, root in (*((kind.__name__, kind) for kind in task.classes), *roots.items()):
                self._visit(label, root)
        except RecursionError:
            raise Unwatchable("it is nested too deeply") from None

    @property
    def imports(self) -> list[str]:
        """The modules that another process must load to reach the same."""
        return sorted(self._modules - {"__main__"})

    @property
    def generators(self) -> list[Any]:
        held = (
            vars(value).get("_np_random") if isinstance(value, gym.Space) else value for value in self.objects.values()
        )
        return [value for value in held if type(value) in GENERATORS]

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
            self.places.append(places.contents(label, value))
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
            self.objects[id(cell)] = cell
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
                    read, write = functools.partial(variables.get, name), functools.partial(variables.__setitem__, name)
                    self.places.append(places.slot(name, read, write))
                if name in variables:
                    self._visit(name, variables[name], names)
            elif name in sys.modules:
                # Perhaps imported inside the function.
                self._module(sys.modules[name], names)
        if is_own and {"environ", "getenv"} & {*names}:
            self.places.append(places.contents("os.environ", os.environ, operator.eq))

    def _class(self, label: str, kind: type) -> None:
        self._note(label, kind.__name__)
        if self._follows(kind):
            own = [
                name for name, member in vars(kind).items() if not name.startswith(("__", "_abc_")) or callable(member)
            ]
            self.places.append(places.class_attributes(kind))
            for name in sorted(set(own) - {"__new__", "__init_subclass__"}):
                self._visit(f"{kind.__name__}.{name}", vars(kind)[name])
            self._visit(label, kind.__bases__)

    def _module(self, module: types.ModuleType, names: Iterable[str]) -> None:
        """All of its data, and of its code what `names` may refer to."""
        if not self._follows(module):
            return
        self._modules.add(module.__name__)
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
            self.places.append(places.slot(label, read, functools.partial(setattr, holder, attribute)))
            if (value := read(places.ABSENT)) is not places.ABSENT:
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

    def _watch_bytes(self, label: str, value: Any) -> bytes:
        try:
            first = places.bytes_of(value) if getattr(value, "nbytes", 0) <= MAX_BYTES else None
        except Exception:
            raise Unwatchable(f"{label} is a {type(value).__name__}") from None
        if first is None or self._bytes + len(first) > MAX_BYTES:
            raise Unwatchable(f"it is over {MAX_BYTES // 2**20} MiB")
        self._bytes += len(first)
        self.places.append(places.whole_object(label, value, first))
        return first


def _is_opaque_code(value: Any) -> bool:
    is_routine = inspect.isroutine(value) or type(value).__name__ == "nb_func"
    is_annotation = isinstance(value, types.GenericAlias) or getattr(type(value), "__module__", "") == "typing"
    return (is_routine or is_annotation) and not isinstance(value, (types.FunctionType, *_WRAPPERS))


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
