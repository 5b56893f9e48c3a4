"""The paper's first-order estimator, which needs only the ordinary critic."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from taylorpg.arrays import Array
from taylorpg.errors import SettingError
from taylorpg.estimators.heads import head_advantages
from taylorpg.estimators.steps import Estimate, check_fraction, checked_steps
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
    library, xp = steps.library, steps.library.xp
    gae = head_advantages(steps, expansion.gamma, lam)
    action_values = gae + steps.values
    if expansion.order == 0:
        return steps.estimate(gae, action_values)

    def slide(later: Array, following: Array, last_value: Array, continues: Array) -> Array:
        return xp.where(continues, xp.concatenate([following, later[..., :-1]], axis=-1), last_value)

    decay = expansion.gamma ** np.arange(window)
    shares = library.constant(decay / decay.sum(), gae.dtype)
    # The row that wraps round is never read, since the last row does not continue.
    rows = (xp.roll(action_values, -1, 0), steps.next_values, steps.continues)
    ahead = library.scan_backward(slide, xp.zeros_like(gae[0] * shares), rows)
    correction = (ahead * shares).sum(-1)[..., None] - steps.values
    return steps.estimate(gae + eta * expansion.rho * correction, action_values)


@dataclass(frozen=True)
class Window:
    """`window_advantages` with its settings, as a value to hand to a training loop."""

    expansion: Expansion
    lam: float
    window: int
    eta: float
    heads: ClassVar[int] = 1

    def __call__(self, **steps: Array) -> Estimate:
        return window_advantages(self.expansion, self.lam, window=self.window, eta=self.eta, **steps)
