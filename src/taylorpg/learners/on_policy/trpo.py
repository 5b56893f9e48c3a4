"""Trust region policy optimisation (Schulman and others, 2015)."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax.flatten_util import ravel_pytree
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Bool, Float

from taylorpg.compiling import compiled_method
from taylorpg.learners.descent import Minibatches, StepSize, Trainable
from taylorpg.learners.on_policy.ppo import PPO
from taylorpg.learners.on_policy.samples import ActorUpdate, Samples, probability_ratio

CG_STEPS = 10
DAMPING = 0.1
BACKTRACKS = 10
SHRINK = 0.8
# The curvature is most of the cost, so when rollouts are reused it is measured on one sample in this many.
CURVATURE_STRIDE = 5

Vector = Float[Array, " parameters"]
Objective = Callable[[Vector], Float[Array, ""]]


def trust_region_step(
    gain: Objective, kl: Objective, start: Vector, max_kl: float, rough_kl: Objective | None = None
) -> tuple[Vector, Bool[Array, ""]]:
    """New parameters that raise `gain` and keep `kl` within `max_kl`, or `start`; and which of the two."""
    _, hessian_times = jax.linearize(jax.grad(rough_kl or kl), start)

    def curvature_times(vector: Vector) -> Vector:
        return hessian_times(vector) + DAMPING * vector

    first_gain, gradient = jax.value_and_grad(gain)(start)
    direction, _ = cg(curvature_times, gradient, maxiter=CG_STEPS)
    curvature = direction @ curvature_times(direction)
    full_step = direction * jnp.sqrt(2 * max_kl / curvature)

    def candidate(tries: Array) -> Vector:
        return start + SHRINK**tries * full_step

    def should_shrink(tries: Array) -> Array:
        # Phrased so that NaN, as from a curvature that is not positive, is never good.
        good = (gain(candidate(tries)) > first_gain) & (kl(candidate(tries)) <= max_kl)
        return (tries < BACKTRACKS) & ~good

    tries = jax.lax.while_loop(should_shrink, lambda tries: tries + 1, jnp.zeros(()))
    accepted = (tries < BACKTRACKS) & (curvature > 0)
    return jnp.where(accepted, candidate(tries), start), accepted


@dataclass(frozen=True)
class TrustRegionUpdate(ActorUpdate):
    max_kl: float

    @compiled_method
    def update(
        self,
        actor: Trainable,
        samples: Samples,
        minibatches: Minibatches,
        step_size: StepSize,
        progress: Float[Array, ""],
    ) -> tuple[Trainable, dict[str, Array]]:
        """One step on all samples: the other arguments concern only PPO."""
        start, unravel = ravel_pytree(actor.network)
        old = self.distribution_of_all(actor.network, samples)
        old_log_probs = old.log_prob(samples.actions)
        stride = 1 if samples.log_probs is None else CURVATURE_STRIDE
        samples = samples.reweighted(old_log_probs, self.constants.largest_weight)
        some = jax.tree.map(lambda column: column[::stride], samples)
        old_of_some = self.distribution_of_all(actor.network, some) if stride > 1 else old

        def gain(parameters: Vector) -> Float[Array, ""]:
            policy = self.distribution_of_all(unravel(parameters), samples)
            ratio = probability_ratio(policy.log_prob(samples.actions), old_log_probs)
            return self.objective(ratio * samples.advantages, policy)

        def kl(parameters: Vector) -> Float[Array, ""]:
            return jnp.mean(old.kl(self.distribution_of_all(unravel(parameters), samples)))

        def rough_kl(parameters: Vector) -> Float[Array, ""]:
            return jnp.mean(old_of_some.kl(self.distribution_of_all(unravel(parameters), some)))

        parameters, accepted = trust_region_step(gain, kl, start, self.max_kl, rough_kl)
        return actor._replace(network=unravel(parameters)), {
            "policy_loss": -gain(parameters),
            "kl": kl(parameters),
            "entropy": jnp.mean(self.distribution_of_all(unravel(parameters), samples).entropy()),
            "step_rejected": ~accepted,
        }


class TRPO(PPO):
    """It differs from PPO only in the actor's step."""

    def _actor_update(self) -> TrustRegionUpdate:
        optimiser = self.settings.optimiser
        return TrustRegionUpdate(self.architecture, self.constants, optimiser.entropy_bonus, optimiser.max_kl)

    def _next_rate_scale(self, scale: float, kl: float) -> float:
        return scale
