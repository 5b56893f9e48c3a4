"""The expansion seen from the states that an episode visits. Each result is [S], from `mdp.start`."""

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from taylorpg.errors import SettingError
from taylorpg.exact.chain import Chain, plain
from taylorpg.exact.mdp import MDP
from taylorpg.expansion import Expansion


def dual_weights(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, " states"]:
    """m_K = Σ_{k≤K} (Mᵀ)ᵏ start, for which the start's V_K is m_K · V_γ."""
    return Chain(mdp, policy).series(expansion, mdp.start, transposed=True).sum(axis=0)


def occupancy(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, " states"]:
    """Σ_t w_K(t) Pr(x_t = x)."""
    return Chain(mdp, policy).occupancy_terms(expansion).sum(axis=0)


def visitation(mdp: MDP, policy: ArrayLike, gamma: float) -> Float[np.ndarray, " states"]:
    """d_γ = (1 − γ) Σ_t γᵗ Pr(x_t = x)."""
    return taylor_visitation(mdp, policy, plain(gamma))


def taylor_visitation(mdp: MDP, policy: ArrayLike, expansion: Expansion) -> Float[np.ndarray, " states"]:
    """d_K = (1 − γ') / (1 − γ) Σ_{k≤K} (Mᵀ)ᵏ d_γ, which tends to d_γ'."""
    if expansion.gamma_prime == 1:
        raise SettingError("A visitation is scaled by 1 − γ', so it is 0 at a discount of 1. Use occupancy.")
    return (1 - expansion.gamma_prime) * occupancy(mdp, policy, expansion)
