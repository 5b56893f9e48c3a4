"""The critic's last layer as a linear model of the values, and its least-squares refit."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.estimators.ladder import ByRung, CentredErrors, PerRung, rung_advantages, variance
from taylorpg.horizons.gradients import in_groups, ratio
from taylorpg.settings import HorizonConstants
from taylorpg.targets.rule import Experience, breaks, following

Weights = Float[np.ndarray, "features rungs"]


class Fit(NamedTuple):
    weights: Weights
    values: ByRung
    residuals: ByRung
    """The λ-returns less the values."""


class LinearValues:
    """A rollout's values and TD errors for any weights of the critic's head, in the task's own units."""

    def __init__(
        self, experience: Experience, rewards: Float[np.ndarray, "time envs"], fixed_length: int | None
    ) -> None:
        self._errors = CentredErrors(rewards, experience.terminated, experience.steps, fixed_length)
        self.ended = experience.ended
        self._breaks = breaks(self.ended)
        self.centre = experience.features.mean(axis=(0, 1), dtype=np.float64)
        # In single precision the features stay in cache. Equal features still come to exactly 0.
        self.features, self._final_features = (
            x - self.centre.astype(np.float32) for x in (experience.features, experience.final_features)
        )

    def __call__(self, weights: Weights) -> tuple[ByRung, ByRung]:
        """The values, which have mean 0, and their TD errors."""
        values = _product(self.features.reshape(self.ended.size, -1), weights).reshape(*self.ended.shape, -1)
        next_values = following(values, _product(self._final_features, weights), self._breaks)
        return values, self._errors(values, next_values)[0]


def least_squares_refit(
    model: LinearValues,
    start: Fit,
    lams: PerRung,
    steps: PerRung,
    constants: HorizonConstants,
) -> Fit:
    """A few steps of LSPE(λ) (Bertsekas and Ioffe, 1996).

    With φ the features and e the residuals: w ← w + step · (E φφᵀ + ridge)⁻¹ E φe.
    Each step carries values one trace further, and is shrunk as far as parts of the rollout disagree about it.
    """
    (weights, values, residuals), rows, count = start, in_groups(model.features), model.ended.size
    spectrum, basis = np.linalg.eigh((rows.swapaxes(1, 2) @ rows).sum(axis=0, dtype=np.float64) / count)
    unexplained = ratio(variance(residuals), variance(values + residuals))
    gains = steps / (np.maximum(spectrum, 0)[:, None] + constants.ridge * unexplained + 1e-6)
    for _ in range(constants.refits):
        slopes = basis.T @ _product(rows.swapaxes(1, 2), in_groups(residuals)) * (len(rows) / count)
        slope, noise = slopes.mean(axis=0), slopes.var(axis=0) / max(len(rows) - 1, 1)
        trust = np.maximum(1 - constants.shrink * ratio((gains * noise).sum(axis=0), (gains * slope**2).sum(axis=0)), 0)
        weights = weights + basis @ (gains * trust * slope)
        values, errors = model(weights)
        (residuals,) = rung_advantages(errors, model.ended, [lams])
    return Fit(weights, values, residuals)


def _product(features: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """In the features' single precision, though the numbers may lie outside its range."""
    largest = np.float64(np.abs(numbers).max() or 1)
    return features @ (numbers / largest).astype(np.float32) * largest
