"""Collecting rollouts from some copies of a task, in this process."""

from typing import NamedTuple, Protocol

import numpy as np

from taylorpg.envs.batch import Outcome
from taylorpg.envs.locomotion import make_batch
from taylorpg.envs.task import Task, task_failures
from taylorpg.errors import TaskError
from taylorpg.learn.episodes import Episodes
from taylorpg.learn.policy import Policy
from taylorpg.learn.rollout import Rollout
from taylorpg.learn.streams import Stream


class Restored(NamedTuple):
    lost: np.ndarray
    """Per copy, whether its episode could not be replayed, so that the next one began."""
    observations: np.ndarray


class Collector(Protocol):
    def restore(self, episodes: Episodes) -> Restored:
        """Bring each copy to where `episodes` has it. This comes before the first `collect`."""

    def collect(self, policy: Policy, update: int, length: int) -> Rollout:
        """The next `length` steps of each copy."""


class LocalCollector:
    """A copy's steps depend on the seed and its own number, never on which others are here."""

    def __init__(self, task: Task, seed: int, copies: range) -> None:
        self._interface, self._seed, self._copies = task.interface, seed, copies
        self._batch = make_batch(task, len(copies))
        self._numbers = np.zeros(len(copies), np.int64)
        self._steps = np.zeros(len(copies), np.int64)
        self._observations = np.zeros(
            (len(copies), task.interface.observations.size), task.interface.observations.dtype
        )

    def restore(self, episodes: Episodes) -> Restored:
        self._numbers[:] = episodes.number
        lost = np.zeros(len(self._copies), bool)
        with task_failures():
            for row in range(len(self._copies)):
                self._reset(row)
                if episodes.observations.size and not self._replay(row, episodes):
                    lost[row] = True
                    self._numbers[row] += 1
                    self._reset(row)
        return Restored(lost, self._observations.copy())

    def collect(self, policy: Policy, update: int, length: int) -> Rollout:
        generators = (Stream.ACTIONS.generator(self._seed, copy, update) for copy in self._copies)
        noise = np.stack([policy.architecture.noise(rng, length) for rng in generators], axis=1)
        rollout = self._empty_rollout(length)
        decode = self._interface.actions.decode
        with task_failures():
            for t in range(length):
                rollout.observations[t], rollout.steps[t] = self._observations, self._steps
                rollout.actions[t] = actions = policy.act(self._observations, self._steps, noise[t])
                outcome = self._batch.step(decode(actions))
                (rollout.next_observations[t], rollout.rewards[t], rollout.terminated[t], rollout.truncated[t]) = (
                    outcome
                )
                self._advance(outcome)
        rollout.observations[length], rollout.steps[length] = self._observations, self._steps
        return rollout

    def close(self) -> None:
        self._batch.close()

    def _empty_rollout(self, length: int) -> Rollout:
        (copies, size), dtype = self._observations.shape, self._observations.dtype
        return Rollout(
            observations=np.empty((length + 1, copies, size), dtype),
            next_observations=np.empty((length, copies, size), dtype),
            steps=np.empty((length + 1, copies), np.int64),
            actions=np.empty((length, copies, self._interface.actions.size), np.float32),
            rewards=np.empty((length, copies)),
            terminated=np.empty((length, copies), bool),
            truncated=np.empty((length, copies), bool),
        )

    def _advance(self, outcome: Outcome) -> None:
        self._observations = outcome.observations
        self._steps += 1
        self._require_finite("reward", outcome.rewards)
        self._require_finite("observation", outcome.observations)
        for row in (outcome.terminated | outcome.truncated).nonzero()[0]:
            self._numbers[row] += 1
            self._reset(row)

    def _reset(self, row: int) -> None:
        seed = Stream.EPISODE.task_seed(self._seed, self._copies[row], self._numbers[row])
        self._observations[row], self._steps[row] = self._batch.reset(row, seed), 0
        self._require_finite("observation", self._observations[row : row + 1], row)

    def _replay(self, row: int, episodes: Episodes) -> bool:
        """Repeat a freshly reset copy's actions, and say whether they led to the same place."""
        steps, total, copy = episodes.steps[row], 0.0, slice(row, row + 1)
        actions = [action for rollout in episodes.actions for action in rollout[:, copy]]
        if steps > len(actions):
            return False
        for action in actions[len(actions) - steps :]:
            outcome = self._batch.step(self._interface.actions.decode(action), copy)
            if outcome.terminated[0] or outcome.truncated[0]:
                return False
            self._observations[copy], total = outcome.observations, total + outcome.rewards[0]
        self._steps[row] = steps
        return total == episodes.returns[row] and np.array_equal(self._observations[row], episodes.observations[row])

    def _require_finite(self, name: str, values: np.ndarray, first_row: int = 0) -> None:
        if np.count_nonzero(np.isfinite(values)) == values.size:
            return
        place = tuple(np.argwhere(~np.isfinite(values))[0])
        row = first_row + place[0]
        moment = f"step {self._steps[row]}" if self._steps[row] else "the reset"
        raise TaskError(
            f"The task's {name} is {values[place]} on {moment} of an episode (copy {self._copies[row]}, "
            f"episode {self._numbers[row] + 1}). Make the task return finite numbers."
        )
