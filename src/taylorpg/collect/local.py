"""Collecting rollouts from some of a run's environments, in this process."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from jaxtyping import Float

from taylorpg.collect.episodes import Started
from taylorpg.collect.rollout import Rollout
from taylorpg.envs.failures import task_failures
from taylorpg.envs.vector import Bookmark, VectorEnv
from taylorpg.errors import TaskError
from taylorpg.networks.policy import Policy
from taylorpg.seeding import Stream


class LocalCollector:
    def __init__(self, envs: VectorEnv, seed: int) -> None:
        self._envs, self._seed = envs, seed
        self._streams: list[int] = []
        self._steps = np.zeros(0, np.int64)

    def start(self, bookmarks: Sequence[Bookmark]) -> Started:
        """Add an environment for each bookmark, to any that are here already."""
        first = len(self._streams)
        with task_failures():
            lost = np.array([not self._envs.add(bookmark) for bookmark in bookmarks], bool)
        self._streams += [bookmark.stream for bookmark in bookmarks]
        self._steps = np.append(self._steps, np.where(lost, 0, [bookmark.steps for bookmark in bookmarks]))
        self._require_finite("observation", self._envs.observations)
        return Started(lost, self._envs.observations[first:].copy(), list(self._envs.new_anchors()[first:]))

    def collect(self, policy: Policy, update: int, length: int) -> Rollout:
        """The next `length` steps of each environment."""
        envs, decode = self._envs, policy.architecture.interface.actions.decode
        generators = (Stream.ACTIONS.generator(self._seed, stream, update) for stream in self._streams)
        noise = np.stack([policy.architecture.noise(rng, length) for rng in generators], axis=1)
        rollout, masks = self._empty_rollout(length, policy.architecture.interface.actions.size), None
        with task_failures():
            for t in range(length):
                rollout.observations[t], rollout.steps[t] = envs.observations, self._steps
                if (allowed := envs.masks()) is not None:
                    masks = np.ones((length, *allowed.shape), bool) if masks is None else masks
                    masks[t] = allowed
                rollout.actions[t] = actions = policy.act(envs.observations, self._steps, noise[t], allowed)
                outcome = envs.step(decode(actions))
                rollout.next_observations[t], rollout.rewards[t] = outcome.observations, outcome.rewards
                rollout.terminated[t], rollout.truncated[t] = outcome.terminated, outcome.truncated
                self._steps += 1
                self._require_finite("reward", outcome.rewards)
                self._require_finite("observation", outcome.observations)
                for env in (outcome.terminated | outcome.truncated).nonzero()[0].tolist():
                    self._steps[env] = 0
                    rollout.final_infos[env].append(_numbers(outcome.infos[env]))
                if envs.observations is not outcome.observations:
                    self._require_finite("observation", envs.observations)
        rollout.observations[length], rollout.steps[length] = envs.observations, self._steps
        return rollout._replace(masks=masks, anchors=list(envs.new_anchors()))

    def close(self) -> None:
        self._envs.close()

    def _empty_rollout(self, length: int, action_size: int) -> Rollout:
        (num_envs, size), dtype = self._envs.observations.shape, self._envs.observations.dtype
        return Rollout(
            observations=np.empty((length + 1, num_envs, size), dtype),
            next_observations=np.empty((length, num_envs, size), dtype),
            steps=np.empty((length + 1, num_envs), np.int64),
            actions=np.empty((length, num_envs, action_size), np.float32),
            rewards=np.empty((length, num_envs)),
            terminated=np.empty((length, num_envs), bool),
            truncated=np.empty((length, num_envs), bool),
            masks=None,
            final_infos=[[] for _ in range(num_envs)],
            anchors=[],
        )

    def _require_finite(self, name: str, values: Float[np.ndarray, " envs *size"]) -> None:
        if np.count_nonzero(np.isfinite(values)) == values.size:
            return
        place = tuple(np.argwhere(~np.isfinite(values))[0])
        moment = f"step {self._steps[place[0]]}" if self._steps[place[0]] else "the reset"
        raise TaskError(
            f"The task's {name} is {values[place]} on {moment} of an episode, in environment "
            f"{self._streams[place[0]]}. Make the task return finite numbers."
        )


def _numbers(info: Mapping[str, Any] | None) -> dict[str, float]:
    """The rest of an info may be large, or impossible to send from a worker."""
    return {key: float(value) for key, value in (info or {}).items() if isinstance(value, Real | np.bool_)}
