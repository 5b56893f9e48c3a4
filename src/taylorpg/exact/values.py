"""Values at γ, at γ', and at every order between. Policies are [S, A]; M = (γ' − γ)(I − γP)⁻¹ P."""

import itertools
from dataclasses import replace

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from taylorpg.errors import SettingError
from taylorpg.exact.chain import Chain, plain
from taylorpg.exact.mdp import MDP
from taylorpg.expansion import Expansion

MAX_SEARCHED_ORDER = 100_000


def value(mdp: MDP, policy: ArrayLike, gamma: float) -> Float[np.ndarray, " states"]:
    """V_γ."""
    return taylor_value(mdp, policy, plain(gamma))


def q_value(mdp: MDP, policy: ArrayLike, gamma: float) -> Float[np.ndarray, "states actions"]:
    """Q_γ."""
    return taylor_q_value(mdp, policy, plain(gamma))


def terms(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, "orders states"]:
    """Mᵏ V_γ for k ≤ K."""
    return Chain(mdp, policy).terms(expansion)


def q_terms(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, "orders states actions"]:
    """The terms of Q_K."""
    return Chain(mdp, policy).q_terms(expansion)


def taylor_value(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, " states"]:
    """V_K = Σ_{k≤K} Mᵏ V_γ."""
    return terms(mdp, policy, expansion).sum(axis=0)


def taylor_q_value(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, "states actions"]:
    """Q_K."""
    return q_terms(mdp, policy, expansion).sum(axis=0)


def heads(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, "states orders"]:
    """What a perfect critic outputs: U_k, for which V_K = Σ_k ρᵏ U_k. They are the terms at γ' = 1."""
    return terms(mdp, policy, replace(expansion, gamma_prime=1)).T


def residual(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, " states"]:
    """M^{K+1} V_γ', which is V_γ' − V_K by the paper's Proposition 3.1."""
    return _last_residuals(mdp, policy, expansion)[1]


def q_residual(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, "states actions"]:
    """The same for Q_γ' − Q_K."""
    before, last = _last_residuals(mdp, policy, expansion)
    return mdp.transitions @ (expansion.gamma * last + expansion.gap * before)


def _last_residuals(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> tuple[np.ndarray, np.ndarray]:
    chain = Chain(mdp, policy)
    powers = chain.powers(expansion.gamma, expansion.gap, chain.solve(expansion.gamma_prime, chain.rewards))
    before, last = itertools.islice(powers, expansion.order, expansion.order + 2)
    return before, last


def error_bound(mdp: MDP, expansion: Expansion) -> float:
    """The most that |V_γ' − V_K| or |Q_γ' − Q_K| can be under any policy; infinite at γ' = 1."""
    return expansion.error_bound(float(np.abs(mdp.rewards).max()))


def value_as_reward(
    mdp: MDP, policy: ArrayLike, expansion: Expansion, *, limit: bool = False
) -> Float[np.ndarray, " states"]:
    """V_K, or with `limit` V_γ', from a chain that pays V_γ: V_γ(x) + E Σ_{t≥1} D w_{K−1}(t−1) V_γ(x_t)."""
    chain = Chain(mdp, policy)
    short = chain.solve(expansion.gamma, chain.rewards)
    if limit:
        later = chain.solve(expansion.gamma_prime, short)
    else:
        later = chain.series(expansion, chain.solve(expansion.gamma, short))[:-1].sum(axis=0)
    return short + expansion.gap * chain.matrix @ later


def smallest_order(mdp: MDP, policy: ArrayLike, gamma: float, gamma_prime: float, tolerance: float) -> int:
    """The least K for which no state's |V_γ' − V_K| is over `tolerance`."""
    expansion = Expansion(gamma, gamma_prime, 0)
    if not tolerance > 0:
        raise SettingError(f"tolerance must be above 0, not {tolerance!r}.")
    chain = Chain(mdp, policy)
    powers = chain.powers(gamma, expansion.gap, chain.solve(gamma_prime, chain.rewards))
    for order, error in enumerate(itertools.islice(powers, 1, MAX_SEARCHED_ORDER + 2)):
        if np.abs(error).max() <= tolerance:
            return order
    raise SettingError(f"No order up to {MAX_SEARCHED_ORDER:,} is that close. Raise gamma or the tolerance.")


def finite_horizon_value(mdp: MDP, policy: ArrayLike, horizon: int) -> Float[np.ndarray, " states"]:
    """The expected plain sum of the first `horizon` rewards."""
    chain = Chain(mdp, policy)
    return chain.sum_over(horizon, chain.rewards)
