"""Steps as a table, with a column for each number of an observation and of an action."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from jaxtyping import Float

from taylorpg.envs.interface import Interface
from taylorpg.envs.nesting import Path, pick
from taylorpg.errors import TaskError

MAX_CELLS = 10**8

Columns = dict[str, np.ndarray]


def column_names(kind: str, path: Path, shape: tuple[int, ...]) -> list[str]:
    stem = "_".join(map(str, (kind, *path)))
    return [f"{stem}_{place}" for place in range(int(np.prod(shape)))] if shape else [stem]


def layout(interface: Interface) -> Iterator[tuple[str, Path, tuple[int, ...]]]:
    """The kind, path and shape of each array that a step holds."""
    yield from (("observation", part.path, part.shape) for part in interface.observations.parts)
    yield from (("action", path, codec.shape) for path, codec in interface.actions.parts.items())


class Trace:
    def __init__(self, interface: Interface) -> None:
        self._layout, self._cells = list(layout(interface)), 0
        self._arrays: list[list[np.ndarray]] = [[] for _ in self._layout]
        self._masks: list[np.ndarray | None] = []
        self._numbers: list[dict[str, float]] = []
        self._choices = sum(interface.actions.choices)

    def before(self, observation: Any, mask: np.ndarray | None, action: Any) -> None:
        """Copies them, since a task may change its observation in place."""
        for arrays, (kind, path, _) in zip(self._arrays, self._layout, strict=True):
            arrays.append(np.array(pick(action if kind == "action" else observation, path)).ravel())
            self._cells += arrays[-1].size
        self._masks.append(mask)
        if self._cells > MAX_CELLS:
            raise TaskError(f"A trace holds at most {MAX_CELLS:,} numbers. Record fewer episodes, or set max_steps.")

    def after(self, numbers: dict[str, float], info: Mapping[str, float]) -> None:
        self._numbers.append(numbers | {f"info_{name}": value for name, value in info.items()})

    def columns(self) -> Columns:
        names = dict.fromkeys(name for row in self._numbers for name in row)
        numbers = {name: np.array([row.get(name, np.nan) for row in self._numbers]) for name in names}
        columns = {name: numbers.pop(name) for name in ("episode", "step")}
        for arrays, entry in zip(self._arrays, self._layout, strict=True):
            columns |= dict(zip(column_names(*entry), np.array(arrays).T, strict=True))
        if any(mask is not None for mask in self._masks):
            masks = np.array([np.ones(self._choices, bool) if mask is None else mask for mask in self._masks])
            columns |= dict(zip(column_names("mask", (), (self._choices,)), masks.T, strict=True))
        return columns | numbers


def side_by_side(columns: Mapping[str, np.ndarray], names: list[str]) -> Float[np.ndarray, "steps names"]:
    return np.stack([columns[name] for name in names], axis=1, dtype=float)
