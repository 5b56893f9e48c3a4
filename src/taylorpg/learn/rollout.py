"""The record of one round of collection."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Rollout(NamedTuple):
    """T steps of N copies of a task, time first, in the task's own units. Every row is a real step."""

    observations: np.ndarray
    """[T + 1, N, size]. Row t is seen before step t; the extra row opens the next rollout."""
    next_observations: np.ndarray
    """[T, N, size], seen after step t and before any reset."""
    steps: np.ndarray
    """[T + 1, N]: how many steps the episode had taken at each observation."""
    actions: np.ndarray
    """[T, N, size], as the policy sampled them, before any clipping."""
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    @classmethod
    def side_by_side(cls, parts: Sequence["Rollout"]) -> "Rollout":
        if len(parts) == 1:
            return parts[0]
        return cls(*(np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True)))

    def ends(self, time_limit: str, limit: int | None) -> tuple[np.ndarray, np.ndarray]:
        """`terminated` and `truncated` as the learner should see them under the setting `time_limit`."""
        final = {
            "bootstrap": False,
            # A cut that comes before the limit is one that the observed clock did not announce.
            "observe": self.steps[:-1] + 1 == limit,
            "terminal": True,
        }[time_limit]
        return self.terminated | (self.truncated & final), self.truncated
