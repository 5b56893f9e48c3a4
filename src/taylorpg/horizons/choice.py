"""How much of each band of the ladder the actor should heed."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.estimators.ladder import RUNGS, PerRung, shares_up_to
from taylorpg.horizons.episodes import EpisodeLengths
from taylorpg.horizons.gradients import blend, ratio, signal_and_noise
from taylorpg.settings import HorizonConstants

Gradients = Float[np.ndarray, "groups rungs parameters"]


class Horizon(NamedTuple):
    shares: PerRung
    gradients: Gradients
    """Running means of each rung's policy gradient, one for each group of environments."""
    updates: int

    @classmethod
    def longest(cls) -> "Horizon":
        """A run starts far-sighted, since a reward that it does not look for gives no sign of itself."""
        return cls(np.ones(RUNGS), np.zeros(()), 0)

    def updated(self, fresh: Gradients, steps: int, cap: float, constants: HorizonConstants) -> "Horizon":
        """With the gradients from `steps` more steps. A share rises at once, and falls slowly."""
        newest = steps / constants.memory
        # A Stable-Baselines3 model may be carried on with fewer samples than groups.
        earlier, updates = (self.gradients, self.updates) if self.gradients.shape == fresh.shape else (0 * fresh, 0)
        gradients = blend(earlier, fresh, min(newest, 1), updates)
        shares = np.maximum(earned_shares(gradients, constants), math.exp(-newest) * self.shares)
        return Horizon(np.minimum(shares, shares_up_to(cap)), gradients, updates + 1)


def earned_shares(gradients: Gradients, constants: HorizonConstants) -> PerRung:
    """With g_j the gradient at rung j, and d = g_k − g_{j−1}, band j earns the most over k ≥ j of

        (|d|² + patience · |g_{j−1}|²) / (enough · Var d)

    and no more than the band below. So it stays if looking further surely changes the gradient, or adds little noise.
    """
    products = signal_and_noise(gradients)
    own = np.diagonal(products, axis1=1, axis2=2)
    signal, noise = own[:, :, None] + own[:, None] - 2 * products
    worth = np.maximum(signal, 0) + constants.patience * np.maximum(own[0, :, None], 0)
    best = np.triu(ratio(worth, constants.enough * noise, otherwise=np.inf), 1).max(axis=1)[:-1]
    # Where no rung shows a signal, as before a sparse reward is found, a short horizon has nothing to offer.
    doubt = np.minimum(1 - ratio(*own)[:-1], shares_up_to(constants.usual_horizon)[1:])
    return np.minimum.accumulate(np.append(1.0, np.maximum(best, doubt)))


def longest_horizon(
    lengths: EpisodeLengths, time_limit: int | None, progress: float, constants: HorizonConstants
) -> float:
    """What the way in which episodes end allows, when the part `progress` of the run is done."""
    if lengths.fixed_length or not constants.within_episodes:
        return np.inf
    # Past a time limit, values are guesses about steps that are never played.
    last = lengths.last_step(time_limit)
    if not lengths.can_end_early:
        return last or np.inf
    # A long view first learns only to survive, and then takes no risk. So it comes late.
    first = constants.first_horizon
    return first ** (1 - progress**2) * max(last or lengths.longest, first) ** progress**2
