"""A rollout as the networks see it."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from taylorpg.collect.rollout import Rollout
from taylorpg.discounting import Experience
from taylorpg.networks.distributions import Distribution
from taylorpg.networks.modules import Following, Reading, read_rollout
from taylorpg.networks.policy import Policy
from taylorpg.settings import Settings
from taylorpg.training.reuse import Kept, interleaved
from taylorpg.training.state import TrainState


class View:
    """Observations are scaled just as `policy`, which collected the `newest` rollout, sees them.

    The actor reads that rollout alone. The critic reads `rollout`, which has any `earlier` ones too.
    """

    def __init__(
        self, state: TrainState, policy: Policy, newest: Rollout, settings: Settings, earlier: tuple[Kept, ...] = ()
    ) -> None:
        self._state, self._policy, self._newest, self._settings = state, policy, newest, settings
        self._is_plain = not (policy.architecture.convolutions or policy.architecture.recurrent)
        self.inputs = self._newest_inputs = policy.inputs(newest.observations[:-1], newest.steps[:-1])
        self.rollouts, self.rollout, self.log_probs, memory = 1 + len(earlier), newest, None, state.critic_memory
        if earlier:
            self.rollout, self.log_probs = interleaved((self.kept, *earlier))
            self.inputs = policy.inputs(self.rollout.observations[:-1], self.rollout.steps[:-1])
            memory = self.rollout.memories[0]
        rollout = self.rollout
        following = Following(policy.inputs(rollout.next_observations, rollout.steps[:-1] + 1), rollout.ended)
        self.critic = read_rollout(state.critic.network, self.inputs, following, memory)

    @property
    def experience(self) -> Experience:
        state, rollout, settings = self._state, self.rollout, self._settings
        limit = self._policy.architecture.interface.time_limit
        return Experience(
            rewards=rollout.rewards,
            terminated=rollout.true_ends(settings.discount.time_limit, limit),
            truncated=rollout.truncated,
            steps=rollout.steps[:-1],
            values=self.critic.outputs,
            next_values=self.critic.next_outputs,
            units=self.critic.units,
            next_units=self.critic.next_units,
            head_weights=np.asarray(state.critic.network.head.weight).T,
            time_limit=limit,
            progress=state.updates / settings.run.updates,
            linearised=self._linearised,
            rollouts=self.rollouts,
        )

    @cached_property
    def kept(self) -> Kept:
        return Kept.of(self._newest, self._distribution.log_prob(self._newest.actions))

    @cached_property
    def actor(self) -> Reading:
        return read_rollout(self._state.actor.network, self._newest_inputs, None, self._newest.memories[0])

    @cached_property
    def actor_units(self) -> Float[np.ndarray, "time envs units"]:
        # For a small dense actor NumPy has finished before JAX has compiled.
        return self._policy.encode(self._newest_inputs) if self._is_plain else self.actor.units

    @property
    def residuals(self) -> Float[np.ndarray, "time envs outputs"]:
        """The gradient of each action's log-probability in the actor's outputs."""
        return self._distribution.residuals(self._newest.actions)

    @cached_property
    def _distribution(self) -> Distribution:
        return self._policy.distribution(self.actor_units, self._newest.masks)

    def _linearised(self) -> tuple[Float[np.ndarray, "time envs inputs"], Float[np.ndarray, "time envs outputs"]]:
        return self._newest_inputs.vector if self._is_plain else self.actor_units, self.residuals
