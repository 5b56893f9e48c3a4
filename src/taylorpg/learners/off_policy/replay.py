"""All the steps so far, and sequences drawn from them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.collect.rollout import Rollout
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.policy import Policy
from taylorpg.settings import RunSettings
from taylorpg.storage.journal import Journal

SEQUENCE = 32


class Sequences(NamedTuple):
    """Observations are standard scores."""

    observations: Float[np.ndarray, "time sequences inputs"]
    masks: Bool[np.ndarray, "time sequences choices"]
    steps: Int[np.ndarray, "time sequences"]
    actions: Float[np.ndarray, "time sequences entries"]
    rewards: Float[np.ndarray, "time sequences"]
    terminated: Bool[np.ndarray, "time sequences"]
    is_cut: Bool[np.ndarray, "time sequences"]
    """Whether the next row is not this episode's next step."""
    next_observations: Float[np.ndarray, "time sequences inputs"]
    next_masks: Bool[np.ndarray, "time sequences choices"]


def empty_replay(architecture: Architecture, run: RunSettings, rows: int, limits: int) -> Journal:
    shape, interface = (run.rollout, run.envs), architecture.interface
    observations = interface.observations.empty(run.batch).reshape(*shape, -1)
    columns = {
        "observations": observations,
        "next_observations": observations,
        "steps": np.empty(shape, np.int64),
        "actions": np.empty((*shape, interface.actions.size), np.float32),
        "masks": np.empty((*shape, sum(architecture.choices)), bool),
        "rewards": np.empty(shape),
        "costs": np.empty((*shape, limits)),
        "terminated": np.empty(shape, bool),
        "ended": np.empty(shape, bool),
    }
    return Journal.like(columns, rows)


def prices_of(rollout: Rollout) -> Float[np.ndarray, " limits"]:
    return np.zeros(0) if rollout.prices is None else rollout.prices


def with_rollout(replay: Journal, rollout: Rollout, terminated: Bool[np.ndarray, "time envs"]) -> Journal:
    allowed = np.ones((*terminated.shape, replay.columns["masks"].shape[-1]), bool)
    costs = np.zeros((*terminated.shape, 0)) if rollout.costs is None else rollout.costs
    return replay.appended(
        {
            "observations": rollout.observations[:-1],
            "next_observations": rollout.next_observations,
            "steps": rollout.steps[:-1],
            "actions": rollout.actions,
            "masks": allowed if rollout.masks is None else rollout.masks,
            # Before their charges, since the prices change.
            "rewards": rollout.rewards + costs @ prices_of(rollout),
            "costs": costs,
            "terminated": terminated,
            "ended": rollout.ended,
        }
    )


def draw_sequences(
    replay: Journal, policy: Policy, rng: np.random.Generator, samples: int, recency: float, prices: np.ndarray
) -> Sequences:
    """At least `samples` steps, scaled as `policy` scales them. A sequence wraps from the newest row to the oldest."""
    count, held = -(-samples // SEQUENCE), replay.count - replay.first
    # Centred on the row that is drawn, or the newest rows would be reached only by the ends of sequences.
    starts = (held * rng.power(1 + recency, count)).astype(int) - SEQUENCE // 2
    rows = replay.first + (starts + np.arange(SEQUENCE + 1)[:, None]) % held
    envs = rng.integers(replay.columns["steps"].shape[1], size=count)
    steps, masks = (replay.take(name, rows, envs) for name in ("steps", "masks"))
    drawn = {name: replay.take(name, rows[:-1], envs) for name in replay.columns.keys() - {"steps", "masks"}}
    is_cut = drawn["ended"] | (np.diff(rows, axis=0) != 1) | (np.diff(steps, axis=0) != 1)
    observations = policy.inputs(drawn["observations"], steps[:-1]).vector
    later = policy.inputs(drawn["next_observations"], steps[:-1] + 1).vector
    if policy.masked:
        # No mask comes with an episode's last observation, so the state before stands in for it.
        later = np.where(is_cut[..., None], observations, later)
    next_masks = np.where(is_cut[..., None], masks[:-1], masks[1:])
    actions, rewards, terminated = drawn["actions"], drawn["rewards"] - drawn["costs"] @ prices, drawn["terminated"]
    return Sequences(observations, masks[:-1], steps[:-1], actions, rewards, terminated, is_cut, later, next_masks)
