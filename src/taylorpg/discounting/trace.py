"""lam "auto": how much of a long trace to take, from the signal and noise of what it adds to the gradient."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

SHORT_LAM, LONG_LAM = 0.8, 0.99
GROUPS = 8
# A bias persists from one update to the next while noise averages out, here over this many updates.
_UPDATES_AVERAGED = 4
_NEWEST_SHARE = 0.1


class TraceEvidence(NamedTuple):
    """Running means of the squared length of the long trace's mean gradient, and of that mean's variance."""

    samples: Float[np.ndarray, ""]
    signal: Float[np.ndarray, ""]
    noise: Float[np.ndarray, ""]

    @classmethod
    def empty(cls) -> "TraceEvidence":
        return cls(*np.zeros(3))

    @property
    def share(self) -> float:
        """The share of least squared error. Without evidence it is 1: an untrained critic is all bias."""
        signal = max(float(self.signal), 0.0)
        total = signal + float(self.noise) / _UPDATES_AVERAGED
        return signal / total if total else 1.0

    def updated(self, gradients: Float[np.ndarray, "groups parameters"]) -> "TraceEvidence":
        """With one more rollout, given as independent estimates of one gradient."""
        if len(gradients) < 2:
            return self
        noise = gradients.var(axis=0, ddof=1).sum() / len(gradients)
        signal = np.square(gradients.mean(axis=0)).sum() - noise
        weight = max(_NEWEST_SHARE, 1 / (self.samples + 1))
        return TraceEvidence(
            self.samples + 1, self.signal + weight * (signal - self.signal), self.noise + weight * (noise - self.noise)
        )


def linear_gradients(
    features: Float[np.ndarray, "time envs inputs"],
    residuals: Float[np.ndarray, "time envs outputs"],
    gains: Float[np.ndarray, "time envs"],
) -> Float[np.ndarray, "groups parameters"]:
    """The gradient that `gains` would give a linear policy, from each of up to GROUPS parts of a rollout.

    It stands in for the actor's own, at a small part of the cost. `residuals` say how each
    action differed from the expected one. Gains are standardised, so that every rollout counts alike.
    """
    groups = min(GROUPS, gains.size)
    gains = (gains - gains.mean()) / (gains.std() or 1.0)

    def grouped(array: np.ndarray) -> np.ndarray:
        # Environment by environment, since steps that are close in one episode share their noise.
        rows = array.swapaxes(0, 1).reshape(gains.size, -1)
        return rows[: len(rows) // groups * groups].reshape(groups, -1, rows.shape[-1])

    pulls = grouped(residuals * gains[..., None])
    by_weight = grouped(features).swapaxes(1, 2) @ pulls
    return np.hstack([by_weight.reshape(groups, -1), pulls.sum(axis=1)], dtype=np.float64)
