"""Short, repeatable spells of random play in one environment, and the generators that must be held still for them."""

import copy
import time
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from jaxtyping import Float

from taylorpg.collect.shared import GlobalGenerators
from taylorpg.envs.batch import checked_reset
from taylorpg.envs.masks import MaskReader
from taylorpg.envs.plain import Encoder, copy_into
from taylorpg.envs.task import Task
from taylorpg.networks.architecture import Architecture

# A shorter wait is not worth a process.
_LEAST_WAIT, _MOST_WORK = 5e-4, 0.25

Row = Float[np.ndarray, " size+2"]


class RandomPlay:
    """Seeds and actions that are the same after each `begin`, within the task's masks."""

    def __init__(self, task: Task, env: gym.Env) -> None:
        self.env, self._interface = env, task.interface
        self._architecture = Architecture(task.interface, hidden=(), observes_time=False)
        self._read_mask = MaskReader(env, task.interface.actions, task.settings.action_masks)
        self.begin(0, 0)

    def begin(self, seeds: int, actions: int) -> None:
        self._seeds, self._noise = np.random.default_rng([seeds, 0]), np.random.default_rng([actions, 1])
        self.steps: int | None = None
        """Of the episode; None between episodes."""

    def reset(self) -> Row:
        self._latest, self.steps = checked_reset(self.env, int(self._seeds.integers(2**31))), 0
        return self._row(0, False)

    def move(self) -> Row:
        """The observation, reward and end of a step; or of a reset, if the episode is over."""
        if self.steps is None:
            return self.reset()
        architecture, mask = self._architecture, self._read_mask(*self._latest)
        outputs, log_std = np.zeros((1, architecture.outputs), "f"), np.zeros(architecture.box_size, "f")
        distribution = architecture.distribution(outputs, log_std, None if mask is None else mask[None])
        (action,) = self._interface.actions.decode(distribution.sample(architecture.noise(self._noise, 1)))
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._latest, self.steps = (observation, info), None if terminated or truncated else self.steps + 1
        return self._row(reward, self.steps is None)

    def trial(self, length: int, seed: int = 0, between: Callable[[int], None] = lambda steps: None) -> Iterator[Row]:
        """`seed` picks the episodes, and never the actions. `between` is called before each step."""
        self.begin(seed, 0)
        for _ in range(length):
            if self.steps is not None:
                between(self.steps)
            yield self.move()

    def _row(self, reward: Any, ended: bool) -> Row:
        observation = self._interface.observations.encode_each([self._latest[0]])[0]
        return np.append(observation, [np.asarray(reward, float).item(), ended])


class Stopwatch:
    """Tells, from its construction on, whether this process has mostly waited, as for a device or a server."""

    def __init__(self) -> None:
        self._start = self._read()

    def has_waited(self, times: int) -> bool:
        seconds, work, sleeps = self._read() - self._start
        # On a busy machine a process also gets little time, but it does not give that up by choice.
        return bool(seconds > times * _LEAST_WAIT and work < _MOST_WORK * seconds and sleeps >= times / 2)

    def _read(self) -> np.ndarray:
        return np.array([time.perf_counter(), time.process_time(), psutil.Process().num_ctx_switches().voluntary])


class Generators:
    """The global generators and some others, as they are on construction."""

    def __init__(self, others: list[Any]) -> None:
        self._global, self._copies = GlobalGenerators(), copy.deepcopy(others)

    def put_back(self, others: list[Any]) -> None:
        """Into the same generators, or those that have taken their places."""
        self._global.put_back()
        self.put_back_others(others)

    def put_back_others(self, others: list[Any]) -> None:
        for generator, earlier in zip(others, self._copies, strict=False):
            copy_into(generator, earlier)


def states_of(generators: list[Any]) -> set[str | bytes]:
    """Of these and of the global ones."""
    return {*(repr(Encoder()(generator)) for generator in generators), *GlobalGenerators().states()}
