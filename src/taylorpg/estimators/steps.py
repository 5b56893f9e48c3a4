"""What every advantage estimator takes and gives."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import Array, Library, library_of
from taylorpg.errors import SettingError


class Estimate(NamedTuple):
    """An estimator's result. No gradient flows through any of it."""

    advantages: Float[Array, " time *envs"]
    """For the policy's loss."""
    targets: Float[Array, "time *envs heads"]
    """What each critic head should have predicted."""
    terms: Float[Array, "time *envs heads"]
    """Each order's share ρᵏ A_k of the advantage."""


class Steps(NamedTuple):
    """Checked inputs, all of one library and one float type."""

    library: Library
    result_type: Any
    rewards: Float[Array, " time *envs"]
    values: Float[Array, "time *envs heads"]
    next_values: Float[Array, "time *envs heads"]
    """Zero where the step terminated."""
    continues: Bool[Array, "time *envs 1"]
    """Whether the next row is the same episode's next step."""

    def estimate(self, terms: Float[Array, "time *envs heads"], targets: Float[Array, "time *envs heads"]) -> Estimate:
        parts = (terms.sum(-1), targets, terms)
        return Estimate(*(self.library.constant(part, self.result_type) for part in parts))


def check_fraction(name: str, value: Any) -> None:
    # A traced value has no magnitude to check.
    if isinstance(value, int | float | np.number) and not 0 <= float(value) <= 1:
        raise SettingError(f"{name} must be from 0 to 1, not {value!r}.")


def checked_steps(
    heads: int,
    *,
    rewards: Float[Array, " time *envs"],
    terminated: Bool[Array, " time *envs"],
    truncated: Bool[Array, " time *envs"],
    values: Float[Array, "time *envs heads"],
    next_values: Float[Array, "time *envs heads"],
) -> Steps:
    """Refuse any shape that would broadcast, and bring the arrays to one library and type."""
    library = library_of(values, next_values, rewards, terminated, truncated)
    xp = library.xp
    numbers = [library.constant(array) for array in (rewards, values, next_values)]
    terminated, truncated = library.constant(terminated) != 0, library.constant(truncated) != 0
    shape = tuple(numbers[0].shape)
    if not shape or not shape[0]:
        raise SettingError(f"rewards has shape {shape}; expected (T, ...) with time first and T ≥ 1.")
    for name, array, expected, meaning in (
        ("terminated", terminated, shape, ""),
        ("truncated", truncated, shape, ""),
        ("values", numbers[1], (*shape, heads), " and then one value per critic head"),
        ("next_values", numbers[2], (*shape, heads), " and then one value per critic head"),
    ):
        if tuple(array.shape) != expected:
            raise SettingError(
                f"{name} has shape {tuple(array.shape)}; expected {expected}, the shape of rewards{meaning}."
            )
    result_type = library.float_type(rewards, values, next_values)
    # Half precision cannot tell 0.999 from 1.
    working_type = xp.promote_types(result_type, xp.float32)
    rewards, values, next_values = (library.constant(array, working_type) for array in numbers)
    continues = xp.concatenate([~(terminated | truncated)[:-1], xp.zeros_like(terminated[:1])])
    next_values = xp.where(terminated[..., None], 0, next_values)
    return Steps(library, result_type, rewards, values, next_values, continues[..., None])
