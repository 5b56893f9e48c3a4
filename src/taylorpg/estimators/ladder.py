"""A ladder of discounts, with GAE at every rung at once. NumPy only.

Band j is what rung j adds to rung j − 1. Giving each band a share, with 1 = share_0 ≥ share_1 ≥ … ≥ 0, is a discount
curve, as an order of the expansion is.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

HORIZONS = 4.0 ** np.arange(8)
GAMMAS = 1 - 1 / HORIZONS
RUNGS = len(HORIZONS)

PerRung = Float[np.ndarray, " rungs"]
ByRung = Float[np.ndarray, "time envs rungs"]


def mean(array: ByRung) -> PerRung:
    """Over time and environments. As a product, since NumPy's own is slow when the last axis is short."""
    rows = array.reshape(-1, array.shape[-1])
    return np.ones(len(rows)) @ rows / len(rows)


def variance(array: ByRung) -> PerRung:
    return mean((array - mean(array)) ** 2)


class CentredErrors:
    """TD errors for values that leave out the worth of a steady reward; and that reward's level, for each rung.

    The level is the one that gives the errors mean 0, which TD itself would take a whole horizon to find (reward
    centring: Naik and others, 2024). Where every episode terminates at `fixed_length`, the steady reward stops there
    too. So a constant that is added to every reward changes no error, unless the policy can end an episode.
    """

    def __init__(
        self,
        rewards: Float[np.ndarray, "time envs"],
        terminated: Bool[np.ndarray, "time envs"],
        steps: Int[np.ndarray, "time envs"],
        fixed_length: int | None = None,
    ) -> None:
        self._rewards, self._discounts = np.repeat(rewards[..., None], RUNGS, -1), GAMMAS * ~terminated[..., None]
        self._steps, self._fixed_length = steps, fixed_length
        self._leaks = np.tile(1 - GAMMAS, (*rewards.shape, 1)) if fixed_length else 1 - self._discounts
        self._mean_leak, self._rounding = mean(self._leaks), 1e-9 * np.abs(rewards).mean()

    def __call__(self, values: ByRung, next_values: ByRung) -> tuple[ByRung, PerRung]:
        errors = self._rewards + self._discounts * next_values - values
        level = mean(errors) / self._mean_leak
        errors -= self._leaks * np.tile(level, (errors.shape[1], 1))
        # Equal rewards leave only rounding, which standardising would blow up into a signal.
        errors[..., np.flatnonzero(mean(np.abs(errors)) <= self._rounding)] = 0
        return errors, level

    def uncentred(self, values: ByRung, next_values: ByRung) -> Float[np.ndarray, "2 time envs rungs"]:
        """Both, with the steady reward's worth put back."""
        left = (self._fixed_length or np.inf) - np.stack([self._steps, self._steps + 1])
        return np.stack([values, next_values]) + self(values, next_values)[1] * (1 - GAMMAS ** left[..., None])


def rung_advantages(
    errors: ByRung, ended: Bool[np.ndarray, "time envs"], lams: Sequence[float | PerRung]
) -> Float[np.ndarray, "lams time envs rungs"]:
    """A_j(t) = δ_j(t) + λ γ_j A_j(t+1) within an episode, for each λ, which is one number or one per rung."""
    sums = np.stack([errors] * len(lams), axis=1, dtype=np.float64)
    decays = np.tile(np.stack([lam * GAMMAS for lam in lams])[:, None], (ended.shape[1], 1))
    later = np.zeros_like(decays)
    for here, ends in zip(sums[::-1], reversed(_places(ended)), strict=True):
        carried = later * decays
        if ends:
            carried[:, ends] = 0
        here += carried
        later = here
    return sums.swapaxes(0, 1)


def _places(ended: Bool[np.ndarray, "time envs"]) -> list[list[int]]:
    """For each step, the environments whose episode ended."""
    places: list[list[int]] = [[] for _ in ended]
    for t, env in np.argwhere(ended).tolist():
        places[t].append(env)
    return places


def rung_weights(shares: PerRung) -> PerRung:
    """The same curve as a mixture of the rungs' own discounts."""
    return shares - np.append(shares[1:], 0)


def ladder_weights(shares: PerRung, t: Float[np.ndarray, " delays"]) -> Float[np.ndarray, " delays"]:
    """The weight of a reward t steps ahead."""
    return GAMMAS ** t[:, None] @ rung_weights(shares)


def ladder_horizon(shares: PerRung) -> float:
    """The horizon of the last rung with a whole share, moved on geometrically by the parts of shares above it."""
    return float(HORIZONS[1] ** (shares.sum() - 1))


def shares_up_to(horizon: float) -> PerRung:
    """The shares that have that horizon."""
    return np.clip(np.log(max(horizon, 1)) / np.log(HORIZONS[1]) + 1 - np.arange(RUNGS), 0, 1)
