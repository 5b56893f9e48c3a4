"""A `VectorEnv` in which every episode has a seed of its own, so that re-simulation can reach any moment again."""

import copy
import traceback
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from jaxtyping import Bool

from taylorpg.envs.attributes import Attributes, Saved
from taylorpg.envs.batch import GymnasiumBatch, Outcome
from taylorpg.envs.failures import fail_at, moment
from taylorpg.envs.locomotion import make_batch
from taylorpg.envs.observations import Rows
from taylorpg.envs.task import Task
from taylorpg.envs.vector import Anchor, Bookmark
from taylorpg.errors import TaskError
from taylorpg.seeding import ONE_PLAYER, Seating

# Another kind of processor rounds otherwise, which is no reason to drop an episode.
_TOLERANCE = 1e-9


@dataclass
class _Member:
    """One environment."""

    env: gym.Env | None
    stream: int
    anchored_at: int
    """On the clock of all steps so far."""
    anchor_number: int
    saved: Saved
    number: int = 0
    """Of its episode."""
    began_at: int = 0
    """When that episode did, on the same clock."""
    has_news: bool = False
    attributes: Attributes = field(init=False)


class SeededEnvs:
    """An environment's steps depend on the seed and its own stream, never on which others are here.

    Args:
        most: How many may be added.
        shared: The ids of objects that are the script's and no one environment's.
        as_objects: Whether each must be a Gymnasium environment, which `apply` needs.
        anchors_all: Whether every episode is an anchor, which keeps each re-simulation short.
    """

    def __init__(
        self,
        task: Task,
        seed: int,
        most: int,
        shared: Container[int] = (),
        as_objects: bool = False,
        anchors_all: bool = False,
        seating: Seating = ONE_PLAYER,
    ) -> None:
        self._actions, self._seed, self._shared = task.interface.actions, seed, shared
        self._codec, self._anchors_all, self._seating = task.interface.observations, anchors_all, seating
        self._batch = GymnasiumBatch(task) if as_objects else make_batch(task, most)
        # Each seeded reset of an Atari game loads its ROM again, which takes longer than a short episode.
        self._seeds_anchors_only = task.classes[0].__module__.startswith("ale_py")
        self.observations = task.interface.observations.empty(0)
        self._members: list[_Member] = []
        self._clock = 0

    def add(self, bookmark: Bookmark) -> bool:
        index, anchor = len(self._members), bookmark.anchor
        saved = Saved.from_bytes(anchor.attributes)
        member = _Member(self._batch.add(), bookmark.stream, self._clock - anchor.age, anchor.number, saved)
        self._members.append(member)
        # Also when resuming, since tasks set things up on their first reset, such as a simulator's connection.
        observation = self._reset(index, 0, is_anchor=True)
        member.attributes = Attributes(member.env, self._shared)
        if anchor.number:
            member.attributes.restore(saved.changed)
            member.attributes.space_for(saved.changed)
            observation = self._reset(index, anchor.number, is_anchor=True)
        reached = self._resimulate(index, bookmark, observation) if bookmark.observation.size else observation
        if reached is None:
            for _, changed in saved.events:
                member.attributes.restore(changed)
        observation = self._anchored_reset(index, bookmark.number + 1) if reached is None else reached
        self.observations = np.vstack([self.observations, observation])
        return reached is not None

    def masks(self) -> Bool[np.ndarray, "envs choices"] | None:
        return self._batch.masks()

    def step(self, actions: Any) -> Outcome:
        try:
            outcome = self._batch.step(actions)
        except (Exception, SystemExit) as error:
            if member := self._culprit(error):
                fail_at(error, moment(self._clock - member.began_at + 1, member.stream))
            raise
        self._clock += 1
        ended = outcome.ended()
        self.observations = outcome.observations.copy() if ended else outcome.observations
        for index in ended:
            member = self._members[index]
            is_due = self._anchors_all or self._clock - member.anchored_at >= member.attributes.spacing
            self.observations[index] = (self._anchored_reset if is_due else self._reset)(index, member.number + 1)
        return outcome

    def apply(self, method: str, name: str, arguments: Sequence[Any]) -> list[Any]:
        if method == "get_attr":
            return [_apply(member.env, method, name, None) for member in self._members]
        results, sets = [], name if method == "set_attr" else None
        for member, argument in zip(self._members, arguments, strict=True):
            action = partial(_apply, member.env, method, name, argument)
            result, changed, hidden = member.attributes.changed_by(action, sets)
            results.append(result)
            if changed or hidden:
                events = [*member.saved.events, [self._clock - member.anchored_at, changed]]
                member.saved = Saved(member.saved.changed, sorted({*member.saved.hidden, *hidden}), events)
                member.has_news = True
        return results

    def new_anchors(self) -> list[Anchor | None]:
        anchors: list[Anchor | None] = []
        for member in self._members:
            age = self._clock - member.anchored_at
            anchors.append(Anchor(member.anchor_number, age, member.saved.to_bytes()) if member.has_news else None)
            member.has_news = False
        return anchors

    def close(self) -> None:
        self._batch.close()

    def _reset(self, index: int, number: int, is_anchor: bool = False) -> Rows:
        member = self._members[index]
        member.number, member.began_at = number, self._clock
        is_seeded = is_anchor or not self._seeds_anchors_only
        seed = self._seating.episode_seed(self._seed, member.stream, number) if is_seeded else None
        try:
            return self._batch.reset(index, seed)
        except (Exception, SystemExit) as error:
            fail_at(error, moment(0, member.stream))

    def _culprit(self, error: BaseException) -> _Member | None:
        """Whose step raised `error`, or returned what caused it. Working that out afterwards keeps steps fast."""
        if not isinstance(self._batch, GymnasiumBatch):
            return None
        running = {id(frame.f_locals.get("self")) for frame, _ in traceback.walk_tb(error.__traceback__)}
        raised = (member for member in self._members if id(member.env) in running)
        results = zip(self._members, self._batch.latest, strict=True)
        return next(raised, None) or next((member for member, result in results if not self._is_sound(result)), None)

    def _is_sound(self, result: Any) -> bool:
        try:
            observation, reward, terminated, truncated, _ = result
            self._codec.encode_each([observation])
            return all(np.asarray(number, float).size == 1 for number in (reward, terminated, truncated))
        except Exception:
            return False

    def _anchored_reset(self, index: int, number: int) -> Rows:
        member = self._members[index]
        observation, member.saved = member.attributes.saved_across(lambda: self._reset(index, number, is_anchor=True))
        member.anchor_number, member.anchored_at, member.has_news = number, self._clock, True
        return observation

    def _resimulate(self, index: int, bookmark: Bookmark, observation: Rows) -> Rows | None:
        """Repeat what has happened since the anchor. The observation that it leads to, if that is the bookmark's."""
        member, age = self._members[index], bookmark.anchor.age
        if age > len(bookmark.actions):
            return None
        changes = defaultdict[int, list[Any]](list)
        for time, changed in member.saved.events:
            changes[time].append(changed)
        steps, total = 0, 0.0
        for time, action in enumerate(bookmark.actions[len(bookmark.actions) - age :]):
            for changed in changes.get(time, []):
                member.attributes.restore(changed)
            outcome = self._batch.step(self._actions.decode(action[None]), index)
            observation, steps, total = outcome.observations[0], steps + 1, total + outcome.rewards[0]
            if outcome.terminated[0] or outcome.truncated[0]:
                observation, steps, total = self._reset(index, member.number + 1), 0, 0.0
        for changed in changes[age]:
            member.attributes.restore(changed)
        member.began_at = self._clock - steps
        found, stored = np.append(observation, total), np.append(bookmark.observation, bookmark.total_reward)
        same_step = (member.number, steps) == (bookmark.number, bookmark.steps)
        return observation if same_step and np.allclose(found, stored, _TOLERANCE, 0) else None


def _apply(env: Any, method: str, name: str, argument: Any) -> Any:
    if not env.has_wrapper_attr(name):
        raise TaskError(f"The task has no attribute {name!r}. Check its spelling, or set it in __init__.")
    if method == "set_attr":
        # Each gets its own, as it would in a worker.
        return env.set_wrapper_attr(name, copy.deepcopy(argument))
    found = env.get_wrapper_attr(name)
    if method == "call" and callable(found):
        args, kwargs = copy.deepcopy(argument)
        return found(*args, **kwargs)
    return found
