"""One update: a training state and a rollout give the next state."""

from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np

from taylorpg.algorithms import choose_algorithm
from taylorpg.algorithms.actor import Samples
from taylorpg.algorithms.critic import fit_critic
from taylorpg.algorithms.descent import draw_minibatches
from taylorpg.collect.rollout import Rollout
from taylorpg.discounting import Lesson, choose_discount
from taylorpg.errors import RunError
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.statistics import RunningStatistics
from taylorpg.seeding import Stream
from taylorpg.settings import Settings
from taylorpg.training.pace import next_pace, step_sizes
from taylorpg.training.reuse import is_due
from taylorpg.training.sampling import Sampling
from taylorpg.training.state import TrainState
from taylorpg.training.view import View

_COMMON_OBSERVATION = 0.01
_NEW_SCALE = 30


class Learner:
    """Actor and critic share no parameters, so given a second thread they learn side by side."""

    def __init__(self, architecture: Architecture, settings: Settings, second_thread: Executor | None = None) -> None:
        self._architecture, self._second_thread = architecture, second_thread
        self._run, self._optimiser, self._settings = settings.run, settings.optimiser, settings
        self._discount = choose_discount(settings.discount)
        self._algorithm = choose_algorithm(architecture, settings.optimiser)

    @np.errstate(all="ignore")
    def update(self, state: TrainState, rollout: Rollout) -> tuple[TrainState, dict[str, float]]:
        codec = self._architecture.interface.observations
        seen, known_std = codec.samples(rollout.observations[:-1]), state.observations.std(codec.dtype)
        statistics, _ = state.observations.screened(seen, known_std, _COMMON_OBSERVATION)
        if not state.observations.samples:
            state = state._replace(observations=statistics)
        earlier = state.earlier if is_due(state.updates, len(state.earlier)) else ()
        view = View(state, state.policy(self._architecture), rollout, self._settings, earlier)
        experience = view.experience
        discount, lesson = self._discount.estimate(state.discount, experience)
        state, metrics = self._learn(state._replace(discount=discount), view, lesson)
        _require_finite(state, metrics)
        # Over longer episodes the values lag, and an actor that hurries commits itself before they arrive.
        may_hurry = experience.reuses_whole_episodes
        state = self._with_statistics(state, statistics)._replace(
            updates=state.updates + 1,
            pace=next_pace(self._optimiser, self._architecture.box_size, state.pace, float(metrics["kl"]), may_hurry),
            critic_memory=view.critic.memories[-1, :: view.rollouts],
            earlier=state.earlier and (view.kept, *state.earlier[:-1]),
            masked=state.masked or rollout.masks is not None,
        )
        return state, {name: float(f"{float(value):.6g}") for name, value in metrics.items()}

    def _learn(self, state: TrainState, view: View, lesson: Lesson) -> tuple[TrainState, dict[str, Any]]:
        run, optimiser = self._run, self._optimiser
        sequence = run.sequence if self._architecture.recurrent else None
        sampling = Sampling(run.rollout, run.envs * view.rollouts, sequence)
        progress = state.updates / run.updates
        actor_step, critic_step = step_sizes(
            optimiser, self._architecture.widths[0], state.updates, progress, state.pace
        )
        if lesson.head:
            state = state._replace(critic=state.critic._replace(network=state.critic.network.with_head(*lesson.head)))
        rng = Stream.MINIBATCHES.generator(run.seed, state.updates)
        minibatches = draw_minibatches(
            rng, sampling.count(run.batch), sampling.count(optimiser.minibatch), optimiser.epochs, view.rollouts
        )
        targets, advantages = (array.astype(np.float32, copy=False) for array in (lesson.targets, lesson.advantages))
        inputs, targets = sampling.samples((view.inputs, targets))
        samples = Samples(
            inputs, *sampling.samples((view.rollout.actions, advantages, view.rollout.masks, view.log_probs))
        )
        if self._architecture.recurrent:
            samples = samples._replace(inputs=inputs._replace(memory=sampling.first_of_each(view.actor.memories)))
            inputs = inputs._replace(memory=sampling.first_of_each(view.critic.memories))
        fitting = (state.critic, inputs, targets, minibatches, critic_step, optimiser.max_grad_norm)
        critic = self._second_thread.submit(fit_critic, *fitting) if self._second_thread else None
        actor, metrics = self._algorithm.update(state.actor, samples, minibatches, actor_step, np.float32(progress))
        state = state._replace(actor=actor, critic=critic.result() if critic else fit_critic(*fitting))
        return state, metrics | lesson.metrics | {"learning_rate": actor_step.rate}

    def _with_statistics(self, state: TrainState, statistics: RunningStatistics) -> TrainState:
        """An entry that has just begun to vary meets weights that never learnt from it, so they start from 0."""
        codec = self._architecture.interface.observations
        woken = (statistics.std(codec.dtype) > _NEW_SCALE * state.observations.std(codec.dtype))[: codec.vector_size]
        if woken.any():
            actor, critic = (
                part._replace(network=part.network.ignoring(woken)) for part in (state.actor, state.critic)
            )
            state = state._replace(actor=actor, critic=critic)
        return state._replace(observations=statistics)


def _require_finite(state: TrainState, metrics: dict[str, Any]) -> None:
    parts = {name: metrics[name] for name in ("policy_loss", "kl", "value_loss")}
    parts |= {"actor": state.actor.network, "critic": state.critic.network, "returns": state.episodes.returns}
    if broken := [name for name, part in parts.items() if not all(np.isfinite(x).all() for x in jax.tree.leaves(part))]:
        raise RunError(
            f"The loss is not finite in update {state.updates + 1} ({', '.join(broken)}). "
            "Train anew with a lower learning_rate, or look for huge values from the task."
        )
