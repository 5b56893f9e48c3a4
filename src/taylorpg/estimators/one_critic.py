"""Two estimates of V_K at the start of a trajectory, from nothing but V_γ along it. NumPy only.

Both take `values`: estimates of V_γ(x_t), or of Q_γ(x_t, a_t) for Q_K, that are 0 once the
episode has ended. Whatever lies past row T counts as 0, so make T several effective horizons long.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from taylorpg.expansion import Expansion


def random_time_value(
    expansion: Expansion, values: Float[np.ndarray, " time *batch"], seed: int | np.random.Generator
) -> Float[np.ndarray, "*batch"]:
    """The paper's Algorithm 1: Σ_{k≤K} ρᵏ values[τ₁ + … + τ_k], with P(τ = t) = (1 − γ) γ^{t−1}."""
    rng, values = np.random.default_rng(seed), np.asarray(values, dtype=np.float64)
    total, time = values[0].copy(), np.zeros(values.shape[1:], np.int64)
    for k in range(1, expansion.order + 1):
        time = time + rng.geometric(1 - expansion.gamma, time.shape)
        found = np.take_along_axis(values, np.minimum(time, len(values) - 1)[None], axis=0)[0]
        total += expansion.rho**k * np.where(time < len(values), found, 0)
    return total


def series_value(expansion: Expansion, values: Float[np.ndarray, " time *batch"]) -> Float[np.ndarray, "*batch"]:
    """values[0] + Σ_{s≥1} D w_{K−1}(s−1) values[s]: the random-time estimate averaged over its times."""
    values = np.asarray(values, dtype=np.float64)
    if expansion.order == 0:
        return values[0].copy()
    weights = replace(expansion, order=expansion.order - 1).weights(np.arange(len(values) - 1))
    return values[0] + expansion.gap * np.tensordot(weights, values[1:], axes=1)
