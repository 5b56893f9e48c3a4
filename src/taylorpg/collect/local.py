"""Collecting rollouts from some of a run's environments, in this process."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Started
from taylorpg.collect.ragged import end_to_end
from taylorpg.collect.rollout import Rollout
from taylorpg.envs.batch import Outcome, info_numbers
from taylorpg.envs.failures import fail_at, moment, task_failures
from taylorpg.envs.interface import Interface
from taylorpg.envs.vector import Anchor, Bookmark, VectorEnv
from taylorpg.errors import TaskError
from taylorpg.networks.architecture import Architecture
from taylorpg.seeding import Stream


class LocalCollector:
    def __init__(self, envs: VectorEnv, interface: Interface, seed: int, costs: Sequence[str]) -> None:
        self._costs = costs
        self._envs, self._codec, self._seed = envs, interface.actions, seed
        self._noise = Architecture(interface, hidden=(), observes_time=False).noise
        self._streams: list[int] = []
        self._steps, self._episodes = np.zeros((2, 0), np.int64)

    def start(self, bookmarks: Sequence[Bookmark]) -> Started:
        """Add an environment for each bookmark, to any that are here already."""
        first = len(self._streams)
        with task_failures():
            lost = np.array([not self._envs.add(bookmark) for bookmark in bookmarks], bool)
        self._streams += [bookmark.stream for bookmark in bookmarks]
        self._steps = np.append(self._steps, np.where(lost, 0, [bookmark.steps for bookmark in bookmarks]))
        self._episodes = np.append(self._episodes, lost + np.array([bookmark.number for bookmark in bookmarks], int))
        self._require_finite("observation", self._envs.observations)
        return Started(lost, self._envs.observations[first:].copy(), list(self._envs.new_anchors()[first:]))

    def collect(
        self, controller: Controller, update: int, length: int, memory: Float[np.ndarray, "envs memory"]
    ) -> Rollout:
        """The next steps, until each environment has taken `length` real ones."""
        generators = [Stream.ACTIONS.generator(self._seed, stream, update) for stream in self._streams]
        parts, taken = [], np.zeros(len(generators), int)
        while (missing := length - taken.min()) > 0:
            noise = np.stack([self._noise(rng, missing) for rng in generators], axis=1)
            with task_failures():
                parts.append(self._play(controller, noise, memory))
            taken, memory = taken + parts[-1].is_real.sum(axis=0), parts[-1].memories[1]
        return end_to_end(parts)._replace(anchors=list(self._envs.new_anchors()))

    def apply(self, method: str, name: str, arguments: Sequence[Any]) -> tuple[list[Any], Sequence[Anchor | None]]:
        """What `VectorEnv.apply` gives, and the anchors that it changed."""
        with task_failures():
            return self._envs.apply(method, name, arguments), self._envs.new_anchors()

    def _play(
        self,
        controller: Controller,
        noise: Float[np.ndarray, "time envs draws"],
        memory: Float[np.ndarray, "envs memory"],
    ) -> Rollout:
        envs, codec, length = self._envs, self._codec, len(noise)
        rollout, masks = self._empty_rollout(length, codec.size, memory), None
        memory, controller = rollout.memories[1], controller.for_envs(np.array(self._streams), self._episodes)
        for t in range(length):
            rollout.observations[t], rollout.steps[t] = envs.observations, self._steps
            if (allowed := envs.masks()) is not None:
                masks = np.ones((length, *allowed.shape), bool) if masks is None else masks
                masks[t] = allowed
            if memory.size:
                memory[self._steps == 0] = 0
            rollout.actions[t] = actions = controller.act(envs.observations, self._steps, noise[t], allowed, memory)
            try:
                outcome = envs.step(codec.decode(actions))
            except (Exception, SystemExit) as error:
                # A vector environment does not say which of its environments failed.
                fail_at(error, f"step {', '.join(map(str, self._steps + 1))} of its environments' episodes, in order")
            self._record(rollout, t, outcome)
        rollout.observations[length], rollout.steps[length] = envs.observations, self._steps
        return rollout._replace(masks=masks)

    def _record(self, rollout: Rollout, t: int, outcome: Outcome) -> None:
        rollout.next_observations[t], rollout.rewards[t] = outcome.observations, outcome.rewards
        rollout.terminated[t], rollout.truncated[t] = outcome.terminated, outcome.truncated
        self._steps += 1
        if rollout.costs is not None:
            rollout.costs[t] = [[_cost(info, name) for name in self._costs] for info in outcome.infos]
        if outcome.is_real is not None:
            rollout.is_real[t] = outcome.is_real
            self._steps *= outcome.is_real
        # Python is faster than NumPy on so few numbers.
        if not math.isfinite(sum(outcome.rewards.tolist())):
            self._require_finite("reward", outcome.rewards)
        self._require_finite("observation", outcome.observations)
        for env in outcome.ended():
            self._steps[env] = 0
            self._episodes[env] += 1
            rollout.final_infos[env].append(info_numbers(outcome.infos[env]))
        if self._envs.observations is not outcome.observations:
            self._require_finite("observation", self._envs.observations)

    def close(self) -> None:
        self._envs.close()

    def _empty_rollout(self, length: int, action_size: int, memory: Float[np.ndarray, "envs memory"]) -> Rollout:
        (num_envs, size), dtype = self._envs.observations.shape, self._envs.observations.dtype
        return Rollout(
            observations=np.empty((length + 1, num_envs, size), dtype),
            next_observations=np.empty((length, num_envs, size), dtype),
            steps=np.empty((length + 1, num_envs), np.int64),
            actions=np.empty((length, num_envs, action_size), np.float32),
            rewards=np.empty((length, num_envs)),
            terminated=np.empty((length, num_envs), bool),
            truncated=np.empty((length, num_envs), bool),
            is_real=np.ones((length, num_envs), bool),
            memories=np.stack([memory, memory]),
            masks=None,
            final_infos=[[] for _ in range(num_envs)],
            anchors=[],
            costs=np.empty((length, num_envs, len(self._costs))) if self._costs else None,
        )

    def _require_finite(self, name: str, values: Float[np.ndarray, " envs *size"]) -> None:
        require_finite(name, values, self._steps, self._streams)


def _cost(info: Mapping[str, Any] | None, name: str) -> float:
    if not info or name not in info:
        return math.nan
    if not (number := info_numbers({name: info[name]})):
        raise TaskError(f"info[{name!r}] has a limit, so it must be one finite number, not {info[name]!r}.")
    return number[name]


def require_finite(
    name: str, values: Float[np.ndarray, " envs *size"], steps: Int[np.ndarray, " envs"], streams: Sequence[int]
) -> None:
    if values.dtype == np.uint8 or np.count_nonzero(np.isfinite(values)) == values.size:
        return
    place = tuple(np.argwhere(~np.isfinite(values))[0])
    raise TaskError(
        f"The task's {name} is {values[place]} on {moment(steps[place[0]], streams[place[0]])}. "
        "Make the task return finite numbers."
    )
