"""Running means and variances. They use no fixed epsilon, so they work in any units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

CLIP = 10.0


@dataclass(frozen=True)
class Moments:
    count: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def empty(cls, *shape: int) -> "Moments":
        return cls(np.zeros(()), np.zeros(shape), np.zeros(shape))

    def including(self, values: np.ndarray) -> "Moments":
        """These moments with `values`, of any leading shape, added."""
        rows = values.reshape(-1, *self.mean.shape)
        # Measured from the first row, a constant has a variance of exactly 0.
        offsets = np.subtract(rows, rows[0], dtype=np.float64)
        shift = rows[0] - self.mean + offsets.mean(axis=0)
        count = self.count + len(rows)
        share = len(rows) / count
        variance = (1 - share) * (self.variance + share * shift**2) + share * offsets.var(axis=0)
        return Moments(count, self.mean + share * shift, variance)

    def standardise(self, values: np.ndarray) -> np.ndarray:
        """Standard scores within ±CLIP, as float32. An entry that has never varied scores 0."""
        scores = values - self.mean
        scores *= self._inverse_deviation
        return np.minimum(np.maximum(scores, -CLIP, out=scores), CLIP, out=scores).astype(np.float32)

    @property
    def scale(self) -> float:
        """What to divide a scalar by: its deviation, or a tenth of its mean if it hardly varies."""
        return max(float(np.sqrt(self.variance)), abs(float(self.mean)) / 10) or 1.0

    @cached_property
    def _inverse_deviation(self) -> np.ndarray:
        return np.divide(1, np.sqrt(self.variance), out=np.zeros_like(self.variance), where=self.variance > 0)
