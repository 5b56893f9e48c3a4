"""Rollouts from a vector environment that spends a step on each reset, so that its environments fall out of step."""

from collections.abc import Sequence

import numpy as np

from taylorpg.collect.rollout import Rollout, joined_masks


def end_to_end(parts: Sequence[Rollout]) -> Rollout:
    if len(parts) == 1:
        return parts[0]
    last = parts[-1]
    by_step = ("next_observations", "actions", "rewards", "terminated", "truncated", "is_real", "costs")
    joined = {
        name: np.concatenate([getattr(part, name) for part in parts])
        for name in by_step
        if getattr(last, name) is not None
    }
    for name in ("observations", "steps"):
        joined[name] = np.concatenate([*(getattr(part, name)[:-1] for part in parts), getattr(last, name)[-1:]])
    return last._replace(
        memories=np.stack([parts[0].memories[0], last.memories[1]]),
        masks=joined_masks(parts, axis=0),
        final_infos=[
            [info for infos in own for info in infos] for own in zip(*(p.final_infos for p in parts), strict=True)
        ],
        **joined,  # type: ignore[arg-type]
    )


def real_steps(rollout: Rollout, length: int) -> Rollout:
    """The first `length` real steps of each environment. The few that some took beyond that are not learnt from."""
    if len(rollout.rewards) == length:
        return rollout
    rows, envs = np.argsort(~rollout.is_real, axis=0, kind="stable")[:length], np.arange(rollout.rewards.shape[1])
    with_last = np.vstack([rows, np.full_like(envs, -1)])
    by_step = ("next_observations", "actions", "rewards", "terminated", "truncated", "is_real", "masks", "costs")
    kept = {name: array[rows, envs] for name in by_step if (array := getattr(rollout, name)) is not None}
    return rollout._replace(
        observations=rollout.observations[with_last, envs], steps=rollout.steps[with_last, envs], **kept
    )
