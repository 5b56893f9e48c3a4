"""Running means and variances. They use no fixed epsilon, so they work in any units, and they outlast outliers."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import library_of

CLIP = 10.0
# This far outside all that was seen, a faint entry says nothing that the networks have learnt to read.
UNREADABLE = 1000.0
# Once this share of recent observations are outliers, the task has changed.
COMMON_OBSERVATION = 0.01
# Squares of larger numbers overflow.
_LARGEST = 1e150
_OUTLIER_STDS, _OUTLIER_RANGES = 100, 40
# Outliers that fill this share of recent rollouts are the task's own: three in a row do.
_HABIT, _NEWEST_SHARE = 0.25, 0.1
# The relative error that arithmetic leaves in a constant.
_ROUNDING = {"float32": 2 * 2.0**-23, "float64": 256 * 2.0**-52}

Entries = Float[np.ndarray, "*entries"]
Samples = Float[np.ndarray, "... entries"]


class RunningStatistics(NamedTuple):
    samples: Float[np.ndarray, ""]
    mean: Entries
    variance: Entries
    outlier_share: Entries
    """In what share of recent rollouts outliers were common."""

    @classmethod
    def empty(cls, *shape: int) -> "RunningStatistics":
        return cls(np.zeros(()), np.zeros(shape), np.zeros(shape), np.zeros(shape))

    def updated(self, values: Samples) -> "RunningStatistics":
        """With `values`, of any leading shape, added."""
        rows = values.reshape(-1, *self.mean.shape)
        # Measured from the first row, a constant has a variance of exactly 0.
        offsets = np.subtract(rows, rows[0], dtype=np.float64)
        shift = rows[0] - self.mean + offsets.mean(axis=0)
        samples = self.samples + len(rows)
        share = len(rows) / samples
        variance = (1 - share) * (self.variance + share * shift**2) + share * offsets.var(axis=0)
        return RunningStatistics(samples, self.mean + share * shift, variance, self.outlier_share)

    def screened(self, values: Samples, std: Entries, common: float) -> tuple["RunningStatistics", Samples]:
        """These statistics updated without the outliers among `values`, and `values` with the usual in their place.

        An outlier lies 100 times `std` away, and so far that it alone would triple the variance. An entry whose `std`
        is 0 is judged by the middle of `values`. Once outliers have filled over a share `common` of several recent
        rollouts, the task has changed, and nothing is left out.
        """
        rows = values.reshape(-1, self.mean.size)
        centre, fence = self.mean.flatten(), np.ravel(std) * max(_OUTLIER_STDS, 1.5 * np.sqrt(self.samples))
        low, high = rows.min(axis=0), rows.max(axis=0)
        if (unknown := (fence == 0) & (low < high)).any():
            bottom, centre[unknown], top = np.quantile(rows[:, unknown].astype(float), (0.1, 0.5, 0.9), axis=0)
            fence[unknown] = _OUTLIER_RANGES * (top - bottom)
        fence = np.where(fence > 0, np.minimum(fence, _LARGEST), _LARGEST)
        outlier_share = (1 - _NEWEST_SHARE) * self.outlier_share.ravel()
        if ((high - centre > fence) | (centre - low > fence)).any():
            outliers = np.abs(rows - centre) > fence
            outlier_share += _NEWEST_SHARE * (outliers.mean(axis=0) > common)
            habitual = outlier_share > _HABIT
            rows = np.where(outliers & ~habitual, centre, rows.astype(float).clip(-_LARGEST, _LARGEST))
            outlier_share[habitual] = 0
        statistics = self.updated(rows)._replace(outlier_share=outlier_share.reshape(self.mean.shape))
        return statistics, rows.reshape(values.shape)

    def std(self, dtype: str) -> Entries:
        """0 for an entry that is constant but for the rounding of `dtype`."""
        std = np.sqrt(self.variance)
        return np.where(std > _ROUNDING[dtype] * np.abs(self.mean), std, 0.0)

    @property
    def scale(self) -> float:
        """What to divide a scalar by: its standard deviation, or a tenth of its mean if it hardly varies."""
        return max(float(np.sqrt(self.variance)), abs(float(self.mean)) / 10) or 1.0


class Normaliser(NamedTuple):
    """Gives standard scores within ±CLIP, as float32. An entry that has never varied scores 0."""

    mean: Entries
    inverse_std: Entries
    faint: Bool[np.ndarray, " entries"] | None
    """These hold either a signal in tiny units or the rounding left by a difference of ordinary numbers."""

    @classmethod
    def of(cls, statistics: RunningStatistics, dtype: str) -> "Normaliser":
        std = statistics.std(dtype)
        faint = (std > 0) & (std < 16 * _ROUNDING[dtype] * np.maximum(np.abs(statistics.mean), 1))
        inverse_std = np.divide(1, std, out=np.zeros_like(std), where=std > 0)
        return cls(statistics.mean, inverse_std, faint if faint.any() else None)

    def __call__(self, values: Samples) -> Samples:
        xp, scores = library_of(values).xp, values - self.mean
        scores *= self.inverse_std
        if self.faint is not None:
            scores = xp.where(self.faint & (xp.abs(scores) > UNREADABLE), 0, scores)
        return xp.minimum(xp.maximum(scores, -CLIP), CLIP).astype(np.float32)
