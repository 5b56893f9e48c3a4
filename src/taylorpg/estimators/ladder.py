"""A ladder of discounts, with GAE at every rung at once. NumPy only.

Band j is what rung j adds to rung j − 1. Giving each band a share, with 1 = share_0 ≥ share_1 ≥ … ≥ 0, is a discount
curve, as an order of the expansion is.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

HORIZONS = 4.0 ** np.arange(8)
GAMMAS = 1 - 1 / HORIZONS
RUNGS = len(HORIZONS)

PerRung = Float[np.ndarray, " rungs"]
ByRung = Float[np.ndarray, "time envs rungs"]


def centred_errors(
    rewards: Float[np.ndarray, "time envs"],
    terminated: Bool[np.ndarray, "time envs"],
    values: ByRung,
    next_values: ByRung,
) -> tuple[ByRung, PerRung]:
    """TD errors for values that are known only up to a constant per rung; and that constant.

    It is the one that gives the errors mean 0, which TD itself would take a whole horizon to find.
    """
    discounts = GAMMAS * ~terminated[..., None]
    errors, leaks = rewards[..., None] + discounts * next_values - values, 1 - discounts
    level = errors.mean(axis=(0, 1)) / leaks.mean(axis=(0, 1))
    errors -= leaks * level
    # Equal rewards leave only rounding, which standardising would blow up into a signal.
    return errors * (np.abs(errors).max(axis=(0, 1)) > 1e-9 * np.abs(rewards).max()), level


def rung_advantages(
    errors: ByRung, ended: Bool[np.ndarray, "time envs"], lams: Sequence[float | PerRung]
) -> Float[np.ndarray, "lams time envs rungs"]:
    """A_j(t) = δ_j(t) + λ γ_j A_j(t+1) within an episode, for each λ, which is one number or one per rung."""
    decays = ~ended[:, None, :, None] * np.stack([lam * GAMMAS for lam in lams])[:, None]
    sums = np.repeat(errors[:, None], len(lams), axis=1)
    for t in range(len(sums) - 2, -1, -1):
        sums[t] += decays[t] * sums[t + 1]
    return sums.swapaxes(0, 1)


def rung_weights(shares: PerRung) -> PerRung:
    """The same curve as a mixture of the rungs' own discounts."""
    return shares - np.append(shares[1:], 0)


def ladder_weights(shares: PerRung, t: Float[np.ndarray, " delays"]) -> Float[np.ndarray, " delays"]:
    """The weight of a reward t steps ahead."""
    return GAMMAS ** t[:, None] @ rung_weights(shares)


def ladder_horizon(shares: PerRung) -> float:
    """The horizon of the last rung with a whole share, moved on geometrically by the parts of shares above it."""
    return float(HORIZONS[1] ** (shares.sum() - 1))
