"""Places whose contents can be compared with what they were, and put back."""

import copy
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from taylorpg.envs.plain import copy_into

ABSENT = object()


class Place(NamedTuple):
    label: str
    is_intact: Callable[[], bool]
    """Whether it holds what it held on construction."""
    snapshot: Callable[[], Callable[[], object]]
    """Gives a function that puts back what the place holds now."""


def slot(label: str, read: Callable[[Any], Any], write: Callable[[Any], object], same: Any = operator.is_) -> Place:
    """A variable or an attribute. `read` takes the default for one that does not exist."""

    def snapshot() -> Callable[[], object]:
        held = read(ABSENT)
        return lambda: held is ABSENT or same(read(ABSENT), held) or write(held)

    first = read(ABSENT)
    return Place(label, lambda: same(read(ABSENT), first), snapshot)


def contents(
    label: str, container: Any, same_item: Any = operator.is_, write: Callable[[Any], None] | None = None
) -> Place:
    is_mapping = hasattr(container, "values")

    def same(ours: Any, theirs: Any) -> bool:
        if is_mapping:
            return ours.keys() == theirs.keys() and all(map(same_item, ours.values(), theirs.values()))
        return len(ours) == len(theirs) and all(map(same_item, ours, theirs))

    def refill(held: Any) -> None:
        container.clear()
        (container.update if hasattr(container, "update") else container.extend)(held)

    return slot(label, lambda _: _entries(container) if is_mapping else list(container), write or refill, same)


def class_attributes(kind: type) -> Place:
    def write(held: dict[str, Any]) -> None:
        for name in _entries(vars(kind)).keys() - held.keys():
            delattr(kind, name)
        for name, value in held.items():
            if vars(kind).get(name, ABSENT) is not value:
                setattr(kind, name, value)

    return contents(kind.__name__, vars(kind), write=write)


def whole_object(label: str, value: Any, first: bytes) -> Place:
    """One that is compared by its bytes, which are `first` now."""

    def snapshot() -> Callable[[], object]:
        now, held = bytes_of(value), None if _is_box2d(value) else copy.deepcopy(value)
        now = first if now == first else now
        return lambda: (
            bytes_of(value) == now
            or copy_into(value, held)
            or copy_into(getattr(value, "__dict__", 0), copy.deepcopy(getattr(held, "__dict__", 0)))
        )

    return Place(label, lambda: bytes_of(value) == first, snapshot)


def bytes_of(value: Any) -> bytes:
    if type(value) is np.ndarray and not value.dtype.hasobject:
        return value.tobytes()
    return repr(value).encode() if _is_box2d(value) else cloudpickle.dumps(value)


def _is_box2d(value: Any) -> bool:
    """Its definitions cannot be pickled, but print all that they hold."""
    return type(value).__name__.startswith("b2")


def _entries(mapping: Any) -> dict[Any, Any]:
    entries = dict(mapping.copy())
    # Merely pickling or inspecting a class can add these to it.
    entries.pop("__slotnames__", None)
    entries.pop("__annotations__", None)
    return entries
