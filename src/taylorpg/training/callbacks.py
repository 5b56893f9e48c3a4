"""A run's callbacks: checking them, calling them, and noting which of them a `resume` needs again."""

import inspect
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from taylorpg.errors import SettingError
from taylorpg.storage.files import write_whole
from taylorpg.storage.run import RunFolder
from taylorpg.training.progress import Callback, Progress

log = logging.getLogger("taylorpg")


def checked_callbacks(given: Callback | Sequence[Callback] | None) -> list[Callback]:
    """A mistake in one should not wait for the first update to be found."""
    callbacks: list[Any] = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for callback in callbacks:
        try:
            inspect.signature(callback).bind(None)
        except TypeError:
            raise SettingError(
                f"A callback must be a function of one argument, the Progress after each update, not {callback!r}."
            ) from None
        except ValueError:
            continue  # Some built-in functions have no signature to check.
    return callbacks


class Callbacks:
    """A run cannot store its callbacks, so it keeps their names, to tell a later `resume` that lacks them.

    Args:
        is_untouched: Whether the script is known to have changed nothing that the environments share.
    """

    def __init__(
        self, run: RunFolder, callbacks: list[Callback], displays: list[Callback], is_untouched: Callable[[], bool]
    ) -> None:
        self._file, self._callbacks = run.path / "callbacks.txt", callbacks
        self._displays, self._is_untouched = displays, is_untouched
        self._reached_the_task: set[int] = set()

    def say_which_are_missing(self) -> list[str]:
        earlier = self._file.read_text("utf-8").split() if self._file.exists() else []
        given = [*map(_name, self._callbacks)]
        self._keep_names(given)
        missing = [name for name in earlier if name not in given] if len(given) < len(earlier) else []
        if missing:
            log.warning(
                "The run had the callback %s, and carries on without. If that changed the task, as a curriculum does, "
                "stop, and in Python pass it again: resume(run, callback=...).",
                " and ".join(missing),
            )
        return [f"the callback {name}" for name in missing]

    def __call__(self, progress: Progress) -> bool:
        """Whether to go on."""
        for display in self._displays:
            display(progress)
        stoppers = set()
        for place, callback in enumerate(self._callbacks):
            changes = progress.envs.changes
            if (answer := callback(progress)) is False or answer is np.False_:
                stoppers.add(place)
            if progress.envs.changes > changes:
                self._reached_the_task.add(place)
        if stoppers and self._is_untouched():
            # One that has only stopped the run has done its work.
            done = stoppers - self._reached_the_task
            self._keep_names([_name(own) for place, own in enumerate(self._callbacks) if place not in done])
        return not stoppers

    def _keep_names(self, names: list[str]) -> None:
        if names:
            write_whole(self._file, "\n".join(names).encode())
        else:
            self._file.unlink(missing_ok=True)


def _name(callback: Any) -> str:
    return getattr(getattr(callback, "func", callback), "__name__", type(callback).__name__)
