"""Several policies that share out a run's episodes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.collect.collector import Controller
from taylorpg.envs.observations import Rows
from taylorpg.networks.policy import Policy
from taylorpg.seeding import Seating


@dataclass(frozen=True)
class Team(Controller):
    """Each policy plays its own seat, with its likeliest actions in a trial. The leader also takes the empty seats."""

    policies: Mapping[int, Policy]
    leader: int
    seating: Seating
    longest_trial: int
    """A trial samples its actions after this many steps, since the likeliest may never end an episode."""
    places: tuple[Int[np.ndarray, " batch"], ...] = ()

    def for_envs(self, envs: Int[np.ndarray, " batch"], episodes: Int[np.ndarray, " batch"]) -> "Team":
        return replace(self, places=(envs, episodes))

    def act(
        self,
        observations: Rows,
        steps: Int[np.ndarray, " batch"],
        noise: Float[np.ndarray, "batch draws"] | None,
        masks: Bool[np.ndarray, "batch choices"] | None,
        memory: Float[np.ndarray, "batch memory"] | None,
    ) -> Float[np.ndarray, "batch entries"]:
        assert noise is not None, "a team only trains"
        seats = self.seating.seat(*self.places)
        is_own = np.array([seat in self.policies for seat in seats.tolist()])
        # Without noise, a sample is the likeliest action.
        noise = noise * ~(self.seating.is_trial(*self.places) & is_own & (steps < self.longest_trial))[:, None]
        players = np.where(is_own, seats, self.leader)
        actions = np.empty((len(seats), self.policies[self.leader].architecture.interface.actions.size), np.float32)
        for player in set(players.tolist()):
            rows = players == player
            allowed = None if masks is None else masks[rows]
            actions[rows] = self.policies[player].act(observations[rows], steps[rows], noise[rows], allowed)
        return actions
