"""What the actor learns from, and how likely it finds that."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import Array
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.distributions import Actions, Distribution, PerSample
from taylorpg.networks.inputs import Inputs
from taylorpg.networks.modules import Network
from taylorpg.settings import LearnerConstants

# A reused action may lie so far in the tail that a small step overflows its ratio, which its weight of 0 makes NaN.
_LARGEST_LOG_RATIO = 20.0


def probability_ratio(log_probs: PerSample, old_log_probs: PerSample) -> PerSample:
    return jnp.exp(jnp.minimum(log_probs - old_log_probs, _LARGEST_LOG_RATIO))


class Samples(NamedTuple):
    """The batch is of steps, or of sequences of steps."""

    inputs: Inputs
    actions: Float[Array, "*batch entries"]
    advantages: Float[Array, "*batch"]
    masks: Bool[Array, "*batch choices"] | None = None
    log_probs: Float[Array, "*batch"] | None = None
    """Of the actions when they were drawn, if earlier policies drew some."""

    def reweighted(self, log_probs: Float[Array, "*batch"], largest_weight: float) -> "Samples":
        """By truncated importance sampling, for the policy that gives the actions these."""
        if self.log_probs is None:
            return self
        weights = jnp.minimum(probability_ratio(log_probs, self.log_probs), largest_weight)
        return self._replace(advantages=weights * self.advantages, log_probs=None)


@dataclass(frozen=True)
class ActorUpdate:
    """Subclasses add `update(actor, samples, minibatches, step_size, progress)`: the new actor and its metrics."""

    architecture: Architecture
    constants: LearnerConstants
    entropy_bonus: float

    @property
    def bounds(self) -> Float[np.ndarray, "2 entries"] | None:
        """If given, all actions beyond one count as a single outcome."""
        return None

    def distribution(self, actor: Network, samples: Samples) -> Any:
        return self.architecture.distribution(actor(samples.inputs), actor.log_std, samples.masks)

    def distribution_of_all(self, actor: Network, samples: Samples) -> Any:
        """For a whole rollout, whose images would not fit in memory as floats."""
        if not samples.inputs.images:
            return self.distribution(actor, samples)
        one = jax.checkpoint(lambda inputs: actor(jax.tree.map(lambda array: array[None], inputs))[0])
        outputs = jax.lax.map(one, samples.inputs, batch_size=samples.inputs.rows_at_once)
        return self.architecture.distribution(outputs, actor.log_std, samples.masks)

    def log_prob(self, policy: Distribution, actions: Actions) -> PerSample:
        return policy.log_prob(actions, self.bounds)

    def objective(self, gains: Float[Array, "*batch"], policy: Any) -> Float[Array, ""]:
        bonus = self.entropy_bonus * jnp.mean(policy.entropy()) if self.entropy_bonus else 0.0
        return jnp.mean(gains) + bonus
