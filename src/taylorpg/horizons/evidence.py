"""What rollouts have shown of each band of the ladder."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from taylorpg.estimators.ladder import RUNGS, ByRung, PerRung, mean, variance
from taylorpg.horizons.gradients import blend, ratio
from taylorpg.settings import HorizonConstants

_TO_BANDS = np.eye(RUNGS) - np.eye(RUNGS, k=1)


class BandEvidence(NamedTuple):
    updates: Float[np.ndarray, ""]
    forecasts: Float[np.ndarray, "3 rungs"]
    """Each band's value and its return on fresh data, as their covariance and two variances."""
    gradients: Float[np.ndarray, "2 rungs rungs"]
    """Products of the rungs' policy gradients, as signal and as the noise of one rollout."""
    lengths: Int[np.ndarray, " 4"]
    """Of the shortest and longest episode that terminated, the longest of any kind, and the longest that was cut."""
    paid: Float[np.ndarray, ""]
    """The share of recent steps whose reward was not 0."""

    @classmethod
    def empty(cls) -> "BandEvidence":
        return cls(
            np.zeros(()), np.zeros((3, RUNGS)), np.zeros((2, RUNGS, RUNGS)), np.array([2**62, 0, 0, 0]), np.zeros(())
        )

    def updated(
        self,
        values: ByRung,
        returns: ByRung,
        gradients: Float[np.ndarray, "2 rungs rungs"],
        experience: Any,
        constants: HorizonConstants,
    ) -> "BandEvidence":
        """With one more rollout, whose `values` have mean 0 and were given before the critic learnt from it."""
        predicted, realised = (array.reshape(-1, RUNGS) @ _TO_BANDS for array in (values, returns))
        moments = np.stack([mean(predicted * realised), variance(predicted), variance(realised)])
        shortest, longest, longest_of_any, longest_cut = self.lengths
        lengths = experience.steps + 1
        ended, cut = lengths[experience.terminated], lengths[experience.truncated & ~experience.terminated]
        longests = [ended.max(initial=longest), lengths.max(initial=longest_of_any), cut.max(initial=longest_cut)]
        return BandEvidence(
            self.updates + 1,
            # Over their own total, so that every rollout counts alike.
            self.forecasts + constants.newest_forecast * (ratio(moments, moments[1] + moments[2]) - self.forecasts),
            blend(self.gradients, gradients, constants.newest_gradient, self.updates),
            np.array([ended.min(initial=shortest), *longests]),
            blend(
                self.paid, np.mean(experience.rewards[experience.newest] != 0), constants.newest_gradient, self.updates
            ),
        )

    @property
    def correlations(self) -> PerRung:
        """How well the critic has predicted each band of returns that it had not yet seen."""
        return ratio(self.forecasts[0], np.sqrt(self.forecasts[1] * self.forecasts[2]))

    @property
    def signal_to_noise(self) -> Float[np.ndarray, " rungs-1"]:
        """For going from each rung to the best one above it; infinite where that adds nothing.

        The signal is that of the added gradient plus the rung's own, since a band that is as strong as those below it
        must not be dropped for want of proof.
        """
        own = np.diagonal(self.gradients, axis1=1, axis2=2)
        signal, noise = own[:, :, None] + own[:, None] - 2 * self.gradients
        ratios = ratio(np.maximum(own[0, :, None], 0) + np.maximum(signal, 0), noise, otherwise=np.inf)
        return np.triu(ratios, 1).max(axis=1)[:-1]
