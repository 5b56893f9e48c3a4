"""One run of a study, in a process of its own, so that its crash is nobody else's."""

import os
import sys
import threading

from taylorpg.errors import TaylorPGError
from taylorpg.learn.api import resume
from taylorpg.learn.processes import cause_of_death, private_stdin, start_module
from taylorpg.runs.files import writing
from taylorpg.runs.folder import RunFolder
from taylorpg.runs.settings import Settings

# Codes of our own, since a simulator that quits in mid-run may exit with 0.
_FINISHED, _EXPLAINED = 116, 117
_MARK = "\nThe run failed: "


class Job:
    """Starts the run in `run`, or carries it on."""

    def __init__(self, run: RunFolder, settings: Settings, cores: int) -> None:
        run.write_settings(settings)
        self._log = run.path / "log.txt"
        with writing(self._log), self._log.open("ab") as log:
            self._process = start_module(__name__, str(run.path), str(cores), threads=cores, stdout=log, stderr=log)

    def stop(self) -> None:
        """Have it save and exit."""
        self._process.terminate()

    def wait(self) -> str:
        """Why the run failed, or nothing if it finished."""
        with self._process:
            code = self._process.wait()
        if code == _FINISHED:
            return ""
        if code == _EXPLAINED:
            return self._log.read_text("utf-8", "replace").rpartition(_MARK)[2].partition("\n")[0]
        return f"The run's process {cause_of_death(code)} See {self._log.name} in its folder."


def _exit_with_parent(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def main(run: str, cores: str) -> None:
    threading.Thread(target=_exit_with_parent, args=(private_stdin(),), daemon=True).start()
    try:
        resume(run, workers=int(cores))
    except TaylorPGError as error:
        print(_MARK + " ".join(str(error).split()), flush=True)
        sys.exit(_EXPLAINED)
    sys.exit(_FINISHED)


if __name__ == "__main__":
    main(*sys.argv[1:])
