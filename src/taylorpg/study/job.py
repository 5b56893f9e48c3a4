"""A study's runs in a process apart, so that a crash is nobody else's."""

import gc
import importlib
import os
import re
import threading
from pathlib import Path

import psutil

from taylorpg.collect.shared import GlobalGenerators
from taylorpg.errors import TaylorPGError
from taylorpg.settings import Settings, TaskSettings
from taylorpg.storage.files import writing
from taylorpg.storage.run import RunFolder
from taylorpg.system.cache import keep_compiled_code
from taylorpg.system.processes import Child, ChildDied
from taylorpg.training.api import resume

_SECONDS_TO_EXIT = 10
# What a task leaks, only the end of its process gives back. So a process is replaced once it
# holds this many times the memory that it held after its first run.
_MOST_GROWTH = 1.2
_BUILT_IN = re.compile(r"(taylorpg\.suite:|gymnax/)?[\w-]+")


class _Trainer:
    def __init__(self) -> None:
        keep_compiled_code()
        # Loading JAX draws from NumPy's global generator, which must not be taken for a task's doing.
        importlib.import_module("taylorpg.compiling")
        self._first_memory = 0

    def finish(self, run: Path, log: Path, cores: int) -> bool:
        """Whether the run has left nothing behind that the next could feel."""
        with log.open("ab") as file:
            for stream in (1, 2):
                os.dup2(file.fileno(), stream)
        generators, folder = GlobalGenerators(), Path.cwd()
        summary = resume(run, workers=cores).summary
        is_alone = threading.active_count() == 1 and not psutil.Process().children()
        is_clean = summary and summary.isolated and is_alone and not generators.changed() and Path.cwd() == folder
        if summary and summary.stepping == "compiled":
            # JAX keeps each compiled rollout, and with it the task's arrays, though no later run can use it.
            importlib.import_module("jax").clear_caches()
        return bool(is_clean) and not self._has_grown()

    def _has_grown(self) -> bool:
        # The run's environments lie in reference cycles, and this process seldom collects those by itself.
        gc.collect()
        memory = psutil.Process().memory_info().rss
        self._first_memory = self._first_memory or memory
        return memory > _MOST_GROWTH * self._first_memory

    def close(self) -> None:
        """`resume` has closed everything."""


class Job:
    """Trains one run at a time. Loading JAX outlasts a short run, so the process is kept where that is safe."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._child: Child | None = None
        self._foreign_code: TaskSettings | None = None

    def start(self, run: RunFolder, settings: Settings) -> None:
        """Begin the run in `run`, or carry it on."""
        run.write_settings(settings)
        # Merely importing one task's module may change another task, if only by registering the same name.
        is_built_in = _BUILT_IN.fullmatch(settings.task.env or "") and not settings.task.wrappers
        foreign_code = None if is_built_in else settings.task
        if foreign_code != self._foreign_code:
            self.close()
        self._log, self._foreign_code = run.path / "log.txt", foreign_code
        with writing(self._log), self._log.open("ab") as log:
            self._child = self._child or Child(_Trainer, "run's", threads=self._cores, log=log)
        self._child.call("finish", run.path, self._log, self._cores)

    def stop(self) -> None:
        """Have it save and exit."""
        if child := self._child:
            child.terminate()

    def kill(self) -> None:
        if child := self._child:
            child.kill()

    def wait(self) -> str:
        """Why the run failed, or nothing if it finished."""
        assert self._child, "start comes first"
        is_clean = False
        try:
            is_clean = self._child.result()
        except ChildDied as error:
            return f"{error} See {self._log.name} in its folder."
        except TaylorPGError as error:
            with writing(self._log), self._log.open("a", encoding="utf-8") as log:
                print(*error.__notes__, file=log)
            return " ".join(str(error).split())
        finally:
            if not is_clean:
                self.close()
        return ""

    def close(self) -> None:
        if self._child:
            self._child.close(_SECONDS_TO_EXIT)
        self._child = None
