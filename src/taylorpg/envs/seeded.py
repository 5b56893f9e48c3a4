"""A `VectorEnv` in which every episode has a seed of its own, so that any moment can be reached again by replay."""

from collections.abc import Container

import numpy as np
from jaxtyping import Bool, Float, Shaped

from taylorpg.envs.attributes import Attributes
from taylorpg.envs.batch import Outcome
from taylorpg.envs.locomotion import make_batch
from taylorpg.envs.task import Task
from taylorpg.envs.vector import Anchor, Bookmark
from taylorpg.seeding import Stream

# Another kind of processor rounds otherwise, which is no reason to drop an episode.
_REPLAY_TOLERANCE = 1e-9


class SeededEnvs:
    """An environment's steps depend on the seed and its own stream, never on which others are here.

    Args:
        most: How many may be added.
        shared: The ids of objects that are the script's and no one environment's.
    """

    def __init__(self, task: Task, seed: int, most: int, shared: Container[int] = ()) -> None:
        self._actions, self._seed, self._shared = task.interface.actions, seed, shared
        self._batch = make_batch(task, most)
        self.observations = np.zeros((0, task.interface.observations.size), task.interface.observations.dtype)
        self._streams: list[int] = []
        self._numbers: list[int] = []
        self._attributes: list[Attributes] = []
        self._clock = 0
        self._anchored_at: list[int] = []
        self._anchors: dict[int, tuple[int, bytes]] = {}

    def add(self, bookmark: Bookmark) -> bool:
        index, anchor = len(self._streams), bookmark.anchor
        env = self._batch.add()
        self._streams.append(bookmark.stream)
        self._numbers.append(0)
        self._anchored_at.append(self._clock - anchor.age)
        # Also when resuming, since tasks set things up on their first reset, such as a simulator's connection.
        observation = self._reset(index, 0)
        self._attributes.append(Attributes(env, self._shared))
        if anchor.number:
            self._attributes[index].restore(anchor.attributes)
            observation = self._reset(index, anchor.number)
        replayed = self._replay(index, bookmark, observation) if bookmark.observation.size else observation
        observation = self._anchored_reset(index, bookmark.number + 1) if replayed is None else replayed
        self.observations = np.vstack([self.observations, observation])
        return replayed is not None

    def masks(self) -> Bool[np.ndarray, "envs choices"] | None:
        return self._batch.masks()

    def step(self, actions: Shaped[np.ndarray, " envs *shape"]) -> Outcome:
        outcome = self._batch.step(actions)
        self._clock += 1
        ended = (outcome.terminated | outcome.truncated).nonzero()[0].tolist()
        self.observations = outcome.observations.copy() if ended else outcome.observations
        for index in ended:
            is_due = self._clock - self._anchored_at[index] >= self._attributes[index].spacing
            self.observations[index] = (self._anchored_reset if is_due else self._reset)(
                index, self._numbers[index] + 1
            )
        return outcome

    def new_anchors(self) -> list[Anchor | None]:
        anchors: list[Anchor | None] = [None] * len(self._streams)
        while self._anchors:
            index, (number, attributes) = self._anchors.popitem()
            anchors[index] = Anchor(number, self._clock - self._anchored_at[index], attributes)
        return anchors

    def close(self) -> None:
        self._batch.close()

    def _reset(self, index: int, number: int) -> Float[np.ndarray, " size"]:
        self._numbers[index] = number
        return self._batch.reset(index, Stream.EPISODE.task_seed(self._seed, self._streams[index], number))

    def _anchored_reset(self, index: int, number: int) -> Float[np.ndarray, " size"]:
        observation, attributes = self._attributes[index].saved_across(lambda: self._reset(index, number))
        self._anchors[index], self._anchored_at[index] = (number, attributes), self._clock
        return observation

    def _replay(
        self, index: int, bookmark: Bookmark, observation: Float[np.ndarray, " size"]
    ) -> Float[np.ndarray, " size"] | None:
        """Repeat the actions since the anchor. The observation that they lead to, if it is the bookmark's."""
        if bookmark.anchor.age > len(bookmark.actions):
            return None
        steps, total = 0, 0.0
        for action in bookmark.actions[len(bookmark.actions) - bookmark.anchor.age :]:
            outcome = self._batch.step(self._actions.decode(action[None]), index)
            observation, steps, total = outcome.observations[0], steps + 1, total + outcome.rewards[0]
            if outcome.terminated[0] or outcome.truncated[0]:
                observation, steps, total = self._reset(index, self._numbers[index] + 1), 0, 0.0
        found, stored = np.append(observation, total), np.append(bookmark.observation, bookmark.total_reward)
        same_step = (self._numbers[index], steps) == (bookmark.number, bookmark.steps)
        return observation if same_step and np.allclose(found, stored, _REPLAY_TOLERANCE, 0) else None
