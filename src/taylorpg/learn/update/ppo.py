"""Proximal policy optimisation."""

from dataclasses import dataclass

import jax.numpy as jnp

from taylorpg.arrays import Array
from taylorpg.learn.state import Trainable
from taylorpg.learn.update.actor import ActorUpdate, Samples
from taylorpg.learn.update.descent import compiled, descend


@dataclass(frozen=True)
class PPO(ActorUpdate):
    clip: float
    max_grad_norm: float

    def loss(self, parameters: Array, rows: tuple[Samples, Array]) -> Array:
        """The clipped surrogate, for samples and their log-probabilities when they were drawn."""
        samples, old_log_probs = rows
        policy = self.distribution(parameters, samples)
        ratio = jnp.exp(policy.log_prob(samples.actions) - old_log_probs)
        clipped = jnp.clip(ratio, 1 - self.clip, 1 + self.clip)
        return -self.objective(jnp.minimum(ratio * samples.advantages, clipped * samples.advantages), policy)

    @compiled
    def improve(
        self, actor: Trainable, samples: Samples, minibatches: Array, rate: Array
    ) -> tuple[Trainable, dict[str, Array]]:
        old = self.distribution(actor.parameters, samples)
        old_log_probs = old.log_prob(samples.actions)
        actor = descend(self.loss, actor, (samples, old_log_probs), minibatches, rate, self.max_grad_norm)
        new = self.distribution(actor.parameters, samples)
        ratio = jnp.exp(new.log_prob(samples.actions) - old_log_probs)
        return actor, {
            "policy_loss": -jnp.mean(ratio * samples.advantages),
            "kl": jnp.mean(old.kl(new)),
            "entropy": jnp.mean(new.entropy()),
            "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > self.clip),
        }
