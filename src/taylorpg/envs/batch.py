"""Several environments that are stepped together, and each reset by itself when asked."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np
from jaxtyping import Bool, Float, Shaped

from taylorpg.envs.failures import OLD_API, close_env
from taylorpg.envs.masks import MASK_NAMES, MaskReader
from taylorpg.envs.task import Task
from taylorpg.errors import SettingError, TaskError


class Outcome(NamedTuple):
    """What one step gave, before any reset."""

    observations: Shaped[np.ndarray, "envs size"]
    rewards: Float[np.ndarray, " envs"]
    terminated: Bool[np.ndarray, " envs"]
    truncated: Bool[np.ndarray, " envs"]
    infos: Sequence[dict[str, Any]]
    is_real: Bool[np.ndarray, " envs"] | None = None
    """False where the step was spent on a reset, for a source that does that."""

    def ended(self) -> list[int]:
        """The environments whose episode it ended."""
        if True in self.terminated.tolist() or True in self.truncated.tolist():
            return np.flatnonzero(self.terminated | self.truncated).tolist()
        return []


class Batch(Protocol):
    def add(self) -> gym.Env | None:
        """Make one more environment, and return it if it is an object that can carry state between episodes."""

    def reset(self, index: int, seed: int | None) -> Float[np.ndarray, " size"]:
        """Start an episode in one environment, and return its flat observation."""

    def step(self, actions: Any, first: int = 0) -> Outcome:
        """Step the environments from `first` on, one for each action. Actions lie in the task's own space."""

    def masks(self) -> Bool[np.ndarray, "envs choices"] | None:
        """The actions that each environment now allows, if the task says."""

    def close(self) -> None: ...


class GymnasiumBatch:
    """Any task, through Gymnasium's own `reset` and `step`."""

    def __init__(self, task: Task) -> None:
        self._task, self._codec = task, task.interface.observations
        self._envs: list[gym.Env] = []
        self._readers: list[MaskReader] = []
        self.latest: list[tuple[Any, ...]] = []
        """What each environment's last `reset` or `step` returned."""
        self._has_masks = False

    def add(self) -> gym.Env:
        try:
            env = self._task.make()
        except TaskError as error:
            if not self._envs:
                raise
            raise TaskError(
                f"{error} The first one was made. If only one can exist at a time, set envs=1 (--envs 1)."
            ) from error
        if any(env.unwrapped is other.unwrapped for other in self._envs):
            raise TaskError(
                "The factory returned the same environment twice. It must make a new one each call. "
                "If only one can exist, set envs=1 (--envs 1)."
            )
        self._envs.append(env)
        self._readers.append(MaskReader(env, self._task.interface.actions, self._task.settings.action_masks))
        self.latest.append(())
        return env

    def reset(self, index: int, seed: int | None) -> Float[np.ndarray, " size"]:
        is_first, reader = not self.latest[0], self._readers[index]
        self.latest[index] = observation, info = checked_reset(self._envs[index], seed)
        # A worker's copy of the task has no offspring, and would only repeat the warning.
        if is_first and self._task.offspring:
            reader.warn_of_unread(info)
        self._has_masks = self._has_masks or reader.has_source(info)
        return self._codec.encode_each([observation])[0]

    def step(self, actions: Any, first: int = 0) -> Outcome:
        rows = slice(first, first + len(actions))
        self.latest[rows] = results = [env.step(action) for env, action in zip(self._envs[rows], actions, strict=True)]
        if len(results[0]) != 5:
            raise TaskError(f"The task's step returned {len(results[0])} values. {OLD_API}")
        observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
        # Some tasks give their first mask only after a step.
        self._has_masks = self._has_masks or not all(map(MASK_NAMES.isdisjoint, filter(None, infos)))
        return Outcome(
            self._codec.encode_each(observations),
            _one_each("reward", rewards, np.float64),
            _one_each("terminated", terminated, np.bool_),
            _one_each("truncated", truncated, np.bool_),
            infos,
        )

    def masks(self) -> Bool[np.ndarray, "envs choices"] | None:
        if not self._has_masks:
            return None
        masks = [reader(latest[0], latest[-1]) for reader, latest in zip(self._readers, self.latest, strict=True)]
        if all(mask is None for mask in masks):
            return None
        allowed = np.ones(sum(self._task.interface.actions.choices), bool)
        return np.array([allowed if mask is None else mask for mask in masks])

    def close(self) -> None:
        while self._envs:
            close_env(self._envs.pop())


def checked_reset(env: gym.Env, seed: int | None) -> tuple[Any, dict[str, Any]]:
    result = env.reset(seed=seed)
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise TaskError(f"The task's reset did not return (observation, info). {OLD_API}")
    return result


def info_numbers(info: Mapping[str, Any] | None) -> dict[str, float]:
    """The rest of an info may be large, or impossible to send from a worker."""
    numbers = {}
    for key, value in (info or {}).items():
        # Evaluation asks this on every step, and the test for any real number is slow.
        if not isinstance(value, float):
            value = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
        if isinstance(value, (float, Real)) and math.isfinite(value):
            numbers[str(key)] = float(value)
    return numbers


def _one_each(name: str, values: Sequence[object], dtype: type) -> Shaped[np.ndarray, " envs"]:
    try:
        return np.array(values, dtype).reshape(len(values))
    except (ValueError, TypeError):
        # Tasks that compute with their action often return an array of one number on some steps only.
        if any(np.size(value) != 1 for value in values):  # type: ignore[arg-type]
            raise SettingError(f"{name} must be one number, not {values[0]!r}.") from None
        return np.array([np.asarray(value).item() for value in values], dtype)
