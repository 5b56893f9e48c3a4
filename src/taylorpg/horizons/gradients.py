"""Cheap, independent estimates of a policy gradient, from which its signal and its noise can be told apart."""

import numpy as np
from jaxtyping import Float

GROUPS = 8


def in_groups(array: Float[np.ndarray, "time envs size"]) -> Float[np.ndarray, "groups samples size"]:
    """Up to GROUPS equal parts, environment by environment, since steps close in one episode share their noise."""
    rows = array.swapaxes(0, 1).reshape(-1, array.shape[-1])
    groups = min(GROUPS, len(rows))
    return rows[: len(rows) // groups * groups].reshape(groups, -1, rows.shape[-1])


def linear_gradients(
    features: Float[np.ndarray, "time envs inputs"],
    scores: Float[np.ndarray, "time envs outputs"],
    gains: Float[np.ndarray, "time envs curves"],
) -> Float[np.ndarray, "groups curves parameters"]:
    """The gradient that each curve's `gains` would give a linear policy, from each of up to GROUPS parts of a rollout.

    It stands in for the actor's own, at a small part of the cost. `scores` say how each action differed from the
    expected one. Gains are centred and scaled by the last curve's, so that every rollout counts alike.
    """
    gains = (gains - gains.mean(axis=(0, 1))) / (gains[..., -1].std() or 1.0)
    features, scores, gains = (in_groups(x.astype(np.float32, copy=False)) for x in (features, scores, gains))
    pulls = (gains[..., None] * scores[:, :, None]).reshape(*gains.shape[:2], -1).swapaxes(1, 2)
    gradients = np.concatenate([pulls @ features, pulls.sum(axis=2, keepdims=True)], axis=2)
    return gradients.reshape(len(gains), gains.shape[-1], -1).astype(np.float64)


def signal_and_noise(gradients: Float[np.ndarray, "groups curves parameters"]) -> Float[np.ndarray, "2 curves curves"]:
    """The products of the curves' true gradients, and those of the errors in their means. One group shows neither."""
    mean = gradients.mean(axis=0)
    spread = gradients - mean
    noise = (spread @ spread.swapaxes(1, 2)).mean(axis=0) / max(len(gradients) - 1, 1)
    return np.stack([mean @ mean.T - noise, noise]) * (len(gradients) > 1)


def blend(old: np.ndarray, new: np.ndarray, newest: float, count: np.ndarray | int) -> np.ndarray:
    """A running mean of `count` values with one more, which forgets once that would weigh less than `newest`."""
    return old + max(newest, 1 / (count + 1)) * (new - old)


def ratio(top: np.ndarray, bottom: np.ndarray, otherwise: float = 0.0) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(np.broadcast(top, bottom).shape, otherwise), where=bottom > 0)
