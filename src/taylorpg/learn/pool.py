"""Collecting on several cores. Each process takes a whole rollout, so they meet once per update."""

import contextlib
import dataclasses
import itertools
import logging
import pickle
import subprocess
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from taylorpg.envs.task import Task
from taylorpg.errors import RunError, TaskError
from taylorpg.learn.collect import LocalCollector, Restored
from taylorpg.learn.episodes import Episodes
from taylorpg.learn.policy import Policy
from taylorpg.learn.processes import cause_of_death, start_module
from taylorpg.learn.rollout import Rollout
from taylorpg.learn.worker import behaviour

_SECONDS_TO_CLOSE = 2

log = logging.getLogger("taylorpg")


class _Worker:
    def __init__(self, copies: range) -> None:
        self.copies = copies
        self._process: Any = start_module("taylorpg.learn.worker", stdout=subprocess.PIPE)

    def call(self, method: str, *arguments: Any) -> None:
        self._send((method, arguments))

    def result(self) -> Any:
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise RunError(f"A worker process {cause_of_death(self._process.wait())}") from None
        if isinstance(reply, TaskError):
            raise reply
        return reply

    def close(self) -> None:
        self._process.stdout.close()
        self._send(None)
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def _send(self, message: Any) -> None:
        # If the worker has died, `result` says how.
        with contextlib.suppress(OSError):
            self._process.stdin.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._process.stdin.flush()


class Pool:
    """A `Collector` over `workers` processes, of which this process is the first."""

    def __init__(self, task: Task, seed: int, copies: int, workers: int) -> None:
        self._task, self._seed, self._copies = task, seed, copies
        self._local: LocalCollector | None = None
        self._workers: list[_Worker] = []
        if workers == 1:
            return
        try:
            pickled = cloudpickle.dumps((_registry(), task))
        except Exception as error:
            self._work_alone(f"it cannot be pickled ({error})")
            return
        edges = [copies * share // workers for share in range(1, workers + 1)]
        self._workers = [_Worker(range(start, stop)) for start, stop in itertools.pairwise(edges)]
        for worker in self._workers:
            worker.call("open", pickled, seed, worker.copies)

    def restore(self, episodes: Episodes) -> Restored:
        self._check_workers()
        own = range(self._workers[0].copies.start if self._workers else self._copies)
        self._local = LocalCollector(self._task, self._seed, own)
        for worker in self._workers:
            worker.call("restore", episodes.of(worker.copies))
        parts = [self._local.restore(episodes.of(own)), *(worker.result() for worker in self._workers)]
        return Restored(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def collect(self, policy: Policy, update: int, length: int) -> Rollout:
        assert self._local is not None, "restore comes first"
        for worker in self._workers:
            worker.call("collect", policy, update, length)
        own = self._local.collect(policy, update, length)
        return Rollout.side_by_side([own, *(worker.result() for worker in self._workers)])

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()
        if self._local is not None:
            self._local.close()

    def _check_workers(self) -> None:
        """A worker imports modules afresh, and so misses whatever the user's script changed in them."""
        if not self._workers:
            return
        here = behaviour(self._task)
        try:
            there = {worker.result() for worker in self._workers}
        except TaskError as error:
            self._work_alone(f"it cannot be made in another ({error})")
            return
        # A task that differs even from itself ignores its seed, and no process has the better claim.
        if there != {here} and behaviour(self._task) == here:
            self._work_alone("it behaves differently in another, as when a script changes a module's variable")

    def _work_alone(self, reason: str) -> None:
        log.warning("Stepping the task in one process, because %s. Only speed is lost.", reason)
        self.close()


def _registry() -> dict[str, Any]:
    """Gymnasium's registry, with classes from the user's script in place of their names."""
    registry = dict(gym.registry)
    for name, spec in registry.items():
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            creator: Any = gym.envs.registration.load_env_creator(spec.entry_point)
            registry[name] = dataclasses.replace(spec, entry_point=creator)
    return registry
