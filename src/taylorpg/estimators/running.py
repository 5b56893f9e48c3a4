"""Returns so far."""

import numpy as np
from jaxtyping import Float, Int


def running_returns(
    rewards: Float[np.ndarray, "time envs"],
    steps: Int[np.ndarray, "time envs"],
    gamma: float,
    before: Float[np.ndarray, " envs"],
) -> Float[np.ndarray, "time envs"]:
    """g ← γ g + r after each step, from `before`, and from 0 wherever an episode is at its step 0."""
    sums, carried = np.empty(rewards.shape), gamma * (steps > 0)
    for t, reward in enumerate(rewards):
        before = np.add(before * carried[t], reward, out=sums[t])
    return sums
