"""Sampled counterparts: trajectories, and the returns and gradients along them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from taylorpg.errors import SettingError
from taylorpg.exact.chain import checked_horizon
from taylorpg.exact.gradients import recipe, softmax_policy
from taylorpg.exact.mdp import MAX_ENTRIES, MDP, distribution
from taylorpg.expansion import Expansion


class Trajectories(NamedTuple):
    """[T, N] arrays. Once an episode has ended `alive` is False, and states, actions and rewards are 0."""

    states: Int[np.ndarray, "time episodes"]
    actions: Int[np.ndarray, "time episodes"]
    rewards: Float[np.ndarray, "time episodes"]
    alive: Bool[np.ndarray, "time episodes"]

    def along(self, per_state: np.ndarray) -> Float[np.ndarray, "time episodes *shape"]:
        """`per_state` [S, ...] at each step, and 0 after an episode's end."""
        values = np.asarray(per_state, dtype=np.float64)[self.states]
        values[~self.alive] = 0
        return values


def trajectories(
    mdp: MDP, policy: ArrayLike, count: int, length: int, seed: int | np.random.Generator = 0, reward_noise: float = 0.0
) -> Trajectories:
    """`count` episodes from `mdp.start`, cut at `length` steps. Rewards are scaled by 1 + N(0, reward_noise²)."""
    _check_size("count × length", count, length)
    rng = np.random.default_rng(seed)
    choose = distribution("policy", policy, mdp.rewards.shape).cumsum(axis=-1)[:, :-1]
    move = mdp.transitions.cumsum(axis=-1)
    states, actions = np.zeros((2, length, count), np.int64)
    alive = np.zeros((length, count), bool)
    running, state = np.arange(count), rng.choice(mdp.states, count, p=mdp.start)
    for t in range(length):
        action = _draw(choose, (state,), rng)
        states[t, running], actions[t, running], alive[t, running] = state, action, True
        state = _draw(move, (state, action), rng)
        running, state = running[state < mdp.states], state[state < mdp.states]
    rewards = alive * mdp.rewards[states, actions] * rng.normal(1, reward_noise, alive.shape)
    return Trajectories(states, actions, rewards, alive)


def _draw(cumulative: np.ndarray, rows: tuple[np.ndarray, ...], rng: np.random.Generator) -> np.ndarray:
    """An index for each row, by bisection; one past the last if the draw exceeds the row's total."""
    chance, size = rng.random(len(rows[0])), cumulative.shape[-1]
    index = np.zeros(len(chance), np.int64)
    for bit in reversed(range(size.bit_length())):
        further = np.minimum(index + (1 << bit), size)
        index = np.where(cumulative[(*rows, further - 1)] <= chance, further, index)
    return index


def sampled_returns(sample: Trajectories, expansion: Expansion) -> Float[np.ndarray, "time episodes"]:
    """Σ_s w_K(s) r_{t+s} for every step: an estimate of Q_K, short of any rewards past the cut."""
    return _weighted_returns(sample.rewards, expansion, np.ones((len(sample.rewards), 1)))


def sampled_gradients(
    mdp: MDP,
    logits: ArrayLike,
    sample: Trajectories,
    expansion: Expansion,
    update: str = "full",
    horizon: int | None = None,
) -> Float[np.ndarray, "episodes states actions"]:
    """Each trajectory's estimate of `exact.gradient` from its own returns, with no baseline."""
    weights, q, staggered = recipe(update, expansion)
    (length, count), policy = sample.rewards.shape, softmax_policy(mdp, logits)
    _check_size("trajectories × states × actions", count, policy.size)
    t = np.arange(length)
    if weights is None:
        curves = [t < checked_horizon(horizon)]
    else:
        orders = range(weights.order, -1, -1) if staggered else [weights.order]
        curves = [replace(weights, order=order).weights(t) for order in orders]
    gains = _weighted_returns(sample.rewards, q, np.stack(curves, axis=-1))
    taken = np.zeros((count, *policy.shape))
    np.add.at(taken, (np.arange(count), sample.states, sample.actions), gains)
    return taken - policy * taken.sum(axis=-1, keepdims=True)


def _weighted_returns(
    rewards: np.ndarray, expansion: Expansion, weights: np.ndarray
) -> Float[np.ndarray, "time episodes"]:
    """Σ_k weights[t, k] G_k(t), where G_k(t) = Σ_s C(s, k) Dᵏ γ^{s−k} r_{t+s}."""
    by_order, result = np.zeros((expansion.order + 1, rewards.shape[1])), np.empty(rewards.shape)
    for t in reversed(range(len(rewards))):
        by_order = expansion.gamma * by_order + np.vstack([rewards[t], expansion.gap * by_order[:-1]])
        result[t] = (weights[t, :, None] * by_order).sum(axis=0)
    return result


def _check_size(name: str, first: int, second: int) -> None:
    if min(first, second) < 1 or first * second > MAX_ENTRIES // 4:
        raise SettingError(f"{name} must be from 1 to {MAX_ENTRIES // 4:,}. Sample in several smaller calls.")
