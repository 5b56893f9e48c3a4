"""From the policy's flat actions to actions that the task's space contains."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from jaxtyping import Bool, Float, Shaped

from taylorpg.arrays import library_of
from taylorpg.envs.sizes import require_few_enough
from taylorpg.errors import TaskError

# Tasks often write "no bound" as the largest number of their type.
_NO_BOUND = 1e18
# Or as some large round number. From these sizes on, nothing tells such a bound from a real one.
_DOUBTFUL_IF_SYMMETRIC, _DOUBTFUL = 9999, 1e6


@dataclass(frozen=True)
class ActionCodec:
    """An action space. `low` and `high` are flat and inclusive, with None for an infinite bound.

    For a Box the policy acts in units in which the bounds are ±1, or in units of `scale` if that is
    smaller. Otherwise it picks an index, counted from `low`, for each entry.
    """

    continuous: bool
    shape: tuple[int, ...]
    dtype: str
    low: tuple[Any, ...]
    high: tuple[Any, ...]
    scale: float | None = None

    @classmethod
    def of(cls, space: Space, scale: float | None = None) -> "ActionCodec":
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
                "Wrap the task so that it takes Box, Discrete, MultiDiscrete or MultiBinary, "
                "or a Dict or Tuple of those."
            )
        if not np.size(low):
            raise TaskError(f"The action space {space} is empty. Give the task something to decide.")
        continuous = isinstance(space, spaces.Box) and space.dtype != bool
        codec = cls(continuous, np.shape(low), np.dtype(space.dtype).name, _bounds(low), _bounds(high), scale)
        require_few_enough("action", codec.choices)
        return codec

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ActionCodec":
        shape, low, high = (tuple(stored[key]) for key in ("shape", "low", "high"))
        return cls(stored["continuous"], shape, stored["dtype"], low, high, stored.get("scale"))

    @property
    def size(self) -> int:
        return len(self.low)

    @property
    def box_size(self) -> int:
        return self.size * self.continuous

    @property
    def parts(self) -> dict[tuple[str | int, ...], "ActionCodec"]:
        return {(): self}

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """How many values each entry of a discrete action has."""
        return () if self.continuous else tuple(high - low + 1 for low, high in zip(self.low, self.high, strict=True))

    @property
    def is_bounded(self) -> bool:
        return all(bound is not None and abs(bound) < _NO_BOUND for bound in (*self.low, *self.high))

    def require_known_scale(self) -> None:
        """Refuse bounds that may only stand for "no bound": exploring all of such a range learns nothing."""
        for low, high in zip(self.low, self.high, strict=True) if self.continuous else ():
            if low is None or high is None or not low <= 0 <= high:
                continue
            if (_DOUBTFUL_IF_SYMMETRIC if low == -high else _DOUBTFUL) <= max(-low, high) < _NO_BOUND:
                raise TaskError(
                    f"An action runs from {low:g} to {high:g}, which does not tell how large a useful one is. "
                    "Set action_scale (--action-scale) to a typical size, such as 1, or to bounds if the whole "
                    "range is meant."
                )

    def decode(self, flat: Float[np.ndarray, "batch size"]) -> Shaped[np.ndarray, " batch *shape"]:
        """From the policy to a new array for the task."""
        xp = library_of(flat).xp
        if self._is_the_policys and flat.dtype == np.float32:
            return xp.minimum(xp.maximum(flat, -1), 1)
        if self.continuous:
            centre, radius, low, high = self.box
            actions = xp.minimum(xp.maximum(centre + radius * flat, low), high)
            if not self.dtype.startswith("float"):
                actions = xp.rint(actions)
        else:
            actions = flat.astype(int) + np.array(self.low)
        if xp is np:
            return actions.astype(self.dtype).reshape(len(flat), *self.shape)
        # gymnax's integers have 32 bits, and JAX's floats have 64 only if the user has turned that on.
        dtype = xp.result_type(np.zeros(0, self.dtype.replace("int64", "int32")))
        return actions.astype(dtype).reshape(len(flat), *self.shape)

    def encode(self, actions: Float[np.ndarray, "batch size"]) -> Float[np.ndarray, "batch size"]:
        """From the task's units to the policy's."""
        centre, radius, low, high = self.box
        flat = (
            (actions.clip(low, high) - centre) / np.where(radius > 0, radius, 1) if self.continuous else actions - low
        )
        return flat.astype(np.float32)

    def misfits(self, actions: Float[np.ndarray, "batch size"], slack: float) -> Bool[np.ndarray, "batch size"]:
        """Entries that are no choice, or that pass a Box's bounds by more than a part `slack` of their range."""
        _, radius, low, high = self.box
        beyond = np.maximum(low - actions, actions - high)
        is_fit = (
            beyond <= 2 * slack * np.maximum(radius, 1e-9) if self.continuous else (beyond <= 0) & (actions % 1 == 0)
        )
        return ~(is_fit & np.isfinite(actions))

    def single(self, actions: Shaped[np.ndarray, " batch *shape"]) -> Any:
        """The first of `decode`'s. A Box of shape () contains arrays, but a Discrete action should be hashable."""
        return actions[0, ...] if self.continuous else actions[0]

    def batched(self, actions: Shaped[np.ndarray, " batch *shape"]) -> Any:
        """`decode`'s as a vector environment takes them."""
        return actions

    @cached_property
    def _is_the_policys(self) -> bool:
        """The commonest Box needs only to be clipped."""
        is_vector = self.continuous and self.dtype == "float32" and len(self.shape) == 1
        return is_vector and {*self.low} == {-1} and {*self.high} == {1} and self.scale is None

    @cached_property
    def flat_bounds(self) -> Float[np.ndarray, "2 size"]:
        """A Box's bounds in the policy's units."""
        centre, radius, *bounds = self.box
        return ((np.array(bounds) - centre) / np.where(radius > 0, radius, 1)).clip(-_NO_BOUND, _NO_BOUND).astype("f")

    @cached_property
    def box(self) -> tuple[Float[np.ndarray, " size"], ...]:
        """The centre and the radius of the policy's unit interval, and the bounds."""
        low = np.array([-np.inf if bound is None else bound for bound in self.low], dtype=np.float64)
        high = np.array([np.inf if bound is None else bound for bound in self.high], dtype=np.float64)
        has_low, has_high = low > -_NO_BOUND, high < _NO_BOUND
        unit = np.minimum(high / 2 - low / 2, self.scale or np.where(has_low & has_high, np.inf, 1.0))
        # The unit interval starts at a single bound, and otherwise lies as near round zero as the bounds let it.
        nearest = np.minimum(np.maximum(low + unit, 0), high - unit)
        centre = np.select([has_low & ~has_high, has_high & ~has_low], [low + unit, high - unit], nearest)
        # Rounding should give the two end values of an integer Box as wide a share as the rest.
        margin = 0.0 if self.dtype.startswith("float") else 0.5
        return centre, unit + margin, low, high


def _bounds(bounds: Any) -> tuple[Any, ...]:
    return tuple(bound if np.isfinite(bound) else None for bound in np.ravel(bounds).tolist())
