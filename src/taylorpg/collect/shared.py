"""The watch on the state that a task's environments share with each other and with the script.

A worker has its own version of that state, so workers are sound only while it is the same there as here, and nothing
changes it.
"""

import random
import sys
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from taylorpg.collect.reach import Reach, Unwatchable
from taylorpg.envs.task import Task


class SharedState:
    """All that a task's code can reach, as it is on construction. Where it cannot be watched, nothing ever changes."""

    def __init__(self, task: Task | None) -> None:
        self._task, self._was_renewed = task, False
        self.problem = ""
        """Why it cannot be watched."""
        self.put_back: Callable[[], object]
        """Makes it again what `changed` compares with."""
        self._look()

    @property
    def is_watched(self) -> bool:
        return self._task is not None

    @property
    def is_as_at_first(self) -> bool:
        return self.is_watched and not self._was_renewed and not self.changed()

    def changed(self) -> str | None:
        """The name of something that is no longer as it was."""
        return next((place.label for place in self.reach.places if not place.is_intact()), None)

    def snapshot(self) -> Callable[[], object]:
        """A function that puts everything back as it is now."""
        undoings = [place.snapshot() for place in self.reach.places]
        return lambda: [undo() for undo in undoings]

    def renew(self) -> None:
        """Take the state as it is now for the one to compare with."""
        if self.changed():
            self._was_renewed = True
            self._look()

    def stop(self) -> None:
        self._task, self.reach.places, self.put_back = None, [], lambda: None

    def _look(self) -> None:
        try:
            self.reach = Reach(self._task)
        except Unwatchable as error:
            self._task, self.reach, self.problem = None, Reach(None), str(error)
        self.put_back = self.snapshot()


class GlobalGenerators:
    """The generators of NumPy, Python and PyTorch that any code may draw from, as they are on construction."""

    def __init__(self) -> None:
        self._kinds: dict[str, Any] = {
            "np.random": (np.random.get_state, np.random.set_state),
            "random": (random.getstate, random.setstate),
        }
        if torch := sys.modules.get("torch"):
            self._kinds["torch's generator"] = (
                lambda: torch.get_rng_state().numpy(),
                lambda state: torch.set_rng_state(torch.from_numpy(state)),
            )
        self._states = {name: read() for name, (read, _) in self._kinds.items()}

    def changed(self) -> str | None:
        dumps = cloudpickle.dumps
        return next(
            (name for name, (read, _) in self._kinds.items() if dumps(read()) != dumps(self._states[name])), None
        )

    def states(self) -> set[bytes]:
        return {cloudpickle.dumps(state) for state in self._states.values()}

    def put_back(self) -> None:
        for name, (_, write) in self._kinds.items():
            write(self._states[name])
