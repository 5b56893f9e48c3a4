"""One update: a training state and a rollout give the next state."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from taylorpg.errors import RunError
from taylorpg.learn.episodes import Ended
from taylorpg.learn.policy import Architecture
from taylorpg.learn.rollout import Rollout
from taylorpg.learn.state import Trainable, TrainState
from taylorpg.learn.streams import Stream
from taylorpg.learn.trace import TraceEvidence, linear_gradients
from taylorpg.learn.update.actor import Samples
from taylorpg.learn.update.critic import Critic, Transitions
from taylorpg.learn.update.ppo import PPO
from taylorpg.learn.update.trpo import TRPO
from taylorpg.runs.settings import Settings


class Update(NamedTuple):
    state: TrainState
    ended: Ended
    metrics: dict[str, float]


class Learner:
    """Actor and critic share no parameters, so given a second thread they learn side by side."""

    def __init__(self, architecture: Architecture, settings: Settings, second_thread: Executor | None = None) -> None:
        self._architecture, self._settings, self._second_thread = architecture, settings, second_thread
        self._weighting = settings.step_weighting()
        estimator = settings.estimator()
        self._critic = Critic(
            architecture.critic(estimator.heads), estimator, settings.max_grad_norm, settings.long_lam
        )
        self._actor = (
            PPO(architecture, settings.entropy_bonus, settings.clip, settings.max_grad_norm)
            if settings.algo == "ppo"
            else TRPO(architecture, settings.entropy_bonus, settings.max_kl)
        )

    def update(self, state: TrainState, rollout: Rollout) -> Update:
        observations = state.observations.including(rollout.observations[:-1])
        if not state.observations.count:
            state = replace(state, observations=observations)
        episodes, ended, running_returns = state.episodes.after(rollout, self._settings.gamma)
        weights = self._weighting(rollout.steps[:-1])
        # Weights get mean 1 over the run, not the rollout, which may hold only late steps of every episode.
        state = replace(
            state, returns=state.returns.including(running_returns), weights=state.weights.including(weights[..., 0])
        )
        state, metrics = self._learn(state, self.transitions(state, rollout, weights), rollout.actions)
        state = replace(
            state,
            updates=state.updates + 1,
            episodes_ended=state.episodes_ended + len(ended.returns),
            observations=observations,
            episodes=episodes,
        )
        return Update(state, ended, metrics)

    def transitions(self, state: TrainState, rollout: Rollout, weights: np.ndarray) -> Transitions:
        """The rollout in the networks' units, with observations scaled just as the collecting policy saw them."""
        policy, steps = state.policy(self._architecture), rollout.steps[:-1]
        return Transitions(
            policy.features(rollout.observations[:-1], steps),
            policy.features(rollout.next_observations, steps + 1),
            (rollout.rewards / state.returns.scale).astype(np.float32),
            *rollout.ends(self._settings.time_limit, self._architecture.interface.time_limit),
            (weights / state.weights.mean).astype(np.float32),
        )

    def _learn(
        self, state: TrainState, transitions: Transitions, actions: np.ndarray
    ) -> tuple[TrainState, dict[str, float]]:
        settings = self._settings
        rate = np.float32(settings.learning_rate * (1 - state.updates / settings.updates))
        minibatches = draw_minibatches(settings, state.updates)
        share = np.float32(state.trace.share)
        appraisal = jax.device_get(self._critic.appraise(state.critic.parameters, transitions, share))
        features = transitions.features.reshape(settings.batch, -1)
        samples = Samples(features, actions.reshape(settings.batch, -1), appraisal.advantages)

        def fit_critic() -> Trainable:
            return jax.device_get(self._critic.fit(state.critic, features, appraisal.targets, minibatches, rate))

        fitting = self._second_thread.submit(fit_critic) if self._second_thread else None
        actor, metrics = jax.device_get(self._actor.improve(state.actor, samples, minibatches, rate))
        critic = fitting.result() if fitting else fit_critic()
        metrics["value_loss"] = appraisal.value_loss
        _require_finite(metrics | {"actor": actor.parameters, "critic": critic.parameters}, state.updates)
        metrics |= {f"explained_variance_{head}": value for head, value in enumerate(appraisal.explained_variance)}
        if appraisal.long_trace_gains is not None:
            metrics["long_trace_share"] = share
            trace = self._weigh_trace(state, transitions.features, actions, appraisal.long_trace_gains)
            state = replace(state, trace=trace)
        metrics["learning_rate"] = rate
        return replace(state, actor=actor, critic=critic), {
            name: float(f"{float(value):.6g}") for name, value in metrics.items()
        }

    def _weigh_trace(
        self, state: TrainState, features: np.ndarray, actions: np.ndarray, gains: np.ndarray
    ) -> TraceEvidence:
        policy = self._architecture.distribution(state.policy(self._architecture).named, features)
        return state.trace.including(linear_gradients(features, policy.residuals(actions), gains))


def draw_minibatches(settings: Settings, update: int) -> np.ndarray:
    """Indices [steps, minibatch]. An epoch's last minibatch is filled up from its first."""
    rng = Stream.MINIBATCHES.generator(settings.seed, update)
    per_epoch = -(-settings.batch // settings.minibatch) * settings.minibatch
    epochs = [np.resize(rng.permutation(settings.batch), per_epoch) for _ in range(settings.epochs)]
    return np.array(epochs, np.int32).reshape(-1, settings.minibatch)


def _require_finite(values: dict[str, np.ndarray], update: int) -> None:
    if broken := [name for name, value in values.items() if not np.isfinite(value).all()]:
        raise RunError(
            f"The loss is not finite in update {update + 1} ({', '.join(broken)}). "
            "Train anew with a lower learning_rate, or look for huge values from the task."
        )
