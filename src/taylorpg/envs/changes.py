"""What has changed among some objects since a snapshot, as JSON, and making the same changes to a copy of them.

An object that the snapshot saw is named by the path that led to it, so two names for one object stay so. A change is
`[path, data, in_place]`: the object at the path gets new contents, or else the path gets a new object.
"""

import collections
import contextlib
import types
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from taylorpg.envs.members import SEQUENCES, has_attributes, is_mujoco, is_stateless, members, put, remove
from taylorpg.envs.plain import (
    BYTES_PER_ITEM,
    GENERATORS,
    MAX_ITEMS,
    Decoder,
    Encoder,
    NotPlain,
    copy_into,
    is_plain_array,
)

Path = tuple[Any, ...]
_ATOMS = (type(None), bool, int, float, str)
_BLOCK_BYTES, _MAX_DEPTH, _MAX_SHARED_ITEMS, _SHORT = 4096, 50, 1000, 32
_ABSENT = object()


class _Node(NamedTuple):
    value: Any
    path: Path
    members: dict[Any, Any] | None = None
    contents: Any = None
    """Of an array, a set or a generator: enough to tell whether they change."""
    is_closed: bool = False
    """Whether it may hold state that cannot be seen."""


class Changes(NamedTuple):
    changed: list[Any]
    unsaved: set[Path]
    """The roots' members that hold a change that is no plain data."""
    closed: set[Path]
    """Those that hold something whose changes cannot be seen."""


class Snapshot:
    """Keeps references and checksums, and no copy of an array.

    Args:
        is_shared: Picks the objects not to look into.
        only: The one member of each root to look at, if not all.
    """

    def __init__(self, roots: Mapping[str, Any], is_shared: Callable[[Any], bool], only: str | None = None) -> None:
        self.roots, self.is_shared, self._only = roots, is_shared, only
        self.items = 0
        """A measure of the time that `changes` takes."""
        self.nodes = {id(root): _Node(root, (name,), self._members(root, True)) for name, root in roots.items()}
        for node in list(self.nodes.values()):
            self._add_members(node)
        self.classes = {type(node.value): node.path for node in self.nodes.values() if node.members is not None}

    def changes(self) -> Changes:
        found, encode = Changes([], set(), set()), _Encoder(self)
        seen = {id(root) for root in self.roots.values()}
        pending = [(self.nodes[id(root)], ()) for root in reversed(list(self.roots.values()))]
        while pending:
            node, owner = pending.pop()
            if node.is_closed:
                found.closed.add(owner)
            now = None if node.members is None else self._members(node.value, not owner)
            held = list((now or {}).items())
            for key, data in _edits(node, now, encode):
                path = node.path if key is _ABSENT else (*node.path, key)
                try:
                    found.changed.append([_path(path), encode.whole_or_not_at_all(data), key is _ABSENT])
                except (NotPlain, RecursionError):
                    found.unsaved.add(owner or path)
                held += [(key, value) for value in encode.take_referred()]
            for key, value in held:
                if id(value) in self.nodes and id(value) not in seen:
                    seen.add(id(value))
                    pending.append((self.nodes[id(value)], owner or (*node.path, key)))
        return found

    def _members(self, value: Any, is_root: bool) -> dict[Any, Any] | None:
        if not is_root:
            return members(value)
        return {name: member for name, member in (members(value) or {}).items() if self._only in (None, name)}

    def _add_members(self, node: _Node) -> None:
        # MuJoCo's hundreds of small arrays take little time beside its steps.
        self.items += 0 if is_mujoco(node.value) else len(node.members or ())
        for key, value in (node.members or {}).items():
            if type(value) not in _ATOMS and not isinstance(value, np.generic) and id(value) not in self.nodes:
                self.nodes[id(value)] = child = self._node(value, (*node.path, key))
                self._add_members(child)

    def _node(self, value: Any, path: Path) -> _Node:
        if self.is_shared(value) or _is_constant(value):
            return _Node(value, path)
        if self.items > MAX_ITEMS or len(path) > _MAX_DEPTH:
            return _Node(value, path, is_closed=True)
        if (contents := _contents(value)) is not None:
            self.items += min(value.nbytes // BYTES_PER_ITEM, MAX_ITEMS // 100) if is_plain_array(value) else 1
            return _Node(value, path, contents=contents)
        found = members(value)
        return _Node(value, path, found, is_closed=found is None and not is_stateless(value))


def _edits(node: _Node, now: dict[Any, Any] | None, encode: "_Encoder") -> Iterator[tuple[Any, Callable[[], Any]]]:
    """The key of each member that is another now, or `_ABSENT` for the object itself; and what encodes the change."""
    value, before = node.value, node.members
    if node.contents is not None and (contents := _contents(value)) != node.contents:
        yield _ABSENT, lambda: encode.blocks(value, contents, node) or encode.contents(value)
    if before is None:
        return
    if now is None or (isinstance(value, dict) and _is_reordered(before, now)):
        yield _ABSENT, partial(encode.contents, value)
    elif isinstance(value, SEQUENCES) and len(before) != len(now):
        yield _ABSENT, partial(encode.splice, [*before.values()], value)
    else:
        yield from ((key, lambda: ["absent"]) for key in before if key not in now)
        for key, member in now.items():
            if not _is_same(old := before.get(key, _ABSENT), member):
                yield key, partial(encode.replacement, old, member)


def _is_constant(value: Any, depth: int = 0) -> bool:
    """Whether nothing in it can change, so that a large table of tuples costs no time to watch."""
    if type(value) is tuple and depth < _MAX_DEPTH:
        return all(type(item) in _ATOMS or (type(item) is tuple and _is_constant(item, depth + 1)) for item in value)
    return is_plain_array(value) and not (value.flags.writeable and value.size)


def _is_same(old: Any, new: Any) -> bool:
    is_atom = type(new) in _ATOMS or isinstance(new, np.generic)
    return old is new or (is_atom and type(old) is type(new) and bool(old == new))


def _is_reordered(before: dict[Any, Any], now: dict[Any, Any]) -> bool:
    kept = [key for key in before if key in now]
    return kept != list(now)[: len(kept)]


def _contents(value: Any) -> Any:
    if is_plain_array(value):
        data, size = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data, _block(value) * value.itemsize
        return value.shape, value.dtype, [zlib.crc32(data[start : start + size]) for start in range(0, len(data), size)]
    if type(value) in GENERATORS:
        return Encoder()(value)
    return frozenset(value) if isinstance(value, set | frozenset) else None


def _block(array: np.ndarray) -> int:
    """How many entries share a checksum."""
    return max(_BLOCK_BYTES // array.itemsize, 1)


def _path(path: Path) -> list[Any]:
    return list(map(Encoder(), path))


class _Encoder(Encoder):
    """Names what the snapshot saw by its path, and numbers each new object in case it is met again."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__()
        self._snapshot = snapshot
        self._numbers: dict[int, int] = {}
        self._referred: list[Any] = []

    def __call__(self, value: Any) -> Any:
        if node := self._snapshot.nodes.get(id(value)):
            self._referred.append(value)
            return ["at", _path(node.path)]
        if id(value) in self._numbers:
            return ["again", self._numbers[id(value)]]
        if type(value) in (*_ATOMS, tuple, frozenset) or isinstance(value, np.generic):
            return self.contents(value)
        before, data = self.items, self._new(value)
        if self._snapshot.is_shared(value) and self.items - before > _MAX_SHARED_ITEMS:
            raise NotPlain
        return self._numbered(value, data)

    def whole_or_not_at_all(self, encoding: Callable[[], Any]) -> Any:
        """What fails must leave no number for a later change to refer to."""
        known, self.items = len(self._numbers), 0
        try:
            return encoding()
        except BaseException:
            while len(self._numbers) > known:
                self._numbers.popitem()
            raise

    def take_referred(self) -> list[Any]:
        referred, self._referred = self._referred, []
        return referred

    def replacement(self, old: Any, new: Any) -> Any:
        """An array that differs little from the one that it replaces is stored as that difference."""
        node = self._snapshot.nodes.get(id(old))
        is_new = is_plain_array(new) and new.base is None and not self._knows(new)
        if is_new and node and is_plain_array(old) and node.contents:
            blocks = self.blocks(new, _contents(new), node)
            return self._numbered(new, ["edited", _path(node.path), blocks[1]]) if blocks else self(new)
        return self(new)

    def blocks(self, value: Any, contents: Any, node: _Node) -> list[Any] | None:
        """The parts of an array that are not as in `node`'s, if those are under half of it."""
        if not is_plain_array(value) or contents[:2] != node.contents[:2]:
            return None
        size, pairs = _block(value), zip(contents[2], node.contents[2], strict=True)
        starts = [place * size for place, (new, old) in enumerate(pairs) if new != old]
        if 2 * max(len(starts), 1) > len(contents[2]):
            return None
        return ["blocks", [[start, self.contents(value.flat[start : start + size])] for start in starts]]

    def splice(self, old: list[Any], sequence: Any) -> Any:
        """A sequence that has grown or shrunk, without its ends if those are long and as they were."""
        start, end, most, new = 0, 0, min(len(old), len(sequence)), list(sequence)
        while start < most and _is_same(old[start], new[start]):
            start += 1
        while start + end < most and _is_same(old[-1 - end], new[-1 - end]):
            end += 1
        if start + end < _SHORT and type(sequence) in SEQUENCES:
            return self.contents(sequence)
        return ["splice", start, end, [self(item) for item in new[start : len(new) - end]]]

    def _new(self, value: Any) -> Any:
        base = value.base if is_plain_array(value) else None
        if is_plain_array(base) and self._knows(base) and base.flags.c_contiguous:
            return [
                "view",
                self(base),
                value.dtype.str,
                value.shape,
                value.ctypes.data - base.ctypes.data,
                value.strides,
            ]
        kind = type(value)
        is_ordinary = (kind.__new__ is object.__new__ or kind is types.SimpleNamespace) and has_attributes(value)
        if is_ordinary and kind in self._snapshot.classes:
            return ["object", _path(self._snapshot.classes[kind]), self.contents(members(value))]
        return self.contents(value)

    def _knows(self, value: Any) -> bool:
        return id(value) in self._snapshot.nodes or id(value) in self._numbers

    def _numbered(self, value: Any, data: Any) -> list[Any]:
        return ["new", self._numbers.setdefault(id(value), len(self._numbers)), data]


class _Decoder(Decoder):
    """Beyond plain data it builds only objects of a class that the task holds already, and calls none of their code."""

    def __init__(self, roots: Mapping[str, Any]) -> None:
        self._numbered: dict[int, Any] = {}
        self._roots = roots
        self._members: dict[int, dict[Any, Any]] = {}

    def __call__(self, data: Any) -> Any:
        match data:
            case ["at", path]:
                return self.find(path)
            case ["new", number, inner]:
                return self._numbered.setdefault(number, self(inner))
            case ["again", number]:
                return self._numbered[number]
            case ["edited", path, blocks]:
                return self.patch(np.array(self.find(path)), blocks)
            case ["view", base, dtype, shape, offset, strides] if is_plain_array(array := self(base)):
                if np.dtype(dtype).hasobject:
                    raise TypeError("Bytes must not become pointers.")
                return np.ndarray(shape, dtype, array, offset, strides)
            case ["object", path, attributes] if has_attributes(example := self.find(path)):
                value = (
                    types.SimpleNamespace() if type(example) is types.SimpleNamespace else object.__new__(type(example))
                )
                vars(value).update(self(attributes))
                return value
        return super().__call__(data)

    def find(self, path: list[Any]) -> Any:
        value = self._roots[path[0]]
        for key in path[1:]:
            if id(value) not in self._members:
                self._members[id(value)] = members(value) or {}
            value = self._members[id(value)][self(key)]
        return value

    def patch(self, array: np.ndarray, blocks: list[Any]) -> np.ndarray:
        for start, data in blocks:
            block = self(data)
            array.flat[start : start + len(block)] = block
        return array

    def action(self, path: list[Any], data: Any, in_place: bool) -> Callable[[], object]:
        holder, key = self.find(path[:-1]), self(path[-1])
        match data:
            case ["absent"]:
                return partial(remove, holder, key)
            case ["blocks", blocks]:
                return partial(self.patch, self.find(path), blocks)
            case ["splice", start, end, items]:
                old = list(target := self.find(path))
                return partial(_refill, target, [*old[:start], *map(self, items), *old[len(old) - end :]])
        value, target = self(data), self.find(path) if in_place else _ABSENT
        return lambda: None if copy_into(target, value) else put(holder, key, value)


def _refill(sequence: list[Any] | collections.deque[Any], items: list[Any]) -> None:
    sequence.clear()
    sequence.extend(items)


def apply_changes(
    roots: Mapping[str, Any], changed: list[Any], only: Callable[[Any], bool] = lambda root: True
) -> None:
    """A change that finds no place, since the task's code is another now, is left out."""
    decode, actions, misfit = _Decoder(roots), [], (LookupError, TypeError, ValueError, AttributeError)
    # Every path is followed before anything moves.
    for path, data, in_place in changed:
        with contextlib.suppress(*misfit):
            action = decode.action(path, data, in_place)
            actions += [action] * only(roots[path[0]])
    for action in actions:
        with contextlib.suppress(*misfit):
            action()
