"""A rollout as the networks see it."""

from functools import cached_property

import numpy as np
from jaxtyping import Float

from taylorpg.algorithms import choose_algorithm
from taylorpg.collect.rollout import Rollout
from taylorpg.discounting import Experience
from taylorpg.discounting.rule import breaks
from taylorpg.networks.distributions import Distribution
from taylorpg.networks.modules import Reading, read_rollout, read_steps
from taylorpg.networks.policy import Policy
from taylorpg.settings import Settings
from taylorpg.training.reuse import Kept, final_observations, interleaved
from taylorpg.training.state import TrainState

# With up to this many ends of episodes, the critic reads all that follows a rollout's breaks in one call.
_USUAL_ENDS = 256


class View:
    """Observations are scaled just as `policy`, which collected the `newest` rollout, sees them.

    The actor reads that rollout alone. The critic reads `rollout`, which has any `earlier` ones too.
    """

    def __init__(
        self, state: TrainState, policy: Policy, newest: Rollout, settings: Settings, earlier: tuple[Kept, ...] = ()
    ) -> None:
        self._state, self._policy, self._newest, self._settings = state, policy, newest, settings
        self._is_plain = not (policy.architecture.convolutions or policy.architecture.recurrent)
        self.rollouts, self.rollout, self.log_probs = 1 + len(earlier), newest, None
        self.inputs = self._newest_inputs = policy.inputs(newest.observations[:-1], newest.steps[:-1])
        finals, memory = final_observations(newest), state.critic_memory
        if earlier:
            self.rollout, finals, self.log_probs = interleaved((self.kept, *earlier))
            self.inputs = policy.inputs(self.rollout.observations[:-1], self.rollout.steps[:-1])
            memory = self.rollout.memories[0]
        critic, places = state.critic.network, breaks(self.rollout.ended)
        self.critic = read_rollout(critic, self.inputs, memory)
        final_inputs = policy.inputs(finals, self.rollout.steps[places] + 1)
        self._final_units = read_steps(
            critic, final_inputs, self.critic.memories[1:][places], len(memory) + _USUAL_ENDS
        )

    @property
    def experience(self) -> Experience:
        state, rollout, settings = self._state, self.rollout, self._settings
        limit, head = self._policy.architecture.interface.time_limit, state.critic.network.head
        weights = np.asarray(head.weight).T
        return Experience(
            rewards=rollout.rewards,
            terminated=rollout.true_ends(settings.discount.time_limit, limit),
            truncated=rollout.truncated,
            steps=rollout.steps[:-1],
            values=self.critic.outputs,
            final_values=self._final_units @ weights + np.asarray(head.bias),
            units=self.critic.units,
            final_units=self._final_units,
            head_weights=weights,
            time_limit=limit,
            progress=state.updates / settings.run.updates,
            linearised=self._linearised,
            rollouts=self.rollouts,
        )

    @cached_property
    def kept(self) -> Kept:
        algorithm = choose_algorithm(self._policy.architecture, self._settings.optimiser)
        return Kept.of(self._newest, algorithm.log_prob(self._distribution, self._newest.actions))

    @cached_property
    def actor(self) -> Reading:
        return read_rollout(self._state.actor.network, self._newest_inputs, self._newest.memories[0])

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
