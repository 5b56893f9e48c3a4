"""lam "auto" for a fixed discount: how much of a long trace to take, from the signal and noise of what it adds."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.horizons.gradients import blend, signal_and_noise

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

    def updated(self, gradients: Float[np.ndarray, "groups 1 parameters"]) -> "TraceEvidence":
        """With one more rollout, given as independent estimates of one gradient."""
        if len(gradients) < 2:
            return self
        new = blend(
            np.array([self.signal, self.noise]), signal_and_noise(gradients).ravel(), _NEWEST_SHARE, self.samples
        )
        return TraceEvidence(self.samples + 1, *new)
