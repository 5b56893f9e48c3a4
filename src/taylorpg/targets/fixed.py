"""The discount that the user chose: an expansion, its estimator, a weighting, and a fixed or automatic λ."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from taylorpg.compiling import compiled
from taylorpg.estimators import Estimate, weighted_advantages
from taylorpg.estimators.heads import heads_estimate, order_shares
from taylorpg.estimators.running import running_returns
from taylorpg.estimators.steps import checked_steps
from taylorpg.estimators.window import window_estimate, window_shares
from taylorpg.expansion import Expansion
from taylorpg.horizons.gradients import linear_gradients
from taylorpg.horizons.trace import TraceEvidence
from taylorpg.networks.statistics import RunningStatistics
from taylorpg.settings import AUTO, DiscountSettings, HorizonConstants
from taylorpg.targets.rule import Experience, Targets, critic_metrics

# In units of the return's standard deviation. Single precision cannot sum the squares of much more.
_LARGEST_REWARD = 1e9


class FixedState(NamedTuple):
    rewards: RunningStatistics
    running_returns: Float[np.ndarray, " envs"]
    returns: RunningStatistics
    """Of the running discounted returns, whose standard deviation scales the rewards."""
    weights: RunningStatistics
    trace: TraceEvidence


class FixedDiscount:
    SCALES: ClassVar[tuple[str, ...]] = ("returns",)

    def __init__(self, settings: DiscountSettings, constants: HorizonConstants) -> None:
        expansion, self._heads = settings.expansion, settings.heads
        self._expansion, self._weighting = expansion, settings.step_weighting()
        lams = [constants.short_lam, constants.long_lam] if settings.lam == AUTO else [settings.lam]
        self._lams = np.array(lams, np.float32)
        self._estimator = window_estimate if settings.uses_window else heads_estimate
        shares = (
            window_shares(expansion, settings.window, settings.eta) if settings.uses_window else order_shares(expansion)
        )
        self._shares = np.array(shares, np.float32)

    def initial_state(self, num_envs: int) -> FixedState:
        empty = RunningStatistics.empty()
        return FixedState(empty, np.zeros(num_envs), empty, empty, TraceEvidence.empty())

    def expansion(self, state: FixedState) -> Expansion:
        # At the paper's η the window is all but order 0, and no setting of it is a whole order.
        return replace(self._expansion, order=self._heads - 1)

    def plain_values(self, state: FixedState, experience: Experience) -> Float[np.ndarray, "2 time envs"]:
        return np.stack([experience.values, experience.next_values()])[..., 0] * state.returns.scale

    def estimate(self, state: FixedState, experience: Experience) -> tuple[FixedState, Targets]:
        new = experience.newest
        statistics, usual = _screened_rewards(state.rewards, experience.rewards[new])
        running = running_returns(usual, experience.steps[new], self._expansion.gamma, state.running_returns)
        weights = self._weighting(experience.steps)
        # Weights get mean 1 over the run, not the rollout, which may hold only late steps of every episode.
        state = FixedState(
            statistics,
            running[-1],
            state.returns.updated(running),
            state.weights.updated(weights[new][..., 0]),
            state.trace,
        )
        rewards = (experience.rewards / state.returns.scale).clip(-_LARGEST_REWARD, _LARGEST_REWARD).astype(np.float32)
        steps = {name: getattr(experience, name) for name in ("terminated", "truncated", "values")}
        share = np.float32(state.trace.share)
        advantages, targets, gains = _estimate(
            self._estimator,
            steps | {"rewards": rewards, "next_values": experience.next_values()},
            (weights / state.weights.mean).astype(np.float32),
            np.float32(self._expansion.gamma),
            self._shares,
            self._lams,
            share,
        )
        targets = targets.reshape(experience.values.shape)
        metrics = critic_metrics(experience.values[new], targets[new]) | {"horizon": self.expansion(state).horizon}
        if len(self._lams) > 1:
            gradients = linear_gradients(*experience.linearised(), gains[new][..., None])
            state, metrics["long_trace_share"] = state._replace(trace=state.trace.updated(gradients)), share
        return state, Targets(advantages.reshape(rewards.shape), targets, metrics)


def _screened_rewards(
    statistics: RunningStatistics, rewards: Float[np.ndarray, "time envs"]
) -> tuple[RunningStatistics, Float[np.ndarray, "time envs"]]:
    """The rewards that may set a scale. A rare one is the objective if it recurs at all, however few steps it fills."""
    # A reward that has always been the same still has a size.
    size = np.maximum(
        np.sqrt(statistics.variance), np.abs(statistics.mean if statistics.samples else np.median(rewards))
    )
    return statistics.screened(rewards, size, common=0)


def _mixed_estimate(
    estimator: Callable[..., Estimate],
    arrays: dict[str, Array],
    weights: Float[Array, "time envs #heads"],
    gamma: Float[Array, ""],
    shares: Float[Array, " shares"],
    lams: Float[Array, " traces"],
    long_share: Float[Array, ""],
) -> tuple[Float[Array, " samples"], Float[Array, "samples heads"], Float[Array, "time envs"]]:
    """Advantages and targets `long_share` of the way from the first λ to the last, and what the whole way adds."""
    steps = checked_steps(arrays["values"].shape[-1], **arrays)
    estimates = jax.vmap(lambda lam: estimator(steps, gamma, lam, shares))(lams)
    extra = jax.tree.map(lambda both: both[-1] - both[0], estimates)
    mixed = jax.tree.map(lambda both, more: both[0] + long_share * more, estimates, extra)
    terms, targets, flat_weights = (
        array.reshape(-1, array.shape[-1]) for array in (mixed.terms, mixed.targets, weights)
    )
    return weighted_advantages(terms, flat_weights), targets, weighted_advantages(extra.terms, weights, normalise=False)


_estimate = compiled(_mixed_estimate, static_argnums=(0,))
