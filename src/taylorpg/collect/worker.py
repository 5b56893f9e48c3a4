"""What each extra collecting process does."""

import importlib
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import gymnasium as gym

from taylorpg.collect.episodes import Started
from taylorpg.collect.local import LocalCollector
from taylorpg.collect.rollout import Rollout
from taylorpg.collect.shared import GlobalGenerators, SharedState
from taylorpg.envs.seeded import SeededEnvs
from taylorpg.envs.vector import Bookmark
from taylorpg.system.interrupts import Interrupts


class Worker:
    """`start` and `collect` also give the name of any shared state that they changed."""

    def __init__(self) -> None:
        # Schedulers signal every process of a job. The parent saves, and then ends its workers.
        Interrupts().hold_for_good()
        self._collector: LocalCollector | None = None

    def open(self, pickled_task: bytes, modules: Sequence[str]) -> dict[str, str]:
        """A description of the task's shared state as it is here."""
        registry, self._task = pickle.loads(pickled_task)
        for module in modules:
            importlib.import_module(module)
        gym.registry.update(registry)
        self._shared, self._generators = SharedState(self._task), GlobalGenerators()
        return self._shared.description

    def start(self, seed: int, bookmarks: Sequence[Bookmark], as_objects: bool) -> tuple[Started, str | None]:
        self.close()
        envs = SeededEnvs(self._task, seed, len(bookmarks), self._shared.objects, as_objects)
        self._collector = LocalCollector(envs, seed)
        return self._collector.start(bookmarks), self._changed()

    def collect(self, *arguments: Any) -> tuple[Rollout, str | None]:
        assert self._collector, "start comes first"
        return self._collector.collect(*arguments), self._changed()

    def apply(self, method: str, name: str, pickled_arguments: bytes) -> bytes:
        assert self._collector, "start comes first"
        return cloudpickle.dumps(self._collector.apply(method, name, pickle.loads(pickled_arguments)))

    def close(self) -> None:
        if self._collector:
            self._collector.close()

    def _changed(self) -> str | None:
        return self._shared.changed() or self._generators.changed()
