"""A rollout, with what the networks make of it."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from taylorpg.collect.rollout import Rollout
from taylorpg.learners.on_policy.reuse import StoredRollout, final_observations, joined
from taylorpg.learners.on_policy.samples import Samples
from taylorpg.learners.on_policy.sampling import Sampling
from taylorpg.learners.on_policy.state import OnPolicyState
from taylorpg.networks.distributions import Distribution
from taylorpg.networks.inputs import Inputs
from taylorpg.networks.modules import Reading, read_rollout, read_steps
from taylorpg.networks.policy import Policy
from taylorpg.settings import Settings
from taylorpg.targets import Experience, Targets
from taylorpg.targets.rule import breaks

# With up to this many ends of episodes, the critic reads all that follows a rollout's breaks in one call.
_USUAL_ENDS = 256


class EvaluatedRollout:
    """Observations are scaled just as `policy`, which collected the `newest` rollout, sees them.

    The actor reads that rollout alone. The critic reads `rollout`, which has the `history` too.
    """

    def __init__(
        self,
        state: OnPolicyState,
        policy: Policy,
        bounds: Float[np.ndarray, "2 entries"] | None,
        settings: Settings,
        newest: Rollout,
        history: tuple[StoredRollout, ...] = (),
    ) -> None:
        self._state, self._policy, self._bounds, self._settings, self._newest = state, policy, bounds, settings, newest
        self._is_plain = not (policy.architecture.convolutions or policy.architecture.recurrent)
        self.rollouts, self.rollout, self.log_probs = 1 + len(history), newest, None
        self.inputs = self._newest_inputs = policy.inputs(newest.observations[:-1], newest.steps[:-1])
        finals, memory = final_observations(newest), state.critic_memory
        if history:
            self.rollout, finals, self.log_probs = joined((*history[::-1], self.stored))
            self.inputs = policy.inputs(self.rollout.observations[:-1], self.rollout.steps[:-1])
            memory = self.rollout.memories[0]
        critic, places = state.critic.network, breaks(self.rollout.ended)
        self.critic = read_rollout(critic, self.inputs, memory)
        final_inputs = policy.inputs(finals, self.rollout.steps[places] + 1)
        self._final_features = read_steps(
            critic, final_inputs, self.critic.memories[1:][places], len(memory) + _USUAL_ENDS
        )

    def experience(self, progress: float) -> Experience:
        rollout, limit = self.rollout, self._policy.architecture.interface.time_limit
        weights, biases = self._state.critic.network.head
        return Experience(
            rewards=rollout.rewards,
            terminated=rollout.true_ends(self._settings.discount.time_limit, limit),
            truncated=rollout.truncated,
            steps=rollout.steps[:-1],
            values=self.critic.outputs,
            final_values=self._final_features @ weights + biases,
            features=self.critic.features,
            final_features=self._final_features,
            head_weights=weights,
            time_limit=limit,
            progress=progress,
            linearised=self._linearised,
            budget=self._settings.run.steps,
            rollouts=self.rollouts,
        )

    @cached_property
    def sampling(self) -> Sampling:
        sequence = self._settings.run.sequence if self._policy.architecture.recurrent else None
        time, envs = self.rollout.rewards.shape
        return Sampling(time, envs, sequence)

    def samples(self, targets: Targets) -> tuple[Samples, Inputs, Float[np.ndarray, "*batch heads"]]:
        """What the actor learns from; and the critic's inputs and targets."""
        rollout, sampling = self.rollout, self.sampling
        advantages, values = (array.astype(np.float32, copy=False) for array in (targets.advantages, targets.values))
        inputs, values = sampling.samples((self.inputs, values))
        samples = Samples(inputs, *sampling.samples((rollout.actions, advantages, rollout.masks, self.log_probs)))
        if sampling.sequence:
            samples = samples._replace(inputs=inputs._replace(memory=sampling.first_of_each(self.actor.memories)))
            inputs = inputs._replace(memory=sampling.first_of_each(self.critic.memories))
        return samples, inputs, values

    @cached_property
    def stored(self) -> StoredRollout:
        return StoredRollout.of(self._newest, self._distribution.log_prob(self._newest.actions, self._bounds))

    @cached_property
    def actor(self) -> Reading:
        return read_rollout(self._state.actor.network, self._newest_inputs, self._newest.memories[0])

    @cached_property
    def actor_features(self) -> Float[np.ndarray, "time envs features"]:
        # For a small dense actor NumPy has finished before JAX has compiled.
        return self._policy.encode(self._newest_inputs) if self._is_plain else self.actor.features

    @property
    def scores(self) -> Float[np.ndarray, "time envs outputs"]:
        """The gradient of each action's log-probability in the actor's outputs."""
        return self._distribution.scores(self._newest.actions)

    @cached_property
    def _distribution(self) -> Distribution:
        return self._policy.distribution(self.actor_features, self._newest.masks)

    def _linearised(self) -> tuple[Float[np.ndarray, "time envs inputs"], Float[np.ndarray, "time envs outputs"]]:
        return self._newest_inputs.vector if self._is_plain else self.actor_features, self.scores
