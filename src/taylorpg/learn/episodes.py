"""The episodes in progress: their returns so far, and the actions that lead back to them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from taylorpg.learn.rollout import Rollout

MAX_REPLAY_STEPS = 100_000
MAX_REPLAY_BYTES = 64 * 2**20


class Ended(NamedTuple):
    """The episodes that ended in one rollout, in order."""

    offsets: np.ndarray
    """Steps from the start of the rollout, counted over all copies."""
    returns: np.ndarray
    lengths: np.ndarray


@dataclass(frozen=True)
class Episodes:
    """One entry per copy of the task."""

    number: np.ndarray
    """How many episodes the copy began before this one, which fixes this one's seed."""
    steps: np.ndarray
    returns: np.ndarray
    discounted: np.ndarray
    """The running return g ← γ g + r, whose spread scales the rewards."""
    observations: np.ndarray
    actions: tuple[np.ndarray, ...]
    """The actions [T, N, size] of as many recent rollouts as these episodes span."""

    @classmethod
    def first(cls, copies: int) -> "Episodes":
        counts = np.zeros(copies, np.int64)
        return cls(counts, counts, np.zeros(copies), np.zeros(copies), np.zeros((copies, 0)), ())

    def of(self, copies: range) -> "Episodes":
        part = slice(copies.start, copies.stop)
        columns = (self.number, self.steps, self.returns, self.discounted, self.observations)
        number, steps, returns, discounted, observations = (column[part] for column in columns)
        return Episodes(number, steps, returns, discounted, observations, tuple(a[:, part] for a in self.actions))

    def restarting(self, lost: np.ndarray, observations: np.ndarray) -> "Episodes":
        """With the `lost` episodes dropped for the next ones, and every copy now at `observations`."""
        steps, returns, discounted = (np.where(lost, 0, x) for x in (self.steps, self.returns, self.discounted))
        return Episodes(self.number + lost, steps, returns, discounted, observations, self.actions)

    def after(self, rollout: Rollout, gamma: float) -> tuple["Episodes", Ended, np.ndarray]:
        """The episodes after `rollout`, those that ended in it, and its running discounted returns [T, N]."""
        done = rollout.terminated | rollout.truncated
        carry = ~done[:, None] * np.array([[1.0], [gamma]])
        sums = np.empty(carry.shape)
        running = np.stack([self.returns, self.discounted])
        for t, rewards in enumerate(rollout.rewards):
            running = np.add(running, rewards, out=sums[t]) * carry[t]
        ended = Ended(np.flatnonzero(done) + 1, sums[:, 0][done], rollout.steps[:-1][done] + 1)
        steps = rollout.steps[-1].copy()
        actions = _needed((*self.actions, rollout.actions), steps)
        number = self.number + done.sum(axis=0)
        return (
            Episodes(number, steps, running[0], running[1], rollout.observations[-1].copy(), actions),
            ended,
            sums[:, 1],
        )


def _needed(actions: tuple[np.ndarray, ...], steps: np.ndarray) -> tuple[np.ndarray, ...]:
    """The latest rollouts' actions, back to the start of the longest episode that is within the limits."""
    newest = actions[-1]
    limit = min(MAX_REPLAY_STEPS, MAX_REPLAY_BYTES // newest[0].nbytes)
    count = -(-int(steps[steps <= limit].max(initial=0)) // len(newest))
    return actions[-count:] if count else ()
