"""Taylor advantages from one critic head per order."""

from jaxtyping import Bool, Float

from taylorpg.arrays import Array, Scalar
from taylorpg.estimators.steps import Estimate, Steps, check_fraction, checked_steps
from taylorpg.expansion import Expansion


def advantages(
    expansion: Expansion,
    lam: float = 0.95,
    *,
    rewards: Float[Array, " time *envs"],
    terminated: Bool[Array, " time *envs"],
    truncated: Bool[Array, " time *envs"],
    values: Float[Array, "time *envs heads"],
    next_values: Float[Array, "time *envs heads"],
) -> Estimate:
    """Estimate Q_K − V_K, where V_K = Σ_k ρᵏ U_k, in O(T·K). Order 0 is GAE(γ, λ).

    With U' the heads at the next observation, or 0 if the step terminated:

        δ_0(t) = r_t            + γ U'_0 − U_0(x_t)
        δ_k(t) = (1−γ) U'_{k−1} + γ U'_k − U_k(x_t)
        A_k(t) = δ_k(t) + λ · continues_t · (γ A_k(t+1) + (1−γ) A_{k−1}(t+1))
        advantage(t) = Σ_k ρᵏ A_k(t)        target_k(t) = A_k(t) + U_k(x_t)

    Takes NumPy, JAX or PyTorch arrays and returns the same kind.

    Args:
        expansion: γ, γ' and the order K.
        lam: λ, from 0 (trust the critic) to 1 (trust the rewards).
        rewards: the reward of step t.
        terminated: whether step t ended the episode for good.
        truncated: whether the episode was cut off after step t.
        values: the K + 1 heads at the observation before step t.
        next_values: the K + 1 heads at the observation after step t, before any reset.
    """
    steps = checked_steps(
        expansion.order + 1,
        rewards=rewards,
        terminated=terminated,
        truncated=truncated,
        values=values,
        next_values=next_values,
    )
    return heads_estimate(steps, expansion.gamma, lam, order_shares(expansion))


def order_shares(expansion: Expansion) -> list[float]:
    """ρᵏ for each head."""
    return [expansion.rho**k for k in range(expansion.order + 1)]


def heads_estimate(steps: Steps, gamma: Scalar, lam: Scalar, shares: Float[Array, " heads"]) -> Estimate:
    """`advantages` from numbers that may be traced, so that one compiled call serves every discount."""
    by_head = head_advantages(steps, gamma, lam)
    return steps.estimate(steps.library.constant(shares, by_head.dtype) * by_head, by_head + steps.values)


def head_advantages(steps: Steps, gamma: Scalar, lam: Scalar) -> Float[Array, "time *envs heads"]:
    """A_k(t) of every head."""
    check_fraction("lam", lam)
    xp = steps.library.xp

    def one_step_back(reward: Array, later: Array) -> Array:
        # Head 0 is paid the reward, and head k is paid (1 − γ) times head k − 1.
        return xp.concatenate([reward, (1 - gamma) * later[..., :-1]], axis=-1) + gamma * later

    def accumulate(later: Array, error: Array, continues: Array) -> Array:
        trace = one_step_back(xp.zeros_like(later[..., :1]), later)
        return error + xp.where(continues, lam * trace, 0)

    errors = one_step_back(steps.rewards[..., None], steps.next_values) - steps.values
    return steps.library.scan_backward(accumulate, xp.zeros_like(errors[0]), (errors, steps.continues))
