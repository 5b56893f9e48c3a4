"""The recent rollouts that an update learns from again, beside the newest."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Shaped

from taylorpg.collect.rollout import Rollout, filled_masks
from taylorpg.discounting.rule import breaks
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings

# By default: at most this many rollouts, and only so many as hold this many steps and observed numbers.
MOST_ROLLOUTS, ENOUGH_STEPS, MOST_NUMBERS = 4, 16_384, 2**23
# And only once they lie within the last part in this many of the run so far.
RECENT_PART = 3
# A checkpoint's arrays are always there, so this stands for what is not.
_ABSENT = np.zeros((0, 0), bool)
_BY_STEP = ("observations", "steps", "actions", "rewards", "terminated", "truncated", "is_real", "memories")


def rollouts_used(architecture: Architecture, settings: Settings) -> int:
    """The setting `reuse`, or its default."""
    if settings.optimiser.reuse:
        return settings.optimiser.reuse
    if architecture.recurrent or architecture.convolutions or not settings.optimiser.is_adaptive:
        return 1
    steps = min(ENOUGH_STEPS, MOST_NUMBERS // architecture.numbers)
    return max(1, min(MOST_ROLLOUTS, steps // settings.run.batch))


class Kept(NamedTuple):
    """A rollout as a tree of arrays."""

    rollout: Rollout
    """Without `next_observations`, most of which open the next step."""
    finals: Shaped[np.ndarray, "breaks size"]
    log_probs: Float[np.ndarray, "time envs"]
    """Of its actions, under the policy that drew them."""

    @classmethod
    def of(cls, rollout: Rollout, log_probs: Float[np.ndarray, "time envs"]) -> "Kept":
        masks = _ABSENT if rollout.masks is None else rollout.masks
        arrays = rollout._replace(next_observations=_ABSENT, masks=masks, final_infos=[], anchors=[])
        return cls(arrays, final_observations(rollout), log_probs)

    @classmethod
    def none_yet(cls) -> "Kept":
        return cls.of(Rollout._make([_ABSENT] * len(Rollout._fields)), _ABSENT)


def final_observations(rollout: Rollout) -> Shaped[np.ndarray, "breaks size"]:
    """Those that follow a step and do not open the next."""
    return rollout.next_observations[breaks(rollout.ended)]


def is_due(updates: int, earlier: int) -> bool:
    """Whether so many earlier rollouts are recent, after that many updates. At first the policy changes too fast."""
    return 0 < RECENT_PART * earlier <= updates


def interleaved(kept: tuple[Kept, ...]) -> Kept:
    """As more environments. Those that stand for one lie together, since they share episodes and so noise."""

    def woven(arrays: Sequence[np.ndarray]) -> np.ndarray:
        time, envs, *rest = arrays[0].shape
        return np.stack(arrays, axis=2).reshape(time, envs * len(arrays), *rest)

    parts = [part if np.asarray(part.masks).size else part._replace(masks=None) for part, _, _ in kept]
    columns: dict[str, Any] = {name: woven([getattr(part, name) for part in parts]) for name in _BY_STEP}
    masks = filled_masks(parts)
    rollout = parts[0]._replace(**columns, masks=woven(masks) if masks else None)
    finals = np.concatenate([part.finals for part in kept])
    # A stable sort of the breaks by their rollout gives the order in which those lie.
    sources = np.argsort(breaks(rollout.ended)[1] % len(parts), kind="stable")
    return Kept(rollout, finals[np.argsort(sources)], woven([part.log_probs for part in kept]))
