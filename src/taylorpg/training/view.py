"""A rollout as the networks see it."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from taylorpg.collect.rollout import Rollout
from taylorpg.discounting import Experience
from taylorpg.networks.modules import Reading, read_rollout
from taylorpg.networks.policy import Policy
from taylorpg.training.state import TrainState


class View:
    """Observations are scaled just as `policy`, which collected them, saw them."""

    def __init__(self, state: TrainState, policy: Policy, rollout: Rollout, time_limit: str) -> None:
        self._state, self._policy, self.rollout, steps = state, policy, rollout, rollout.steps[:-1]
        self.inputs = policy.inputs(rollout.observations[:-1], steps)
        following = policy.inputs(rollout.next_observations, steps + 1)
        self.critic = read_rollout(state.critic.network, self.inputs, following, state.critic_memory)
        self._is_plain = not (self.inputs.images or policy.architecture.recurrent)
        self._terminated = rollout.true_ends(time_limit, policy.architecture.interface.time_limit)

    @property
    def experience(self) -> Experience:
        rollout, critic = self.rollout, self.critic
        steps = rollout.rewards, self._terminated, rollout.truncated, rollout.steps[:-1]
        return Experience(*steps, critic.outputs, critic.next_outputs, self._linearised)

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
