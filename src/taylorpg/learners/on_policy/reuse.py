"""The recent rollouts that an update learns from again, beside the newest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from taylorpg.collect.rollout import Rollout, filled_masks
from taylorpg.targets.rule import breaks

# A checkpoint's arrays are always there, so this stands for what is not.
_ABSENT = np.zeros((0, 0), bool)
_BY_STEP = ("observations", "steps", "actions", "rewards", "terminated", "truncated", "is_real", "memories")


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
        arrays = rollout._replace(next_observations=_ABSENT, masks=masks, final_infos=[], anchors=[])
        return cls(arrays, final_observations(rollout), log_probs)

    @classmethod
    def none_yet(cls) -> "StoredRollout":
        return cls.of(Rollout._make([_ABSENT] * len(Rollout._fields)), _ABSENT)


def final_observations(rollout: Rollout) -> Shaped[np.ndarray, "breaks size"]:
    """Those that follow a step and do not open the next."""
    return rollout.next_observations[breaks(rollout.ended)]


def interleaved(stored: tuple[StoredRollout, ...]) -> StoredRollout:
    """As more environments. Those that stand for one lie together, since they share episodes and so noise."""

    def woven(arrays: Sequence[np.ndarray]) -> np.ndarray:
        time, envs, *rest = arrays[0].shape
        return np.stack(arrays, axis=2).reshape(time, envs * len(arrays), *rest)

    parts = [part if np.asarray(part.masks).size else part._replace(masks=None) for part, _, _ in stored]
    columns: dict[str, Any] = {name: woven([getattr(part, name) for part in parts]) for name in _BY_STEP}
    masks = filled_masks(parts)
    rollout = parts[0]._replace(**columns, masks=woven(masks) if masks else None)
    finals = np.concatenate([part.finals for part in stored])
    # A stable sort of the breaks by their rollout gives the order in which those lie.
    sources = np.argsort(breaks(rollout.ended)[1] % len(parts), kind="stable")
    return StoredRollout(rollout, finals[np.argsort(sources)], woven([part.log_probs for part in stored]))
