"""All that PPO or TRPO carries from one update to the next."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.learners.descent import Trainable
from taylorpg.learners.on_policy.reuse import StoredRollout
from taylorpg.networks.statistics import RunningStatistics


class Recent(NamedTuple):
    """The observations since their scale was last reviewed."""

    observations: RunningStatistics
    episodes: int


class OnPolicyState(NamedTuple):
    actor: Trainable
    progress: float
    """The part of the run that is done. It does not fall when the run is extended."""
    rate_scale: float
    """The multiple of the scheduled learning rate that the actor takes."""
    critic: Trainable
    critic_memory: Float[np.ndarray, "envs memory"]
    observations: RunningStatistics
    recent: Recent
    masked: bool
    """Whether the task has given action masks."""
    discount: Any
    history: tuple[StoredRollout, ...]
    """The rollouts that the next update reuses, from the latest back."""
