"""Trust region policy optimisation."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.scipy.sparse.linalg import cg

from taylorpg.arrays import Array
from taylorpg.learn.state import Trainable
from taylorpg.learn.update.actor import ActorUpdate, Samples
from taylorpg.learn.update.descent import compiled

CG_STEPS = 10
DAMPING = 0.1
BACKTRACKS = 10
SHRINK = 0.8

Scalar = Callable[[Array], Array]


def trust_region_step(gain: Scalar, kl: Scalar, start: Array, max_kl: float) -> tuple[Array, Array]:
    """New parameters that raise `gain` and keep `kl` within `max_kl`, or `start`; and which of the two."""
    _, hessian_times = jax.linearize(jax.grad(kl), start)

    def curvature_times(vector: Array) -> Array:
        return hessian_times(vector) + DAMPING * vector

    first_gain, gradient = jax.value_and_grad(gain)(start)
    direction, _ = cg(curvature_times, gradient, maxiter=CG_STEPS)
    curvature = direction @ curvature_times(direction)
    full_step = direction * jnp.sqrt(2 * max_kl / curvature)

    def candidate(tries: Array) -> Array:
        return start + SHRINK**tries * full_step

    def should_shrink(tries: Array) -> Array:
        # Phrased so that NaN, as from a curvature that is not positive, is never good.
        good = (gain(candidate(tries)) > first_gain) & (kl(candidate(tries)) <= max_kl)
        return (tries < BACKTRACKS) & ~good

    tries = jax.lax.while_loop(should_shrink, lambda tries: tries + 1, 0.0)
    accepted = (tries < BACKTRACKS) & (curvature > 0)
    return jnp.where(accepted, candidate(tries), start), accepted


@dataclass(frozen=True)
class TRPO(ActorUpdate):
    max_kl: float

    @compiled
    def improve(
        self, actor: Trainable, samples: Samples, minibatches: Array, rate: Array
    ) -> tuple[Trainable, dict[str, Array]]:
        """One step on all samples: `minibatches` and `rate` concern only the critic."""
        old = self.distribution(actor.parameters, samples)
        old_log_probs = old.log_prob(samples.actions)

        def gain(parameters: Array) -> Array:
            policy = self.distribution(parameters, samples)
            return self.objective(
                jnp.exp(policy.log_prob(samples.actions) - old_log_probs) * samples.advantages, policy
            )

        def kl(parameters: Array) -> Array:
            return jnp.mean(old.kl(self.distribution(parameters, samples)))

        parameters, accepted = trust_region_step(gain, kl, actor.parameters, self.max_kl)
        return actor._replace(parameters=parameters), {
            "policy_loss": -gain(parameters),
            "kl": kl(parameters),
            "entropy": jnp.mean(self.distribution(parameters, samples).entropy()),
            "step_rejected": ~accepted,
        }
