"""What PPO and TRPO share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Bool, Float

from taylorpg.arrays import Array
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.modules import Network


class Samples(NamedTuple):
    features: Float[Array, "samples inputs"]
    actions: Float[Array, "samples entries"]
    advantages: Float[Array, " samples"]
    masks: Bool[Array, "samples outputs"] | None = None


@dataclass(frozen=True)
class ActorUpdate:
    """Subclasses add `update(actor, samples, minibatches, learning_rate)`, giving the new actor and its metrics."""

    architecture: Architecture
    entropy_bonus: float

    def distribution(self, actor: Network, samples: Samples) -> Any:
        return self.architecture.distribution(actor(samples.features), actor.log_std, samples.masks)

    def objective(self, gains: Float[Array, " samples"], policy: Any) -> Float[Array, ""]:
        bonus = self.entropy_bonus * jnp.mean(policy.entropy()) if self.entropy_bonus else 0.0
        return jnp.mean(gains) + bonus
