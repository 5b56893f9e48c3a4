"""What `horizon` needs of an agent, whichever library trained it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.expansion import Expansion

MOST_ENVS = 8


class Play(NamedTuple):
    """Steps from the start of new episodes, with what the agent's networks make of them."""

    rewards: Float[np.ndarray, "time envs"]
    ended: Bool[np.ndarray, "time envs"]
    terminated: Bool[np.ndarray, "time envs"]
    """As the critic was taught to see it."""
    steps: Int[np.ndarray, "time envs"]
    values: Float[np.ndarray, "2 time envs"]
    """V_γ before and after each step, in the task's own units."""
    critic_features: Float[np.ndarray, "time envs critic_features"]
    actor_features: Float[np.ndarray, "time envs actor_features"]
    scores: Float[np.ndarray, "time envs outputs"]
    """The gradient of each action's log-probability in the actor's outputs."""


class Subject(NamedTuple):
    expansion: Expansion
    """The discount curve that it trained with."""
    time_limit: int | None
    most_envs: int
    bytes_per_step: int
    play: Callable[[int, int, int], Play]
    """Given a seed, a number of environments and the steps of each."""
    is_automatic: bool = False
    """Whether the run chose its own horizon."""
