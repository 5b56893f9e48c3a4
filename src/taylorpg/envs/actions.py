"""From the policy's flat actions to actions that the task's space contains."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from taylorpg.errors import TaskError

# Tasks often write "no bound" as the largest number of their type.
_NO_BOUND = 1e18


@dataclass(frozen=True)
class ActionCodec:
    """An action space. `low` and `high` are flat and inclusive, with None for an infinite bound.

    For a Box the policy acts in units in which the bounds are ±1. Otherwise it picks an index,
    counted from `low`, for each entry.
    """

    continuous: bool
    shape: tuple[int, ...]
    dtype: str
    low: tuple[Any, ...]
    high: tuple[Any, ...]

    @classmethod
    def of(cls, space: Space) -> "ActionCodec":
        low: Any
        high: Any
        if isinstance(space, spaces.Box):
            low, high = space.low, space.high
        elif isinstance(space, spaces.Discrete):
            low, high = space.start, space.start + (space.n - 1)
        elif isinstance(space, spaces.MultiDiscrete):
            low, high = space.start, space.start + (space.nvec - 1)
        elif isinstance(space, spaces.MultiBinary):
            low, high = np.zeros(space.shape, int), np.ones(space.shape, int)
        else:
            raise TaskError(
                f"The action space {type(space).__name__} is unsupported. "
                "Wrap the task so that it takes Box, Discrete, MultiDiscrete or MultiBinary."
            )
        if not np.size(low):
            raise TaskError(f"The action space {space} is empty. Give the task something to decide.")
        continuous = isinstance(space, spaces.Box) and space.dtype != bool
        return cls(continuous, np.shape(low), np.dtype(space.dtype).name, _bounds(low), _bounds(high))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ActionCodec":
        shape, low, high = (tuple(stored[key]) for key in ("shape", "low", "high"))
        return cls(stored["continuous"], shape, stored["dtype"], low, high)

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def choices(self) -> tuple[int, ...]:
        """How many values each entry of a discrete action has."""
        return tuple(high - low + 1 for low, high in zip(self.low, self.high, strict=True))

    def decode(self, flat: np.ndarray) -> np.ndarray:
        """[B, size] from the policy to a new array [B, *shape] for the task."""
        if self.continuous:
            centre, radius, low, high = self._box
            actions = np.minimum(np.maximum(centre + radius * flat, low), high)
            if not self.dtype.startswith("float"):
                actions = np.rint(actions)
        else:
            actions = flat.astype(np.int64) + self.low
        return actions.astype(self.dtype).reshape(len(flat), *self.shape)

    @cached_property
    def _box(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        low = np.array([-np.inf if bound is None else bound for bound in self.low], dtype=np.float64)
        high = np.array([np.inf if bound is None else bound for bound in self.high], dtype=np.float64)
        has_low, has_high = low > -_NO_BOUND, high < _NO_BOUND
        # With one bound, the unit interval starts at it; with none, it lies round zero.
        bottom = np.select([has_low, has_high], [low, high - 2], -1.0)
        top = np.select([has_high, has_low], [high, low + 2], 1.0)
        # Rounding should give the two end values of an integer Box as wide a share as the rest.
        margin = 0.0 if self.dtype.startswith("float") else 0.5
        return (bottom + top) / 2, (top - bottom) / 2 + margin, low, high


def _bounds(bounds: Any) -> tuple[Any, ...]:
    return tuple(bound if np.isfinite(bound) else None for bound in np.ravel(bounds).tolist())
