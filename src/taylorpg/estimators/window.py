"""The paper's first-order estimator, which needs only the ordinary critic."""

import numpy as np
from jaxtyping import Float

from taylorpg.arrays import Array, Scalar
from taylorpg.errors import SettingError
from taylorpg.estimators.heads import head_advantages, heads_estimate
from taylorpg.estimators.steps import Estimate, Steps, check_fraction, checked_steps
from taylorpg.expansion import Expansion


def window_advantages(
    expansion: Expansion, lam: float = 0.95, *, window: int = 10, eta: float = 0.01, **arrays: Array
) -> Estimate:
    """Mix GAE with a mean of the next `window` action values. Order 0 is GAE(γ, λ).

    With A the GAE advantage, Q = A + V, and c_s ∝ γˢ summing to 1 over s = 1..H:

        advantage(t) = A(t) + η ρ (Σ_s c_s Q(t+s) − V(x_t))

    Past a termination Q is 0. Past a truncation or the last row, it is V of the last observation.
    `arrays` are those of `advantages`, with one head.
    """
    if expansion.order > 1:
        raise SettingError(f"The window estimator has orders 0 and 1, not {expansion.order}. Use heads.")
    if window < 1:
        raise SettingError(f"window must be at least 1, not {window}.")
    check_fraction("eta", eta)
    steps = checked_steps(1, **arrays)
    if expansion.order == 0:
        return heads_estimate(steps, expansion.gamma, lam, [1.0])
    return window_estimate(steps, expansion.gamma, lam, window_shares(expansion, window, eta))


def window_shares(expansion: Expansion, window: int, eta: float) -> Float[np.ndarray, " window"]:
    """η ρ c_s for s = 1..H."""
    decay = expansion.gamma ** np.arange(window)
    return eta * expansion.rho * decay / decay.sum()


def window_weights(
    expansion: Expansion, window: int, eta: float, t: Float[np.ndarray, " delays"]
) -> Float[np.ndarray, " delays"]:
    """The weight that order 1 of `window_advantages` gives a reward t steps ahead."""
    lag = t[:, None] - 1 - np.arange(window)
    later = np.where(lag >= 0, expansion.gamma ** np.maximum(lag, 0), 0)
    return expansion.gamma**t + later @ window_shares(expansion, window, eta)


def window_estimate(steps: Steps, gamma: Scalar, lam: Scalar, shares: Float[Array, " window"]) -> Estimate:
    """Order 1 of `window_advantages`, from numbers that may be traced."""
    library, xp = steps.library, steps.library.xp
    gae = head_advantages(steps, gamma, lam)
    action_values, shares = gae + steps.values, library.constant(shares, gae.dtype)

    def slide(later: Array, following: Array, last_value: Array, continues: Array) -> Array:
        return xp.where(continues, xp.concatenate([following, later[..., :-1]], axis=-1), last_value)

    # The row that wraps round is never read, since the last row does not continue.
    rows = (xp.roll(action_values, -1, 0), steps.next_values, steps.continues)
    ahead = library.scan_backward(slide, xp.zeros_like(gae[0] * shares), rows)
    return steps.estimate(gae + ((ahead - steps.values) * shares).sum(-1)[..., None], action_values)
