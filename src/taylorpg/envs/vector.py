"""The one interface through which rollouts are collected, whatever steps the task."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.envs.batch import Outcome


class Anchor(NamedTuple):
    """The start of a recent episode, from which an environment can be re-simulated."""

    number: int
    """The episode's."""
    age: int
    """Steps taken since."""
    attributes: bytes
    """What the environment carried into it."""


NO_ANCHOR = Anchor(0, 10**12, b"")
"""So old that no action is kept for it."""


class Bookmark(NamedTuple):
    """Where one environment had got to."""

    stream: int
    """Its place among all of the run's environments, which picks its seeds."""
    number: int
    steps: int
    total_reward: float
    observation: Float[np.ndarray, " size"]
    """Empty if it has not started yet."""
    anchor: Anchor
    actions: Float[np.ndarray, "time entries"]
    """Its latest flat actions: back to the anchor, unless those were too many to keep."""


class VectorEnv(Protocol):
    """Environments that start their next episode by themselves. `SeededEnvs` and `UserVectorEnvs` are such."""

    observations: Float[np.ndarray, "envs size"]
    """What each sees now: after a step that ended an episode, the next episode's first."""

    def add(self, bookmark: Bookmark) -> bool:
        """Start one more environment. False if it could not be put at `bookmark`, and began a new episode."""

    def masks(self) -> Bool[np.ndarray, "envs choices"] | None:
        """The actions that each allows now, if the task says."""

    def step(self, actions: Any) -> Outcome:
        """Take what the action codec decodes."""

    def apply(self, method: str, name: str, arguments: Sequence[Any]) -> list[Any]:
        """`get_attr`, `set_attr` or `call` on each environment, with its own value or (args, kwargs)."""

    def new_anchors(self) -> Sequence[Anchor | None]:
        """Each one's anchor, if that has moved since the last call. One that cannot be re-simulated has none."""

    def close(self) -> None: ...
