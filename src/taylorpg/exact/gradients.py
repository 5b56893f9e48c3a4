"""Policy updates E Σ_t weight(t) Q(x_t, a_t) ∇log π(a_t | x_t), for a softmax policy with logits [S, A]."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from taylorpg.errors import SettingError, suggest
from taylorpg.exact.chain import Chain, plain
from taylorpg.exact.mdp import MDP, finite_array
from taylorpg.expansion import Expansion

UPDATES = ("discounted", "far-sighted", "partial", "common", "taylor-weights", "taylor-advantages", "full")


class Recipe(NamedTuple):
    weights: Expansion | None
    """The curve that weights step t, or None for weight 1 up to a horizon."""
    q: Expansion
    staggered: bool = False
    """Whether term k of Q takes the weights of order K − k."""


def recipe(update: str, expansion: Expansion) -> Recipe:
    if update not in UPDATES:
        raise SettingError(f"Unknown update {update!r}. {suggest(str(update), UPDATES)}")
    short, long = plain(expansion.gamma), plain(expansion.gamma_prime)
    return {
        "discounted": Recipe(short, short),
        "far-sighted": Recipe(long, long),
        "partial": Recipe(long, short),
        "common": Recipe(None, short),
        "taylor-weights": Recipe(expansion, short),
        "taylor-advantages": Recipe(None, expansion),
        "full": Recipe(expansion, expansion, staggered=True),
    }[update]


def softmax(logits: ArrayLike) -> Float[np.ndarray, "states actions"]:
    """The policy of `logits`."""
    values = np.asarray(logits, dtype=np.float64)
    unnormalised = np.exp(values - values.max(axis=-1, keepdims=True))
    return unnormalised / unnormalised.sum(axis=-1, keepdims=True)


def softmax_policy(mdp: MDP, logits: ArrayLike) -> Float[np.ndarray, "states actions"]:
    return softmax(finite_array("logits", logits, mdp.rewards.shape))


def gradient(
    mdp: MDP, logits: ArrayLike, expansion: Expansion, update: str = "full", horizon: int | None = None
) -> Float[np.ndarray, "states actions"]:
    """One of `UPDATES` from `mdp.start`. `common` and `taylor-advantages` sum over `horizon` steps."""
    weights, q, staggered = recipe(update, expansion)
    chain = Chain(mdp, softmax_policy(mdp, logits))
    if weights is None:
        visits = chain.sum_over(horizon, mdp.start, transposed=True)
    else:
        by_order = chain.occupancy_terms(weights).cumsum(axis=0)
        visits = by_order[::-1] if staggered else by_order[-1]
    return _expected_score(chain, (visits[..., None] * chain.q_terms(q)).sum(axis=0))


def remainder(
    mdp: MDP, logits: ArrayLike, expansion: Expansion, horizon: int | None = None
) -> Float[np.ndarray, "states actions"]:
    """What the `partial` update lacks of ∇V_γ' or, given a `horizon`, what `common` does.

    The first is the gradient through the dual weights with V_γ held fixed. The second adds the
    difference between weighting steps by γ'ᵗ and by 1 up to the horizon.
    """
    chain = Chain(mdp, softmax_policy(mdp, logits))
    short = chain.solve(expansion.gamma, chain.rewards)
    visits = chain.solve(expansion.gamma_prime, mdp.start, transposed=True)
    weighted_q = visits[:, None] * expansion.gap * (mdp.transitions @ chain.solve(expansion.gamma_prime, short))
    if horizon is not None:
        missed_visits = visits - chain.sum_over(horizon, mdp.start, transposed=True)
        weighted_q += missed_visits[:, None] * chain.q_terms(plain(expansion.gamma))[0]
    return _expected_score(chain, weighted_q)


def _expected_score(
    chain: Chain, weighted_q: Float[np.ndarray, "states actions"]
) -> Float[np.ndarray, "states actions"]:
    return chain.policy * (weighted_q - (chain.policy * weighted_q).sum(axis=1, keepdims=True))
