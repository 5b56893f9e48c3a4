"""The lifetime of the processes that step some of a run's environments."""

import itertools
import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cloudpickle

from taylorpg.collect.worker import Worker, pickled_registry
from taylorpg.envs.task import Task
from taylorpg.system.processes import Child

_SECONDS_IF_BUSY, _SECONDS_IF_IDLE = 2, 30


class Workers:
    """None at first. Every `call`, and `open`, must be followed by `results`."""

    def __init__(self) -> None:
        self._shares: dict[Child, range] = {}
        self._busy = False

    def __bool__(self) -> bool:
        return bool(self._shares)

    @property
    def envs(self) -> int:
        """How many they step in all."""
        return sum(map(len, self._shares.values()))

    def open(self, task: Task, modules: Sequence[str], edges: Sequence[int]) -> None:
        """Have one load the task for each range of environments between `edges`.

        Raises:
            pickle.PicklingError: The task cannot be sent.
        """
        try:
            pickled = cloudpickle.dumps((task, pickled_registry()))
        except Exception as error:
            raise pickle.PicklingError(str(error)) from error
        for start, stop in itertools.pairwise(edges):
            self._shares[Child(Worker, "worker")] = range(start, stop)
        for child in self._shares:
            child.call("open", pickled, modules)

    def call(self, method: str, arguments: Callable[[range], tuple[Any, ...]]) -> None:
        """Start a method of `Worker` in each, with the arguments for its environments."""
        self._busy = True
        for child, envs in self._shares.items():
            child.call(method, *arguments(envs))

    def results(self) -> list[Any]:
        replies = [child.result() for child in self._shares]
        self._busy = False
        return replies

    def in_turn(self, method: str, arguments: Callable[[range], tuple[Any, ...]]) -> Iterator[Any]:
        """Each one's result. If one fails, no other owes an answer."""
        for child, envs in self._shares.items():
            child.call(method, *arguments(envs))
            yield child.result()

    def close(self) -> None:
        while self._shares:
            self._shares.popitem()[0].close(_SECONDS_IF_BUSY if self._busy else _SECONDS_IF_IDLE)
