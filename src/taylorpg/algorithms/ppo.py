"""Proximal policy optimisation."""

import functools
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from taylorpg.algorithms.actor import ActorUpdate, Samples, probability_ratio
from taylorpg.algorithms.descent import Minibatches, StepSize, Trainable, descend
from taylorpg.arrays import Scalar
from taylorpg.compiling import compiled_method
from taylorpg.discounting.saturation import MEAN_MARGIN, SATURATION_COST, logit_bound
from taylorpg.networks.distributions import Actions, Distribution, PerSample
from taylorpg.networks.modules import Network


@dataclass(frozen=True)
class PPO(ActorUpdate):
    clip: float
    max_grad_norm: float
    heeds_bounds: bool = False
    """Whether an action counts as the task gets it, clipped, and a saturated policy pays."""

    @property
    def _bounds(self) -> Float[np.ndarray, "2 entries"] | None:
        architecture = self.architecture
        return architecture.interface.actions.flat_bounds if self.heeds_bounds and architecture.box_size else None

    def log_prob(self, policy: Distribution, actions: Actions) -> PerSample:
        return policy.log_prob(actions, self._bounds)

    def loss(
        self, actor: Network, rows: tuple[Samples, Float[Array, "*batch"]], progress: Scalar = 0.0
    ) -> Float[Array, ""]:
        """The clipped surrogate, for samples and their log-probabilities before the update."""
        samples, old_log_probs = rows
        policy = self.distribution(actor, samples)
        ratio = probability_ratio(self.log_prob(policy, samples.actions), old_log_probs)
        # The lesser of the plain and the clipped gain, in a form whose gradient is one choice.
        most = samples.advantages + self.clip * jnp.abs(samples.advantages)
        gains = jnp.where(ratio * samples.advantages > most, most, ratio * samples.advantages)
        if self.heeds_bounds:
            margins = np.array([[-MEAN_MARGIN], [MEAN_MARGIN]], np.float32)
            bounds = None if self._bounds is None else self._bounds + margins
            gains -= SATURATION_COST * policy.saturation(bounds, logit_bound(progress))
        return -self.objective(gains, policy)

    @compiled_method
    def update(
        self,
        actor: Trainable,
        samples: Samples,
        minibatches: Minibatches,
        step_size: StepSize,
        progress: Float[Array, ""],
    ) -> tuple[Trainable, dict[str, Array]]:
        old = self.distribution_of_all(actor.network, samples)
        old_log_probs = self.log_prob(old, samples.actions)
        samples = samples.reweighted(old_log_probs)
        actor = descend(
            functools.partial(self.loss, progress=progress),
            actor,
            (samples, old_log_probs),
            samples.inputs.rows_at_once,
            minibatches,
            step_size,
            self.max_grad_norm,
        )
        new = self.distribution_of_all(actor.network, samples)
        ratio = probability_ratio(self.log_prob(new, samples.actions), old_log_probs)
        return actor, {
            "policy_loss": -jnp.mean(ratio * samples.advantages),
            "kl": jnp.mean(old.kl(new)),
            "entropy": jnp.mean(new.entropy()),
            "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > self.clip),
        }
