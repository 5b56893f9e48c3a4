"""The recent rollouts that an update learns from again, before the newest."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from taylorpg.collect.ragged import end_to_end
from taylorpg.collect.rollout import Rollout
from taylorpg.targets.rule import breaks

# A checkpoint's arrays are always there, so this stands for what is not.
_ABSENT = np.zeros((0, 0), bool)


class StoredRollout(NamedTuple):
    """A rollout as a tree of arrays."""

    rollout: Rollout
    """Without `next_observations`, most of which open the next step."""
    finals: Shaped[np.ndarray, "breaks size"]
    log_probs: Float[np.ndarray, "time envs"]
    """Of its actions, under the policy that drew them."""

    @classmethod
    def of(cls, rollout: Rollout, log_probs: Float[np.ndarray, "time envs"]) -> "StoredRollout":
        masks = _ABSENT if rollout.masks is None else rollout.masks
        arrays = rollout._replace(
            next_observations=_ABSENT, masks=masks, final_infos=[], anchors=[], costs=None, prices=None
        )
        return cls(arrays, final_observations(rollout), log_probs)

    @classmethod
    def none_yet(cls) -> "StoredRollout":
        return cls.of(Rollout._make([_ABSENT] * len(Rollout._fields)), _ABSENT)


def final_observations(rollout: Rollout) -> Shaped[np.ndarray, "breaks size"]:
    """Those that follow a step and do not open the next."""
    return rollout.next_observations[breaks(rollout.ended)]


def joined(stored: Sequence[StoredRollout]) -> StoredRollout:
    """From the oldest to the newest as one rollout, so that traces run on from each into the next."""
    parts = [*itertools.starmap(_leading_into, itertools.pairwise(stored)), stored[-1]]
    rollouts, finals, log_probs = zip(*parts, strict=True)
    rollouts = [own if np.asarray(own.masks).size else own._replace(masks=None) for own in rollouts]
    return StoredRollout(end_to_end(rollouts), np.concatenate(finals), np.concatenate(log_probs))


def _leading_into(earlier: StoredRollout, later: StoredRollout) -> StoredRollout:
    """An episode that the later rollout does not carry on, as after a restart, counts as cut off."""
    rollout, envs = earlier.rollout, earlier.log_probs.shape[1]
    truncated = rollout.truncated.copy()
    truncated[-1] |= (rollout.steps[-2] + 1 != later.rollout.steps[0]) & ~rollout.terminated[-1]
    rollout = rollout._replace(truncated=truncated)
    finals = np.concatenate([earlier.finals[:-envs], earlier.finals[-envs:][rollout.ended[-1]]])
    return StoredRollout(rollout, finals, earlier.log_probs)
