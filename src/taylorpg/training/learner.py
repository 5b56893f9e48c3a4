"""One update: a training state and a rollout give the next state."""

from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool

from taylorpg.algorithms import choose_algorithm
from taylorpg.algorithms.actor import Samples
from taylorpg.algorithms.critic import fit_critic
from taylorpg.algorithms.descent import Trainable, draw_minibatches
from taylorpg.collect.rollout import Rollout
from taylorpg.discounting import Lesson, choose_discount
from taylorpg.errors import RunError
from taylorpg.networks.architecture import Architecture
from taylorpg.seeding import Stream
from taylorpg.settings import Settings
from taylorpg.training.pace import next_pace, step_sizes
from taylorpg.training.sampling import Sampling
from taylorpg.training.state import TrainState
from taylorpg.training.view import View

_COMMON_OBSERVATION = 0.01
_NEW_SCALE = 30


class Learner:
    """Actor and critic share no parameters, so on a second thread the critic learns on into the next collection."""

    def __init__(self, architecture: Architecture, settings: Settings, second_thread: Executor | None = None) -> None:
        self._architecture, self._second_thread = architecture, second_thread
        self._run, self._optimiser, self._settings = settings.run, settings.optimiser, settings
        self._discount = choose_discount(settings.discount)
        self._algorithm = choose_algorithm(architecture, settings.optimiser)
        self._sampling = Sampling(
            self._run.rollout, self._run.envs, self._run.sequence if architecture.recurrent else None
        )

    @np.errstate(all="ignore")
    def update(self, state: TrainState, rollout: Rollout) -> tuple[TrainState, dict[str, float]]:
        state, codec = state.settled(), self._architecture.interface.observations
        seen, known_std = codec.samples(rollout.observations[:-1]), state.observations.std(codec.dtype)
        statistics, _ = state.observations.screened(seen, known_std, _COMMON_OBSERVATION)
        if not state.observations.samples:
            state = state._replace(observations=statistics)
        view = View(state, state.policy(self._architecture), rollout, self._settings)
        discount, lesson = self._discount.estimate(state.discount, view.experience)
        woken = (statistics.std(codec.dtype) > _NEW_SCALE * state.observations.std(codec.dtype))[: codec.vector_size]
        state, metrics = self._learn(state, view, lesson, woken)
        losses = {name: metrics[name] for name in ("policy_loss", "kl", "value_loss")}
        _require_finite(state.updates, actor=state.actor.network, returns=state.episodes.returns, **losses)
        state = state._replace(
            updates=state.updates + 1,
            critic_memory=view.critic.memories[-1],
            observations=statistics,
            masked=state.masked or rollout.masks is not None,
            discount=discount,
        )
        return state, {name: float(f"{float(value):.6g}") for name, value in metrics.items()}

    def _learn(
        self, state: TrainState, view: View, lesson: Lesson, woken: Bool[np.ndarray, " numbers"]
    ) -> tuple[TrainState, dict[str, Any]]:
        run, optimiser, sampling = self._run, self._optimiser, self._sampling
        progress = state.updates / run.updates
        actor_step, critic_step = step_sizes(optimiser, self._architecture, progress, state.pace)
        if lesson.head:
            state = state._replace(critic=state.critic._replace(network=state.critic.network.with_head(*lesson.head)))
        rng = Stream.MINIBATCHES.generator(run.seed, state.updates)
        minibatches = draw_minibatches(
            rng, sampling.count(run.batch), sampling.count(optimiser.minibatch), optimiser.epochs
        )
        targets, advantages = (array.astype(np.float32, copy=False) for array in (lesson.targets, lesson.advantages))
        inputs, targets = sampling.samples((view.inputs, targets))
        samples = Samples(inputs, *sampling.samples((view.rollout.actions, advantages, view.rollout.masks)))
        if self._architecture.recurrent:
            samples = samples._replace(inputs=inputs._replace(memory=sampling.first_of_each(view.actor.memories)))
            inputs = inputs._replace(memory=sampling.first_of_each(view.critic.memories))

        def next_critic() -> Trainable:
            critic = fit_critic(state.critic, inputs, targets, minibatches, critic_step, optimiser.max_grad_norm)
            _require_finite(state.updates, critic=critic.network)
            return _ignoring(critic, woken)

        critic = self._second_thread.submit(next_critic) if self._second_thread else next_critic()
        actor, metrics = self._algorithm.update(state.actor, samples, minibatches, actor_step, np.float32(progress))
        pace = next_pace(optimiser, state.pace, float(metrics["kl"]))
        later = state._replace(actor=_ignoring(actor, woken), critic=critic, pace=pace)
        return later, metrics | lesson.metrics | {"learning_rate": actor_step.rate}


def _ignoring(trainable: Trainable, woken: Bool[np.ndarray, " numbers"]) -> Trainable:
    """An entry that has just begun to vary meets weights that never learnt from it, so they start from 0."""
    return trainable._replace(network=trainable.network.ignoring(woken)) if woken.any() else trainable


def _require_finite(updates: int, **parts: Any) -> None:
    if broken := [name for name, part in parts.items() if not all(np.isfinite(x).all() for x in jax.tree.leaves(part))]:
        raise RunError(
            f"The loss is not finite in update {updates + 1} ({', '.join(broken)}). "
            "Train anew with a lower learning_rate, or look for huge values from the task."
        )
