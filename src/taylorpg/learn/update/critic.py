"""The critic: its advantages and targets, and its regression on those."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from taylorpg.arrays import Array
from taylorpg.estimators import Heads, Window, weighted_advantages
from taylorpg.learn.network import Network
from taylorpg.learn.state import Trainable
from taylorpg.learn.update.descent import compiled, descend


class Transitions(NamedTuple):
    """A rollout [T, N, ...] in the networks' units."""

    features: Array
    next_features: Array
    rewards: Array
    terminated: Array
    truncated: Array
    weights: Array


class Appraisal(NamedTuple):
    advantages: Array
    """[T·N], normalised and then weighted."""
    targets: Array
    """[T·N, heads]"""
    value_loss: Array
    explained_variance: Array
    """[heads]; NaN where the targets do not vary."""
    long_trace_gains: Array | None
    """[T, N]: what the whole of the long trace would add to the weighted advantages."""


@dataclass(frozen=True)
class Critic:
    network: Network
    estimator: Heads | Window
    max_grad_norm: float
    long_lam: float | None

    @compiled
    def appraise(self, parameters: Array, transitions: Transitions, long_trace_share: Array) -> Appraisal:
        named = self.network.unpack(parameters)
        values = self.network.outputs(named, transitions.features)
        steps = {
            "rewards": transitions.rewards,
            "terminated": transitions.terminated,
            "truncated": transitions.truncated,
            "values": values,
            "next_values": self.network.outputs(named, transitions.next_features),
        }
        estimate, gains = self.estimator(**steps), None
        if self.long_lam is not None:
            extra = jax.tree.map(jnp.subtract, replace(self.estimator, lam=self.long_lam)(**steps), estimate)
            estimate = jax.tree.map(lambda short, more: short + long_trace_share * more, estimate, extra)
            gains = weighted_advantages(extra.terms, transitions.weights, normalise=False)
        terms, targets, values, weights = (
            array.reshape(-1, array.shape[-1])
            for array in (estimate.terms, estimate.targets, values, transitions.weights)
        )
        errors, spread = targets - values, targets.var(axis=0)
        explained = jnp.where(spread > 0, 1 - errors.var(axis=0) / spread, jnp.nan)
        return Appraisal(weighted_advantages(terms, weights), targets, jnp.mean(errors**2), explained, gains)

    @compiled
    def fit(self, critic: Trainable, features: Array, targets: Array, minibatches: Array, rate: Array) -> Trainable:
        def loss(parameters: Array, rows: tuple[Array, Array]) -> Array:
            return jnp.mean((self.network.outputs(self.network.unpack(parameters), rows[0]) - rows[1]) ** 2)

        return descend(loss, critic, (features, targets), minibatches, rate, self.max_grad_norm)
