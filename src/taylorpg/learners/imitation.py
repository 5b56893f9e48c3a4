"""A policy that copies given actions (behaviour cloning)."""

import math
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.arrays import Array
from taylorpg.compiling import compiled_method
from taylorpg.envs.observations import Rows
from taylorpg.learners.descent import SCHEDULES, Minibatches, StepSize, Trainable, descend
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.distributions import Squashed, box_and_choice
from taylorpg.networks.inputs import Inputs
from taylorpg.networks.modules import Network
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import COMMON_OBSERVATION, RunningStatistics
from taylorpg.seeding import Stream
from taylorpg.settings import Settings

_STAGES, _STEPS_PER_STAGE, _MINIBATCH, _FIRST_RATE = 20, 600, 128, 5e-3
# A stage on large pictures takes fewer steps, or copying would outlast training.
_PIXELS_PER_STAGE, _FEWEST_STEPS = 2**27, 20
# Small, so that exploring does not spoil the start.
_LOG_STD = math.log(0.05)
# Errors above this count by their size and not their square, or a rule's jumps would blur all round them.
_SMALL_ERROR = 0.05
# The part of the chance that the other choices keep.
_SMOOTHING = 0.02


def imitate(
    untrained: Policy,
    settings: Settings,
    observations: Rows,
    steps: Int[np.ndarray, " samples"],
    masks: Bool[np.ndarray, "samples choices"] | None,
    actions: Float[np.ndarray, "samples entries"],
) -> Policy:
    architecture, rng = untrained.architecture, Stream.IMITATION.generator(settings.run.seed)
    codec = architecture.interface.observations
    unseen = RunningStatistics.empty(codec.entries)
    statistics = unseen.screened(codec.samples(observations), unseen.variance, COMMON_OBSERVATION)[0]
    policy = replace(untrained, statistics=statistics, masked=masks is not None and settings.task.action_masks)
    rows = (policy.inputs(observations, steps), masks if policy.masked else None, actions)
    actor = Trainable.of(Network.of(untrained.weights, architecture.encoder))
    cloning = _Cloning(architecture, _LOG_STD if settings.network.log_std is None else settings.network.log_std)
    pixels = _MINIBATCH * sum(part.size for part in codec.images)
    shape = np.clip(_PIXELS_PER_STAGE // max(pixels, 1), _FEWEST_STEPS, _STEPS_PER_STAGE), _MINIBATCH
    for stage in range(_STAGES):
        minibatches = rng.integers(len(actions), size=shape, dtype=np.int32)
        actor = cloning.fit(
            actor, rows, minibatches, StepSize.uniform(_FIRST_RATE * SCHEDULES["cosine"](stage / _STAGES))
        )
    return replace(policy, parameters=actor.network.for_numpy())


@dataclass(frozen=True)
class _Cloning:
    architecture: Architecture
    log_std: float

    @compiled_method
    def fit(
        self, actor: Trainable, rows: tuple[Inputs, Any, Array], minibatches: Minibatches, rate: StepSize
    ) -> Trainable:
        return descend(self._loss, actor, rows, rows[0].rows_at_once, minibatches, rate, 10.0)

    def _loss(self, actor: Network, rows: tuple[Inputs, Any, Array]) -> Array:
        (inputs, masks, actions), size = rows, self.architecture.box_size
        policy = self.architecture.distribution(actor(inputs), actor.log_std, masks)
        box, choice = box_and_choice(policy)
        loss = jnp.zeros(())
        if box:
            wanted, (low, high) = actions[:, :size], self.architecture.interface.actions.flat_bounds
            errors = box.sample(None) - wanted
            if not isinstance(box, Squashed):
                # A mean beyond a bound is clipped to it, and so is right.
                errors *= ~(((wanted <= low) & (errors < 0)) | ((wanted >= high) & (errors > 0)))
            loss += jnp.sqrt(errors**2 + _SMALL_ERROR**2).mean() + ((box.log_std - self.log_std) ** 2).mean()
        if choice:
            others = jnp.where(choice.possible, jax.nn.log_softmax(choice.logits), 0).sum(-1) / choice.possible.sum(-1)
            loss -= (choice.log_prob(actions[:, size:]) + _SMOOTHING * others.sum(-1)).mean()
        return loss
