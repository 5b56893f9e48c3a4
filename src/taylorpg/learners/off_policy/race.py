"""Which horizons SAC tries, and which of them real episodes keep."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.collect.episodes import Ended
from taylorpg.expansion import Expansion
from taylorpg.seeding import ONE_PLAYER, Seating
from taylorpg.settings import AUTO, SAC, SacConstants, Settings

# In the order in which ties are broken.
ENTRANTS = ("usual", "long", "short")
# The long horizon is the time limit, but at most the first of these, and the second where there is none.
LONGEST_HORIZON, HORIZON_WITHOUT_LIMIT = 4000, 1000
_LONGEST_LAM = 0.95


def seating_for(settings: Settings) -> Seating:
    if settings.optimiser.algo != SAC or not settings.discount.is_automatic:
        return ONE_PLAYER
    return Seating(settings.run.envs, len(ENTRANTS), settings.constants.sac.trial_every)


def discounts_for(settings: Settings, time_limit: int | None) -> list[Expansion]:
    """One for each of `ENTRANTS`, or else the one that was asked for."""
    if not settings.discount.is_automatic:
        return [settings.discount.expansion]
    constants, long = settings.constants.sac, min(time_limit or HORIZON_WITHOUT_LIMIT, LONGEST_HORIZON)
    usual = min(constants.usual_horizon, long / constants.horizon_ratio**0.5)
    gammas = (1 - 1 / max(round(horizon), 1) for horizon in (usual, long, usual / constants.horizon_ratio))
    return [Expansion(gamma, gamma, 0) for gamma in gammas]


def lams_for(settings: Settings, discounts: list[Expansion]) -> list[float]:
    """A long horizon needs a long trace, since each block passes news back only that far."""
    if settings.discount.lam != AUTO:
        return [float(settings.discount.lam)] * len(discounts)
    constants = settings.constants.sac
    lams = (min(1 - constants.traces_per_horizon * (1 - discount.gamma), _LONGEST_LAM) for discount in discounts)
    floors = (constants.least_long_lam if name == "long" else constants.least_lam for name in ENTRANTS)
    return list(map(max, lams, floors))


class Race(NamedTuple):
    """Successive halving, in which the usual horizon always reaches the final, since a long one often starts best."""

    is_in: Bool[np.ndarray, " entrants"]
    totals: Float[np.ndarray, " entrants"]
    weights: Float[np.ndarray, " entrants"]
    """Sums of the trials' returns and of ones, in which older trials fade."""

    @classmethod
    def of(cls, entrants: int) -> "Race":
        return cls(np.ones(entrants, bool), np.zeros(entrants), np.zeros(entrants))

    @property
    def entrants(self) -> list[int]:
        return np.flatnonzero(self.is_in).tolist()

    @property
    def leader(self) -> int:
        return self._best_of(self.entrants)

    def after(self, ended: Ended, seating: Seating, fading: float) -> tuple["Race", Float[np.ndarray, " entrants"]]:
        """The race with the trials among `ended`, and each entrant's mean return in those, or NaN."""
        seats = seating.seat(ended.envs, ended.numbers)
        counted = seating.is_trial(ended.envs, ended.numbers) & self.is_in[seats] & (len(self.entrants) > 1)
        totals, counts = (np.bincount(seats[counted], x, len(self.is_in)) for x in (ended.returns[counted], None))
        means = np.divide(totals, counts, out=np.full(len(counts), np.nan), where=counts > 0)
        return self._replace(totals=fading * self.totals + totals, weights=fading * self.weights + counts), means

    def cut(self, progress: float, constants: SacConstants) -> "Race":
        kept = self.entrants
        if progress >= constants.last_cut:
            kept = [self.leader]
        elif progress >= constants.first_cut and len(kept) > 2 and self.weights.all():
            kept = [kept[0], self._best_of(kept[1:])]
        return self._replace(is_in=np.isin(np.arange(len(self.is_in)), kept))

    def _best_of(self, entrants: list[int]) -> int:
        scores = np.divide(self.totals, self.weights, out=np.full(len(self.totals), -np.inf), where=self.weights > 0)
        return max(entrants, key=lambda entrant: scores[entrant])
