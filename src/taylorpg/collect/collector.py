"""What the training loop needs of a collector, and what a collector needs of whatever chooses the actions."""

from typing import Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.collect.access import Environments
from taylorpg.collect.episodes import Ended, Episodes
from taylorpg.collect.rollout import Rollout
from taylorpg.envs.observations import Rows


class Controller(Protocol):
    """A policy, or any other rule. A subclass needs only `act`. Workers are sent a copy for each rollout."""

    def act(
        self,
        observations: Rows,
        steps: Int[np.ndarray, " batch"],
        noise: Float[np.ndarray, "batch draws"] | None,
        masks: Bool[np.ndarray, "batch choices"] | None,
        memory: Float[np.ndarray, "batch memory"] | None,
    ) -> Float[np.ndarray, "batch entries"]:
        """Flat actions for flat observations. No row may depend on another, since workers split the batch.

        Args:
            steps: How many each episode has taken.
            noise: All the randomness that it may use, as `Architecture.noise` lays it out.
            masks: The actions that are allowed, if the task says.
            memory: Zero at the start of an episode, and updated in place.
        """

    def for_envs(self, envs: Int[np.ndarray, " batch"], episodes: Int[np.ndarray, " batch"]) -> "Controller":
        """The same controller, for one rollout of these environments.

        Args:
            episodes: How many each has ended. The collector keeps this up to date in place.
        """
        return self


class Collector(Protocol):
    """All of a run's environments. `sources.open_pool` picks the one that suits a task."""

    @property
    def episodes(self) -> Episodes:
        """Where the environments have got to."""

    @property
    def envs(self) -> Environments:
        """A callback's way to them."""

    @property
    def lost_episodes(self) -> int:
        """How many could not be put back where they were, and so began again."""

    @property
    def stepping(self) -> str:
        """How the task is stepped: gymnasium, direct or compiled."""

    @property
    def is_isolated(self) -> bool:
        """Whether the task is known to have left nothing in this process that a later run could feel."""

    @property
    def is_untouched(self) -> bool:
        """Whether the script is known to have changed nothing that the environments share, since `start`."""

    @property
    def seconds(self) -> float:
        """How long the task itself has taken in `collect`, as far as that is known."""

    def start(self, episodes: Episodes) -> None:
        """Bring each environment to where `episodes` has it. This comes before the first `collect`."""

    def collect(self, controller: Controller, update: int, /) -> tuple[Rollout, Ended]:
        """The next rollout, and the episodes that ended in it. `update` picks the noise."""

    def close(self) -> None: ...
