"""The record of one round of collection."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from taylorpg.envs.vector import Anchor


class Rollout(NamedTuple):
    """Steps of several environments, in the task's own units."""

    observations: Shaped[np.ndarray, "time+1 envs size"]
    """Row t is seen before step t; the extra row opens the next rollout."""
    next_observations: Shaped[np.ndarray, "time envs size"]
    """Seen after step t and before any reset."""
    steps: Int[np.ndarray, "time+1 envs"]
    """How many steps the episode had taken at each observation."""
    actions: Float[np.ndarray, "time envs entries"]
    """As the policy sampled them, before any clipping."""
    rewards: Float[np.ndarray, "time envs"]
    terminated: Bool[np.ndarray, "time envs"]
    truncated: Bool[np.ndarray, "time envs"]
    is_real: Bool[np.ndarray, "time envs"]
    """False for a step that a vector environment spent on a reset. None of those reaches a learner."""
    memories: Float[np.ndarray, "2 envs memory"]
    """The policy's, before the first step and after the last."""
    masks: Bool[np.ndarray, "time envs choices"] | None
    """The actions that were allowed, if the task said."""
    final_infos: list[list[dict[str, float]]]
    """For each environment, the numbers in the `info` with which each of its episodes ended."""
    anchors: list[Anchor | None]
    """For each environment, its anchor if that moved."""
    costs: Float[np.ndarray, "time envs limits"] | None = None
    """The numbers in `info` that have limits, with NaN where one was absent."""
    prices: Float[np.ndarray, " limits"] | None = None
    """Given once `rewards` have been charged for `costs`."""

    @classmethod
    def side_by_side(cls, parts: Sequence["Rollout"]) -> "Rollout":
        if len(parts) == 1:
            return parts[0]
        *arrays, _, final_infos, anchors, costs, _ = zip(*parts, strict=True)
        lists = (list(itertools.chain(*column)) for column in (final_infos, anchors))
        joined: Any = (*(np.concatenate(column, axis=1) for column in arrays), joined_masks(parts, axis=1), *lists)
        return cls(*joined)._replace(costs=None if costs[0] is None else np.concatenate(costs, axis=1))

    @property
    def ended(self) -> Bool[np.ndarray, "time envs"]:
        return self.terminated | self.truncated

    def true_ends(self, time_limit: str, limit: int | None) -> Bool[np.ndarray, "time envs"]:
        """`terminated` as the learner should see it under the setting `time_limit`."""
        final = {
            "bootstrap": False,
            # A cut that comes before the limit is one that the observed clock did not announce.
            "observe": self.steps[:-1] + 1 == limit,
            "terminal": True,
        }[time_limit]
        return self.terminated | (self.truncated & final)


def filled_masks(parts: Sequence[Rollout]) -> list[Bool[np.ndarray, "time envs choices"]]:
    """A part in which the task gave none allowed everything. Empty if it never gave any."""
    size = next((part.masks.shape[-1] for part in parts if part.masks is not None), None)
    if size is None:
        return []
    return [np.ones((*part.rewards.shape, size), bool) if part.masks is None else part.masks for part in parts]


def joined_masks(parts: Sequence[Rollout], axis: int) -> Bool[np.ndarray, "time envs choices"] | None:
    return np.concatenate(masks, axis) if (masks := filled_masks(parts)) else None
