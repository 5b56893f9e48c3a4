"""One update: a training state and a rollout give the next state."""

from concurrent.futures import Executor
from typing import Any

import jax
import numpy as np

from taylorpg.algorithms import choose_algorithm
from taylorpg.algorithms.actor import Samples
from taylorpg.algorithms.critic import critic_values, fit_critic
from taylorpg.algorithms.descent import draw_minibatches
from taylorpg.collect.rollout import Rollout
from taylorpg.discounting import Experience, Lesson, choose_discount
from taylorpg.errors import RunError
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.statistics import RunningStatistics
from taylorpg.seeding import Stream
from taylorpg.settings import Settings
from taylorpg.training.state import TrainState

_COMMON_OBSERVATION = 0.01
_NEW_SCALE = 30


class Learner:
    """Actor and critic share no parameters, so given a second thread they learn side by side."""

    def __init__(self, architecture: Architecture, settings: Settings, second_thread: Executor | None = None) -> None:
        self._architecture, self._second_thread = architecture, second_thread
        self._run, self._optimiser, self._time_limit = settings.run, settings.optimiser, settings.discount.time_limit
        self._discount = choose_discount(settings.discount)
        self._algorithm = choose_algorithm(architecture, settings.optimiser)

    @np.errstate(all="ignore")
    def update(self, state: TrainState, rollout: Rollout) -> tuple[TrainState, dict[str, float]]:
        known_std = state.observations.std(self._architecture.interface.observations.dtype)
        statistics, _ = state.observations.screened(rollout.observations[:-1], known_std, _COMMON_OBSERVATION)
        if not state.updates:
            state = state._replace(observations=statistics)
        experience = self.experience(state, rollout)
        discount, lesson = self._discount.estimate(state.discount, experience)
        state, metrics = self._learn(state._replace(discount=discount), rollout, experience, lesson)
        _require_finite(state, metrics)
        state = self._with_statistics(state, statistics)
        state = state._replace(updates=state.updates + 1, masked=state.masked or rollout.masks is not None)
        return state, {name: float(f"{float(value):.6g}") for name, value in metrics.items()}

    def experience(self, state: TrainState, rollout: Rollout) -> Experience:
        """With observations scaled just as the collecting policy saw them."""
        policy, steps = state.policy(self._architecture), rollout.steps[:-1]
        features = policy.features(rollout.observations[:-1], steps)
        next_features = policy.features(rollout.next_observations, steps + 1)
        values, next_values = critic_values(state.critic.network, np.stack([features, next_features]))
        return Experience(
            rollout.rewards,
            rollout.true_ends(self._time_limit, self._architecture.interface.time_limit),
            rollout.truncated,
            steps,
            values,
            next_values,
            features,
            lambda: policy.distribution(features, rollout.masks).residuals(rollout.actions),
        )

    def _learn(
        self, state: TrainState, rollout: Rollout, experience: Experience, lesson: Lesson
    ) -> tuple[TrainState, dict[str, Any]]:
        run, optimiser = self._run, self._optimiser
        rate = np.float32(optimiser.learning_rate * (1 - state.updates / run.updates))
        rng = Stream.MINIBATCHES.generator(run.seed, state.updates)
        minibatches = draw_minibatches(rng, run.batch, optimiser.minibatch, optimiser.epochs)
        columns = (experience.features, rollout.actions, rollout.masks)
        features, actions, masks = jax.tree.map(lambda column: column.reshape(run.batch, -1), columns)
        fitting = (state.critic, features, lesson.targets, minibatches, rate, optimiser.max_grad_norm)
        critic = self._second_thread.submit(fit_critic, *fitting) if self._second_thread else None
        actor, metrics = self._algorithm.update(
            state.actor, Samples(features, actions, lesson.advantages, masks), minibatches, rate
        )
        state = state._replace(actor=actor, critic=critic.result() if critic else fit_critic(*fitting))
        return state, metrics | lesson.metrics | {"learning_rate": rate}

    def _with_statistics(self, state: TrainState, statistics: RunningStatistics) -> TrainState:
        """An entry that has just begun to vary meets weights that never learnt from it, so they start from 0."""
        dtype = self._architecture.interface.observations.dtype
        woken = np.zeros(self._architecture.inputs, bool)
        woken[: statistics.mean.size] = statistics.std(dtype) > _NEW_SCALE * state.observations.std(dtype)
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
