"""Proximal policy optimisation."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Float

from taylorpg.algorithms.actor import ActorUpdate, Samples
from taylorpg.algorithms.descent import Minibatches, Trainable, descend
from taylorpg.compiling import compiled_method
from taylorpg.networks.modules import Network


@dataclass(frozen=True)
class PPO(ActorUpdate):
    clip: float
    max_grad_norm: float

    def loss(self, actor: Network, rows: tuple[Samples, Float[Array, "*batch"]]) -> Float[Array, ""]:
        """The clipped surrogate, for samples and their log-probabilities when they were drawn."""
        samples, old_log_probs = rows
        policy = self.distribution(actor, samples)
        ratio = jnp.exp(policy.log_prob(samples.actions) - old_log_probs)
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)
        return -self.objective(jnp.minimum(ratio * samples.advantages, clipped * samples.advantages), policy)

    @compiled_method
    def update(
        self, actor: Trainable, samples: Samples, minibatches: Minibatches, learning_rate: Float[Array, ""]
    ) -> tuple[Trainable, dict[str, Array]]:
        old = self.distribution_of_all(actor.network, samples)
        old_log_probs = old.log_prob(samples.actions)
        actor = descend(self.loss, actor, (samples, old_log_probs), minibatches, learning_rate, self.max_grad_norm)
        new = self.distribution_of_all(actor.network, samples)
        ratio = jnp.exp(new.log_prob(samples.actions) - old_log_probs)
        return actor, {
            "policy_loss": -jnp.mean(ratio * samples.advantages),
            "kl": jnp.mean(old.kl(new)),
            "entropy": jnp.mean(new.entropy()),
            "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > self.clip),
        }
