"""How much of each band of the ladder the actor should heed.

A band keeps its whole share unless two witnesses agree that it is noise: the critic cannot predict it, and its
gradient's noise swamps the signal.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from taylorpg.discounting.gradients import blend, ratio
from taylorpg.discounting.rule import Experience
from taylorpg.estimators.ladder import HORIZONS, RUNGS, ByRung, PerRung, mean, variance
from taylorpg.expansion import SHORT_TASK

# A band that reaches either of these keeps its whole share.
ENOUGH_CORRELATION, ENOUGH_SIGNAL = 0.3, 4.0
# Update n cuts no share below this to the power n: one rollout is thin evidence.
DOUBT = 0.7
# The first cap on the horizon: this share of the time limit, and at least this many steps.
FIRST_CAP, LEAST_CAP = 0.15, 150
_NEWEST_FORECAST, _NEWEST_GRADIENT = 0.2, 0.1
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
        experience: Experience,
    ) -> "BandEvidence":
        """With one more rollout, whose `values` have mean 0 and were given before the critic learnt from it."""
        said, seen = (array.reshape(-1, RUNGS) @ _TO_BANDS for array in (values, returns))
        moments = np.stack([mean(said * seen), variance(said), variance(seen)])
        shortest, longest, longest_of_any, longest_cut = self.lengths
        lengths = experience.steps + 1
        ended, cut = lengths[experience.terminated], lengths[experience.truncated & ~experience.terminated]
        longests = [ended.max(initial=longest), lengths.max(initial=longest_of_any), cut.max(initial=longest_cut)]
        return BandEvidence(
            self.updates + 1,
            # Over their own total, so that every rollout counts alike.
            self.forecasts + _NEWEST_FORECAST * (ratio(moments, moments[1] + moments[2]) - self.forecasts),
            blend(self.gradients, gradients, _NEWEST_GRADIENT, self.updates),
            np.array([ended.min(initial=shortest), *longests]),
            blend(self.paid, np.mean(experience.rewards[experience.newest] != 0), _NEWEST_GRADIENT, self.updates),
        )

    @property
    def correlations(self) -> PerRung:
        """How well the critic has foretold each band of returns that it had not yet seen."""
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

    def shares(self, time_limit: int | None, progress: float) -> PerRung:
        """When the part `progress` of the run is done."""
        earned = np.maximum(self.correlations[1:] / ENOUGH_CORRELATION, self.signal_to_noise / ENOUGH_SIGNAL)
        shares = np.maximum(np.minimum.accumulate(np.append(1.0, earned)), DOUBT ** (self.updates - 1))
        cap = self._cap(time_limit, progress)
        below = np.append(0, HORIZONS[:-1])
        return np.minimum(shares, np.clip((cap - below) / (HORIZONS - below), 0, 1))

    def _cap(self, time_limit: int | None, progress: float) -> float:
        shortest, longest, longest_of_any, longest_cut = self.lengths
        if shortest < longest and (self.paid >= 0.5 or longest_cut):
            # Where living pays and the policy can end it, a long view learns only to survive, and then takes no risk.
            # Where only a goal pays, it sees every path get there in the end, though the limit would cut most.
            return max((time_limit or longest_of_any) * FIRST_CAP ** (1 - progress**2), LEAST_CAP)
        if not longest and time_limit is not None and time_limit <= SHORT_TASK:
            # Past so early a cut, values are guesses about states that are never played.
            return time_limit
        return np.inf
