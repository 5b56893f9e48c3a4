"""The Taylor expansion of the discount γ' around γ, cut at order K."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
from jaxtyping import Float, Shaped

from taylorpg.arrays import Array, library_of
from taylorpg.errors import SettingError

DEFAULT_GAMMA, DEFAULT_ORDER = 0.99, 1
SHORT_TASK = 200


def default_gamma_prime(
    gamma: float, time_limit: int | None = None, *, order_given: bool = False, weighted: bool = False
) -> float:
    """γ' wherever the user gives none: 1, or else 1 − 1/T for a task that is cut off after T steps.

    The second is for a short task, where looking further adds only noise, and for a weighting, since a weight of 1ᵗ
    would weigh nothing. It yields if it lies so near γ that the order or weighting asked for would have little effect.
    """
    if not weighted and (time_limit is None or time_limit > SHORT_TASK):
        return 1.0
    reach = 1 - 1 / (time_limit or 1000)
    if weighted:
        return reach if reach > gamma else 1 - (1 - gamma) / 10
    return 1.0 if order_given and round(2 * reach - gamma, 12) < 1 else max(gamma, reach)


@dataclass(frozen=True)
class Expansion:
    """A discount curve between γᵗ (order 0) and γ'ᵗ (the limit of high orders).

    It needs 0 ≤ γ ≤ γ' ≤ 1, and γ < 1 unless the order is 0.
    """

    gamma: float = DEFAULT_GAMMA
    gamma_prime: float = default_gamma_prime(DEFAULT_GAMMA)
    order: int = DEFAULT_ORDER

    def __post_init__(self) -> None:
        for name in ("gamma", "gamma_prime"):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise SettingError(f"{name} must be a number from 0 to 1, not {value!r}.")
            object.__setattr__(self, name, float(value))
        if isinstance(self.order, bool) or not isinstance(self.order, Integral) or self.order < 0:
            raise SettingError(f"order must be a whole number, 0 or more, not {self.order!r}.")
        object.__setattr__(self, "order", int(self.order))
        if self.gamma_prime < self.gamma:
            raise SettingError(
                f"gamma_prime ({self.gamma_prime}) is below gamma ({self.gamma}). "
                "It is the longer horizon: raise gamma_prime or lower gamma."
            )
        if self.gamma == 1 and self.order > 0:
            raise SettingError("There is no expansion around gamma = 1. Lower gamma, or use order 0.")

    @property
    def gap(self) -> float:
        """D = γ' − γ."""
        return self.gamma_prime - self.gamma

    @property
    def rho(self) -> float:
        """ρ = (γ' − γ) / (1 − γ), the ratio at which the series converges."""
        return self.gap / (1 - self.gamma) if self.gap else 0.0

    @property
    def horizon(self) -> float:
        """The effective horizon Σ_t w_K(t) = Σ_{k≤K} ρᵏ / (1 − γ)."""
        if self.gamma == 1:
            return math.inf
        if self.gamma_prime == 1:
            return (self.order + 1) / (1 - self.gamma)
        shortfall = (1 - self.gamma_prime) / (1 - self.gamma)
        if shortfall == 1:
            return 1 / (1 - self.gamma)
        # 1 − ρ^(K+1), without cancellation when ρ is near 1.
        return -math.expm1((self.order + 1) * math.log1p(-shortfall)) / (1 - self.gamma_prime)

    def error_bound(self, max_reward: float = 1.0) -> float:
        """The most that |V_γ' − V_K| can be when no |reward| exceeds `max_reward`; infinite at γ' = 1."""
        if not self.gap or not max_reward:
            return 0.0
        if self.gamma_prime == 1:
            return math.inf
        return self.rho ** (self.order + 1) * abs(max_reward) / (1 - self.gamma_prime)

    def weights(self, t: Shaped[Array, "*shape"]) -> Float[Array, "*shape"]:
        """w_K(t), the weight of a reward t steps ahead, in an array of the same kind and shape as `t`."""
        library = library_of(t)
        return library.in_float64(self._weights, library.constant(t))

    def _weights(self, t: Float[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape"]:
        if not np.all(np.isfinite(t) & (t >= 0) & (t == np.floor(t))):
            raise SettingError("Steps t must be whole numbers, 0 or more.")
        if self.order == 0 or not self.gap:
            return self.gamma**t
        from scipy.special import betainc

        # γ'ᵗ · BinomialCDF(K; t, D/γ'): both factors lie in [0, 1], where the literal sum overflows.
        cdf = betainc(np.maximum(t - self.order, 1), self.order + 1, self.gamma / self.gamma_prime)
        return self.gamma_prime**t * np.where(t > self.order, cdf, 1.0)
