"""Any learner under limits, by charging its rewards a price for each cost (a Lagrange multiplier).

The logarithm of each price follows a proportional-integral controller, as in Stooke and others (2020), so that no
number here depends on the units of the costs or the rewards.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Ended
from taylorpg.collect.rollout import Rollout
from taylorpg.errors import TaskError
from taylorpg.horizons.gradients import ratio
from taylorpg.learners.protocol import Learner
from taylorpg.networks.policy import Policy
from taylorpg.settings import SAC, Settings
from taylorpg.storage.tables import column_for

ByLimit = Float[np.ndarray, " limits"]

# Time is in parts of the run.
_MEMORY, _MEMORY_OF_LENGTHS = 0.015, 0.15
# Proportional and integral. PPO creeps after a price and needs damping, which would make SAC, which jumps, swing.
_ON_POLICY_GAINS, _SAC_GAINS = (3.0, 14.0), (0.5, 10.0)
# An untrained policy is far past its limits, and must not wind the prices up.
_LARGEST_LEVEL, _LARGEST_EXCESS = 7.0, 0.5


class RecentCosts(NamedTuple):
    totals: ByLimit
    moments: Float[np.ndarray, " 3"]
    """Sums of the episodes' costs, and of their lengths to the powers 0, 1 and 2, in which older episodes fade."""
    usual_length: float
    """Luck in the lengths would shake the prices, so this follows them slowly unless they have surely changed."""

    @classmethod
    def empty(cls, limits: int) -> "RecentCosts":
        return cls(np.zeros(limits), np.zeros(3), 0.0)

    def after(
        self, costs: Float[np.ndarray, "episodes limits"], lengths: Int[np.ndarray, " episodes"], elapsed: float
    ) -> "RecentCosts":
        fading = math.exp(-elapsed / _MEMORY)
        moments = fading * self.moments + np.vander(lengths.astype(float), 3, increasing=True).sum(axis=0)
        if not moments[0]:
            return self
        length, square = moments[1:] / moments[0]
        doubt = 2 * math.sqrt(max(square - length**2, 0) / moments[0])
        usual = length + math.exp(-elapsed / _MEMORY_OF_LENGTHS) * ((self.usual_length or length) - length)
        usual = np.clip(usual, length - doubt, length + doubt)
        return RecentCosts(fading * self.totals + costs.sum(axis=0), moments, float(usual))

    @property
    def mean(self) -> ByLimit:
        """Of an episode."""
        return self.totals / self.moments[1] * self.usual_length


class LimitedState(NamedTuple):
    inner: Any
    units: ByLimit
    """The price at which a cost varies as much as the reward did. 0 until the cost has been met."""
    levels: ByLimit
    recent: RecentCosts
    is_given: Bool[np.ndarray, " limits"]
    """Whether the task's `info` has ever had the number."""


class Limited(Learner[LimitedState]):
    def __init__(self, learner: Learner, settings: Settings) -> None:
        self._learner, self._run = learner, settings.run
        self._proportional, self._integral = _SAC_GAINS if settings.optimiser.algo == SAC else _ON_POLICY_GAINS
        self._names, self._limits = [*settings.task.limits], np.array([*settings.task.limits.values()])

    def after_episodes(self, state: LimitedState, ended: Ended) -> tuple[LimitedState, dict[str, float]]:
        charged = ended._replace(returns=ended.returns - ended.costs @ self._prices(state))
        inner, metrics = self._learner.after_episodes(state.inner, charged)
        means = ended.costs.sum(axis=0) / (len(ended.costs) or math.nan)
        metrics |= {column_for("sum", name): mean for name, mean in zip(self._names, means, strict=True)}
        recent = state.recent.after(ended.costs, ended.lengths, 1 / self._run.updates)
        return state._replace(inner=inner, recent=recent), metrics

    def update(self, state: LimitedState, rollout: Rollout, updates: int) -> tuple[LimitedState, dict[str, float]]:
        assert rollout.costs is not None
        is_given, costs = state.is_given | ~np.isnan(rollout.costs).all(axis=(0, 1)), np.nan_to_num(rollout.costs)
        if state.recent.usual_length and not is_given.all():
            known = sorted({name for infos in rollout.final_infos for info in infos for name in info})
            raise TaskError(
                f"limits names {self._names[is_given.argmin()]!r}, which was never in the task's info. "
                f"Give it on every step, even where it is 0. Its numbers are: {', '.join(known) or 'none'}."
            )
        units = ratio(np.array(rollout.rewards.std() or 1.0), np.sqrt((costs**2).mean(axis=(0, 1))))
        rise = self._integral * self._excess(state) / self._run.updates
        levels = (state.levels + rise).clip(-_LARGEST_LEVEL, _LARGEST_LEVEL)
        state = state._replace(units=np.where(state.units > 0, state.units, units), levels=levels, is_given=is_given)
        prices = self._prices(state)
        charged = rollout._replace(rewards=rollout.rewards - costs @ prices, costs=costs, prices=prices)
        inner, metrics = self._learner.update(state.inner, charged, updates)
        metrics |= {column_for("price", name): price for name, price in zip(self._names, prices, strict=True)}
        return state._replace(inner=inner), metrics

    def initial_state(self) -> LimitedState:
        zeros = np.zeros(len(self._limits))
        return LimitedState(self._learner.initial_state(), zeros, zeros, RecentCosts.empty(len(zeros)), zeros > 0)

    def started_from(self, policy: Policy, theirs: LimitedState | None) -> LimitedState:
        return self.initial_state()._replace(inner=self._learner.started_from(policy, None))

    def policy(self, state: LimitedState) -> Policy:
        return self._learner.policy(state.inner)

    def controller(self, state: LimitedState) -> Controller:
        return self._learner.controller(state.inner)

    def _prices(self, state: LimitedState) -> ByLimit:
        return state.units * np.exp(state.levels + self._proportional * self._excess(state))

    def _excess(self, state: LimitedState) -> ByLimit:
        """How far the recent mean cost is above each limit, as a part of their mean size."""
        recent = state.recent.mean if state.recent.usual_length else self._limits
        excess = ratio(recent - self._limits, (np.abs(recent) + np.abs(self._limits)) / 2)
        return excess.clip(-_LARGEST_EXCESS, _LARGEST_EXCESS)
