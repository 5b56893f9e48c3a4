"""What each extra collecting process does."""

import contextlib
import dataclasses
import importlib
import pickle
from collections.abc import Sequence
from typing import Any

import cloudpickle
import gymnasium as gym

from taylorpg.collect.episodes import Started
from taylorpg.collect.independence import Trial, first_trial
from taylorpg.collect.local import LocalCollector
from taylorpg.collect.rollout import Rollout
from taylorpg.collect.shared import GlobalGenerators, SharedState
from taylorpg.envs.failures import close_env
from taylorpg.envs.seeded import SeededEnvs
from taylorpg.envs.vector import Bookmark
from taylorpg.seeding import Seating
from taylorpg.system.interrupts import Interrupts


def pickled_registry() -> dict[str, bytes]:
    """Gymnasium's registry entry by entry, with classes from the user's script in place of their names."""
    registry = dict.fromkeys(gym.registry, b"")
    for name, spec in list(gym.registry.items()):
        with contextlib.suppress(Exception):
            if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
                creator: Any = gym.envs.registration.load_env_creator(spec.entry_point)
                spec = dataclasses.replace(spec, entry_point=creator)
            registry[name] = cloudpickle.dumps(spec)
    return registry


class Worker:
    """`start` and `collect` also give the name of any shared state that they changed."""

    def __init__(self) -> None:
        # Schedulers signal every process of a job. The parent saves, and then ends its workers.
        Interrupts().hold_for_good()
        self._collector: LocalCollector | None = None

    def open(self, pickled_task: bytes, modules: Sequence[str]) -> dict[str, str]:
        """A description of the task's shared state as it is here."""
        self._task, registry = pickle.loads(pickled_task)
        for module in modules:
            importlib.import_module(module)
        for name, spec in registry.items():
            # One that cannot be had here matters only if the task makes it, and must then fail.
            gym.registry.pop(name, None)
            with contextlib.suppress(Exception):
                gym.registry[name] = pickle.loads(spec)
        # The parent has made one too, and so filled whatever the first one fills.
        close_env(self._task.make())
        self._shared, self._generators = SharedState(self._task), GlobalGenerators()
        return self._shared.reach.description

    def first_trial(self, length: int) -> Trial:
        return first_trial(self._task, length)

    def start(
        self, seed: int, seating: Seating, bookmarks: Sequence[Bookmark], as_objects: bool
    ) -> tuple[Started, str | None]:
        self.close()
        envs = SeededEnvs(self._task, seed, len(bookmarks), self._shared.reach.objects, as_objects, seating=seating)
        self._collector = LocalCollector(envs, self._task.interface, seed, [*self._task.settings.limits])
        return self._collector.start(bookmarks), self._changed()

    def collect(self, pickled_arguments: bytes, memory: Any) -> tuple[Rollout, str | None]:
        assert self._collector, "start comes first"
        controller, update, length = pickle.loads(pickled_arguments)
        return self._collector.collect(controller, update, length, memory), self._changed()

    def apply(self, method: str, name: str, pickled_arguments: bytes) -> bytes:
        assert self._collector, "start comes first"
        return cloudpickle.dumps(self._collector.apply(method, name, pickle.loads(pickled_arguments)))

    def close(self) -> None:
        if self._collector:
            self._collector.close()

    def _changed(self) -> str | None:
        return self._shared.changed() or self._generators.changed()
