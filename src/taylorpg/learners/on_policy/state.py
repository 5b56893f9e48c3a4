"""All that PPO or TRPO carries from one update to the next."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.learners.on_policy.descent import Trainable
from taylorpg.learners.on_policy.reuse import StoredRollout
from taylorpg.networks.statistics import RunningStatistics

# Once this share of recent observations are outliers, the task has changed.
_COMMON_OBSERVATION = 0.01
# An entry whose standard deviation grows this many times in one update has only now begun to vary.
_NEW_SCALE = 30


class OnPolicyState(NamedTuple):
    actor: Trainable
    rate_scale: float
    """The multiple of the scheduled learning rate that the actor takes."""
    critic: Trainable
    critic_memory: Float[np.ndarray, "envs memory"]
    observations: RunningStatistics
    masked: bool
    """Whether the task has given action masks."""
    discount: Any
    history: tuple[StoredRollout, ...]
    """The rollouts that the next update reuses, from the latest back."""

    def statistics_after(self, samples: Float[np.ndarray, "samples entries"], dtype: str) -> RunningStatistics:
        return self.observations.screened(samples, self.observations.std(dtype), _COMMON_OBSERVATION)[0]

    def with_statistics(self, statistics: RunningStatistics, dtype: str, numbers: int) -> "OnPolicyState":
        """An entry that has just begun to vary meets weights that never learnt from it, so they start from 0."""
        state = self._replace(observations=statistics)
        if (woken := (statistics.std(dtype) > _NEW_SCALE * self.observations.std(dtype))[:numbers]).any():
            actor, critic = (part._replace(network=part.network.ignoring(woken)) for part in (self.actor, self.critic))
            state = state._replace(actor=actor, critic=critic)
        return state
