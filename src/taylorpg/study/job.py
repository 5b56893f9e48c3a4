"""One run of a study, in a process of its own, so that its crash is nobody else's."""

from pathlib import Path

from taylorpg.errors import TaylorPGError
from taylorpg.settings import Settings
from taylorpg.storage.files import writing
from taylorpg.storage.run import RunFolder
from taylorpg.system.cache import keep_compiled_code
from taylorpg.system.processes import Child, ChildDied
from taylorpg.training.api import resume

_SECONDS_TO_EXIT = 10


class _Trainer:
    def finish(self, run: Path, cores: int) -> None:
        keep_compiled_code()
        resume(run, workers=cores)

    def close(self) -> None:
        """`resume` has closed everything."""


class Job:
    """Starts the run in `run`, or carries it on."""

    def __init__(self, run: RunFolder, settings: Settings, cores: int) -> None:
        run.write_settings(settings)
        self._log = run.path / "log.txt"
        with writing(self._log), self._log.open("ab") as log:
            self._child = Child(_Trainer, "run's", threads=cores, log=log)
        self._child.call("finish", run.path, cores)

    def stop(self) -> None:
        """Have it save and exit."""
        self._child.terminate()

    def kill(self) -> None:
        self._child.kill()

    def wait(self) -> str:
        """Why the run failed, or nothing if it finished."""
        try:
            self._child.result()
        except ChildDied as error:
            return f"{error} See {self._log.name} in its folder."
        except TaylorPGError as error:
            with writing(self._log), self._log.open("a", encoding="utf-8") as log:
                print(*error.__notes__, file=log)
            return " ".join(str(error).split())
        finally:
            self._child.close(_SECONDS_TO_EXIT)
        return ""
