"""Any learner under limits, by charging its rewards a price for each cost (a Lagrange multiplier).

The logarithm of each price follows a proportional-integral controller, as in Stooke and others (2020), so that no
number here depends on the units of the costs or the rewards.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Ended
from taylorpg.collect.rollout import Rollout
from taylorpg.errors import TaskError
from taylorpg.horizons.gradients import ratio
from taylorpg.learners.protocol import Learner
from taylorpg.networks.policy import Policy
from taylorpg.settings import Settings
from taylorpg.storage.tables import column_for

ByLimit = Float[np.ndarray, " limits"]

# Time is in parts of the run.
_MEMORY, _PROPORTIONAL, _INTEGRAL = 0.03, 1.0, 12.0
_LARGEST_LEVEL = 7.0


class LimitedState(NamedTuple):
    inner: Any
    units: ByLimit
    """The price at which a cost varies as much as the reward did. 0 until the cost has been met."""
    levels: ByLimit
    totals: ByLimit
    episodes: float
    """The sums of the episodes' costs and of ones, in which older episodes fade."""
    is_given: Bool[np.ndarray, " limits"]
    """Whether the task's `info` has ever had the number."""


class Limited(Learner[LimitedState]):
    def __init__(self, learner: Learner, settings: Settings) -> None:
        self._learner, self._run = learner, settings.run
        self._names, self._limits = [*settings.task.limits], np.array([*settings.task.limits.values()])

    def after_episodes(self, state: LimitedState, ended: Ended) -> tuple[LimitedState, dict[str, float]]:
        charged = ended._replace(returns=ended.returns - ended.costs @ self._prices(state))
        inner, metrics = self._learner.after_episodes(state.inner, charged)
        fading, count = math.exp(-1 / (_MEMORY * self._run.updates)), len(ended.costs)
        means = ended.costs.sum(axis=0) / (count or math.nan)
        metrics |= {column_for("sum", name): mean for name, mean in zip(self._names, means, strict=True)}
        totals, episodes = fading * state.totals + ended.costs.sum(axis=0), fading * state.episodes + count
        return state._replace(inner=inner, totals=totals, episodes=episodes), metrics

    def update(self, state: LimitedState, rollout: Rollout, updates: int) -> tuple[LimitedState, dict[str, float]]:
        assert rollout.costs is not None
        is_given, costs = state.is_given | ~np.isnan(rollout.costs).all(axis=(0, 1)), np.nan_to_num(rollout.costs)
        if state.episodes and not is_given.all():
            known = sorted({name for infos in rollout.final_infos for info in infos for name in info})
            raise TaskError(
                f"limits names {self._names[is_given.argmin()]!r}, which was never in the task's info. "
                f"Give it on every step, even where it is 0. Its numbers are: {', '.join(known) or 'none'}."
            )
        units = ratio(np.array(rollout.rewards.std() or 1.0), np.sqrt((costs**2).mean(axis=(0, 1))))
        levels = (state.levels + _INTEGRAL * self._excess(state) / self._run.updates).clip(
            -_LARGEST_LEVEL, _LARGEST_LEVEL
        )
        state = state._replace(units=np.where(state.units > 0, state.units, units), levels=levels, is_given=is_given)
        prices = self._prices(state)
        charged = rollout._replace(rewards=rollout.rewards - costs @ prices, costs=costs, prices=prices)
        inner, metrics = self._learner.update(state.inner, charged, updates)
        metrics |= {column_for("price", name): price for name, price in zip(self._names, prices, strict=True)}
        return state._replace(inner=inner), metrics

    def initial_state(self) -> LimitedState:
        zeros = np.zeros(len(self._limits))
        return LimitedState(self._learner.initial_state(), zeros, zeros, zeros, 0.0, zeros > 0)

    def started_from(self, policy: Policy, theirs: LimitedState | None) -> LimitedState:
        return self.initial_state()._replace(inner=self._learner.started_from(policy, None))

    def policy(self, state: LimitedState) -> Policy:
        return self._learner.policy(state.inner)

    def controller(self, state: LimitedState) -> Controller:
        return self._learner.controller(state.inner)

    def _prices(self, state: LimitedState) -> ByLimit:
        return state.units * np.exp(state.levels + _PROPORTIONAL * self._excess(state))

    def _excess(self, state: LimitedState) -> ByLimit:
        """How far the recent mean cost is above each limit, as a part of their mean size. It lies within ±2."""
        recent = state.totals / state.episodes if state.episodes else self._limits
        return ratio(recent - self._limits, (np.abs(recent) + np.abs(self._limits)) / 2)
