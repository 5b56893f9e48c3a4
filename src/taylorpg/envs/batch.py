"""Several copies of a task, stepped together. Nothing here resets by itself."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from taylorpg.envs.task import Task
from taylorpg.errors import SettingError, TaskError

ALL = slice(None)


class Outcome(NamedTuple):
    """What one step gave, with a row for each copy that was stepped."""

    observations: np.ndarray
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Batch(Protocol):
    def reset(self, copy: int, seed: int) -> np.ndarray:
        """Start an episode in one copy, and return its flat observation."""

    def step(self, actions: np.ndarray, copies: slice = ALL) -> Outcome:
        """Step `copies`, each with its row of `actions`, which lie in the task's own space."""

    def close(self) -> None: ...


class GymnasiumBatch:
    """Any task, through Gymnasium's own `reset` and `step`."""

    def __init__(self, task: Task, size: int) -> None:
        self._codec = task.interface.observations
        self._envs = [task.make() for _ in range(size)]
        if len({id(env.unwrapped) for env in self._envs}) < size:
            raise TaskError("The factory returned the same environment twice. It must make a new one each call.")

    def reset(self, copy: int, seed: int) -> np.ndarray:
        result = self._envs[copy].reset(seed=seed)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise SettingError("reset must return (observation, info).")
        return self._codec.encode_each([result[0]])[0]

    def step(self, actions: np.ndarray, copies: slice = ALL) -> Outcome:
        results = [env.step(action) for env, action in zip(self._envs[copies], actions, strict=True)]
        if len(results[0]) != 5:
            raise SettingError("step must return (observation, reward, terminated, truncated, info).")
        observations, rewards, terminated, truncated, _ = zip(*results, strict=True)
        return Outcome(
            self._codec.encode_each(observations),
            _one_each("reward", rewards, np.float64),
            _one_each("terminated", terminated, np.bool_),
            _one_each("truncated", truncated, np.bool_),
        )

    def close(self) -> None:
        for env in self._envs:
            env.close()


def _one_each(name: str, values: Sequence[object], dtype: type) -> np.ndarray:
    try:
        return np.array(values, dtype).reshape(len(values))
    except (ValueError, TypeError):
        # Tasks that compute with their action often return an array of one number on some steps only.
        if any(np.size(value) != 1 for value in values):  # type: ignore[arg-type]
            raise SettingError(f"{name} must be one number, not {values[0]!r}.") from None
        return np.array([np.asarray(value).item() for value in values], dtype)
