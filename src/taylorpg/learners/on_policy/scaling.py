"""Keeping the observations' statistics, and the weights that read them, up to date."""

from collections.abc import Callable

import numpy as np

from taylorpg.collect.rollout import Rollout
from taylorpg.envs.observations import ObservationCodec
from taylorpg.learners.on_policy.state import OnPolicyState, Recent
from taylorpg.networks.modules import Network
from taylorpg.networks.statistics import COMMON_OBSERVATION, RunningStatistics
from taylorpg.settings import Settings

# An entry whose standard deviation grows this many times in one update has only now begun to vary.
_NEW_SCALE = 30
# The scales are reviewed at most this many times in a run.
_REVIEWS = 20


class Scaling:
    """What one rollout adds to the statistics."""

    def __init__(self, state: OnPolicyState, rollout: Rollout, codec: ObservationCodec, settings: Settings) -> None:
        self._codec, self._settings, samples = codec, settings, codec.samples(rollout.observations[:-1])
        self.statistics, usual = state.observations.screened(samples, self._std(state.observations), COMMON_OBSERVATION)
        self._recent = Recent(
            state.recent.observations.updated(usual), state.recent.episodes + int(rollout.ended.sum())
        )

    def applied(self, state: OnPolicyState) -> OnPolicyState:
        # An entry that has just begun to vary meets weights that never learnt from it, so they start from 0.
        woken = (self._std(self.statistics) > _NEW_SCALE * self._std(state.observations))[: self._codec.vector_size]
        if woken.any():
            state = _with_networks(state, lambda network: network.reading(~woken * 1.0, np.zeros(len(woken))))
        state, run = state._replace(observations=self.statistics, recent=self._recent), self._settings.run
        # Two ends for each environment span a whole episode, even if they all run in step.
        if self._recent.observations.samples * _REVIEWS < run.steps or self._recent.episodes < 2 * run.envs:
            return state
        return self._reviewed(state)._replace(recent=Recent(RunningStatistics.empty(self._codec.entries), 0))

    def _reviewed(self, state: OnPolicyState) -> OnPolicyState:
        """Early mistakes may have spread an entry so widely that all it now does looks alike, such as a stock's level.

        Such an entry takes its recent statistics, and the first layers are rescaled so as to give the same outputs.
        """
        whole, recent, numbers = state.observations, state.recent.observations, slice(self._codec.vector_size)
        old, new = self._std(whole), self._std(recent)
        stale = np.zeros(len(old), bool)
        stale[numbers] = ((new > 0) & (new < old / self._settings.constants.learner.stale_ratio))[numbers]
        if not stale.any():
            return state
        mean, variance = np.where(stale, recent.mean, whole.mean), np.where(stale, recent.variance, whole.variance)
        scale = np.divide(new, old, out=np.ones_like(old), where=stale)[numbers]
        shift = np.divide(mean - whole.mean, old, out=np.zeros_like(old), where=stale)[numbers]
        state = _with_networks(state, lambda network: network.reading(scale, shift))
        return state._replace(observations=whole._replace(mean=mean, variance=variance))

    def _std(self, statistics: RunningStatistics) -> np.ndarray:
        return statistics.std(self._codec.dtype)


def _with_networks(state: OnPolicyState, change: Callable[[Network], Network]) -> OnPolicyState:
    actor, critic = (part._replace(network=change(part.network)) for part in (state.actor, state.critic))
    return state._replace(actor=actor, critic=critic)
