"""A rollout as the networks see it."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from taylorpg.collect.rollout import Rollout
from taylorpg.discounting import Experience
from taylorpg.networks.modules import Following, Reading, read_rollout
from taylorpg.networks.policy import Policy
from taylorpg.settings import Settings
from taylorpg.training.state import TrainState


class View:
    """Observations are scaled just as `policy`, which collected them, saw them."""

    def __init__(self, state: TrainState, policy: Policy, rollout: Rollout, settings: Settings) -> None:
        self._state, self._policy, self.rollout, steps = state, policy, rollout, rollout.steps[:-1]
        self.inputs = policy.inputs(rollout.observations[:-1], steps)
        following = Following(policy.inputs(rollout.next_observations, steps + 1), rollout.ended)
        self.critic = read_rollout(state.critic.network, self.inputs, following, state.critic_memory)
        self._is_plain = not (self.inputs.images or policy.architecture.recurrent)
        self._settings = settings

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
        )

    @cached_property
    def actor(self) -> Reading:
        return read_rollout(self._state.actor.network, self.inputs, None, self.rollout.memories[0])

    @cached_property
    def actor_units(self) -> Float[np.ndarray, "time envs units"]:
        # For a small dense actor NumPy has finished before JAX has compiled.
        return self._policy.encode(self.inputs) if self._is_plain else self.actor.units

    @property
    def residuals(self) -> Float[np.ndarray, "time envs outputs"]:
        """The gradient of each action's log-probability in the actor's outputs."""
        return self._policy.distribution(self.actor_units, self.rollout.masks).residuals(self.rollout.actions)

    def _linearised(self) -> tuple[Float[np.ndarray, "time envs inputs"], Float[np.ndarray, "time envs outputs"]]:
        return self.inputs.vector if self._is_plain else self.actor_units, self.residuals
