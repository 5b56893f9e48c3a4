"""What PPO and TRPO share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from taylorpg.arrays import Array
from taylorpg.learn.policy import Architecture


class Samples(NamedTuple):
    """One row per step."""

    features: Array
    actions: Array
    advantages: Array


@dataclass(frozen=True)
class ActorUpdate:
    """Subclasses add `improve(actor, samples, minibatches, rate)`, giving the new actor and its metrics."""

    architecture: Architecture
    entropy_bonus: float

    def distribution(self, parameters: Array, samples: Samples) -> Any:
        return self.architecture.distribution(self.architecture.actor.unpack(parameters), samples.features)

    def objective(self, gains: Array, policy: Any) -> Array:
        bonus = self.entropy_bonus * jnp.mean(policy.entropy()) if self.entropy_bonus else 0.0
        return jnp.mean(gains) + bonus
