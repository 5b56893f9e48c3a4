"""The critic: its advantages and targets, and its regression on those."""

from dataclasses import dataclass
from typing import NamedTuple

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


@dataclass(frozen=True)
class Critic:
    network: Network
    estimator: Heads | Window
    max_grad_norm: float

    @compiled
    def appraise(self, parameters: Array, transitions: Transitions) -> Appraisal:
        named = self.network.unpack(parameters)
        values = self.network.outputs(named, transitions.features)
        estimate = self.estimator(
            rewards=transitions.rewards,
            terminated=transitions.terminated,
            truncated=transitions.truncated,
            values=values,
            next_values=self.network.outputs(named, transitions.next_features),
        )
        terms, targets, values, weights = (
            array.reshape(-1, array.shape[-1])
            for array in (estimate.terms, estimate.targets, values, transitions.weights)
        )
        errors, spread = targets - values, targets.var(axis=0)
        explained = jnp.where(spread > 0, 1 - errors.var(axis=0) / spread, jnp.nan)
        return Appraisal(weighted_advantages(terms, weights), targets, jnp.mean(errors**2), explained)

    @compiled
    def fit(self, critic: Trainable, features: Array, targets: Array, minibatches: Array, rate: Array) -> Trainable:
        def loss(parameters: Array, rows: tuple[Array, Array]) -> Array:
            return jnp.mean((self.network.outputs(self.network.unpack(parameters), rows[0]) - rows[1]) ** 2)

        return descend(loss, critic, (features, targets), minibatches, rate, self.max_grad_norm)
