"""What a run has seen of how its episodes end."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int


class EpisodeLengths(NamedTuple):
    """Each is 0 until there has been such an episode."""

    shortest_terminated: int = 0
    longest_truncated: int = 0
    longest: int = 0
    """Of any episode, finished or not."""

    def updated(
        self,
        steps: Int[np.ndarray, "time envs"],
        terminated: Bool[np.ndarray, "time envs"],
        truncated: Bool[np.ndarray, "time envs"],
    ) -> "EpisodeLengths":
        lengths = steps + 1
        return EpisodeLengths(
            min(filter(None, [self.shortest_terminated, *lengths[terminated].tolist()]), default=0),
            int(lengths[truncated].max(initial=self.longest_truncated)),
            int(lengths.max(initial=self.longest)),
        )

    @property
    def can_end_early(self) -> bool:
        """Whether something other than the clock terminates episodes."""
        return 0 < self.shortest_terminated < self.longest

    @property
    def fixed_length(self) -> int | None:
        """The one length at which episodes terminate, if none has lasted longer or terminated sooner."""
        return self.longest if 0 < self.shortest_terminated == self.longest else None

    def last_step(self, time_limit: int | None) -> int | None:
        """Where episodes are cut off. Many tasks do that themselves, and declare no time limit."""
        return self.longest if 0 < self.longest_truncated == self.longest else time_limit
