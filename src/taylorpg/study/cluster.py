"""Running a study's runs on a Dask cluster. A run's folder travels as a zip, so no file system is shared.

The scheduler's metadata is the notice board. Each run posts its latest checkpoint there, for the study to fetch and
for another worker to carry on from. The study posts a heartbeat, without which its runs stop.
"""

import contextlib
import io
import itertools
import shutil
import tempfile
import time
import uuid
import zipfile
from concurrent import futures
from pathlib import Path
from typing import Any

from taylorpg.errors import RunError, import_extra
from taylorpg.settings import Settings
from taylorpg.storage.files import writing
from taylorpg.storage.run import LOCK, RunFolder
from taylorpg.storage.study import StudyFolder
from taylorpg.study.job import Job
from taylorpg.study.local import Endings

_SECONDS_TO_CONNECT, _SECONDS_TO_STOP, _SECONDS_OF_SILENCE = 10, 30, 120
_POLL_SECONDS = 0.5
_STOP = -1


class _Board:
    def __init__(self, client: Any, study: str) -> None:
        self._client, self._study = client, study

    def post(self, *place: str, value: Any) -> None:
        self._client.set_metadata([self._study, *place], value)

    def read(self, *place: str, default: Any = None) -> Any:
        return self._client.get_metadata([self._study, *place], default=default)


def run_on_cluster(folder: StudyFolder, pending: dict[str, Settings], address: str) -> Endings:
    """Closing the generator has every running job save and exit, and brings its work home."""
    distributed = import_extra("distributed", "--scheduler", "distributed")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"No Dask scheduler answers at {address} ({error}). Start one with: dask scheduler") from error
    with client:
        study = f"taylorpg-{uuid.uuid4()}"
        board, fetched = _Board(client, study), dict[str, str]()
        board.post("heartbeat", value=0)
        running = {
            key: client.submit(_run_here, study, key, settings, _pack(folder.run(key).path), pure=False)
            for key, settings in pending.items()
        }

        def collect(key: str) -> str:
            # Dropping the future lets the cluster forget the run.
            try:
                cause, archive = running.pop(key).result()
            except Exception as failure:
                return f"The cluster could not run it: {type(failure).__name__}: {failure}"
            _replace(folder.run(key).path, archive)
            board.post("archives", key, value=None)
            return cause

        try:
            for beat in itertools.takewhile(lambda _: running, itertools.count(1)):
                time.sleep(_POLL_SECONDS)
                board.post("heartbeat", value=beat)
                for key, checkpoint in board.read("checkpoints", default={}).items():
                    if key in running and checkpoint and checkpoint != fetched.get(key):
                        _replace(folder.run(key).path, board.read("archives", key))
                        fetched[key] = checkpoint
                for key in [key for key, future in running.items() if future.done()]:
                    yield key, collect(key)
        finally:
            with contextlib.suppress(OSError):
                board.post("heartbeat", value=_STOP)
                started = running.keys() & board.read("checkpoints", default={})
                client.cancel([future for key, future in running.items() if key not in started])
                deadline = time.monotonic() + _SECONDS_TO_STOP
                while time.monotonic() < deadline and not all(running[key].done() for key in started):
                    time.sleep(_POLL_SECONDS)
                for key in started:
                    if running[key].done():
                        collect(key)
                board.post(value={"heartbeat": _STOP})


def _run_here(study: str, key: str, settings: Settings, archive: bytes) -> tuple[str, bytes]:
    from distributed import get_client

    board = _Board(get_client(), study)
    board.post("checkpoints", key, value="")
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.closing(Job(cores=1)) as job,
        futures.ThreadPoolExecutor(1) as thread,
    ):
        zipfile.ZipFile(io.BytesIO(board.read("archives", key) or archive)).extractall(scratch)
        run = RunFolder(scratch)
        job.start(run, settings)
        ending = thread.submit(job.wait)
        try:
            _attend(board, key, run, ending)
        finally:
            if not ending.done():
                job.stop()
                if futures.wait([ending], _SECONDS_TO_STOP / 2).not_done:
                    job.kill()
        return ending.result(), _pack(run.path)


def _attend(board: _Board, key: str, run: RunFolder, ending: futures.Future) -> None:
    """Post each new checkpoint, until the job ends or the study does."""
    posted, last_beat, heard = run.checkpoint_files()[:1], None, time.monotonic()
    while futures.wait([ending], _POLL_SECONDS).not_done:
        if (beat := board.read("heartbeat")) != last_beat:
            last_beat, heard = beat, time.monotonic()
        if beat == _STOP or time.monotonic() - heard > _SECONDS_OF_SILENCE:
            return
        if (newest := run.checkpoint_files()[:1]) != posted:
            board.post("archives", key, value=_pack(run.path))
            board.post("checkpoints", key, value=newest[0].name)
            posted = newest


def _pack(folder: Path) -> bytes:
    """Of a live run too: the tables go last, so that they reach at least as far as the checkpoints."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(set(folder.rglob("*")) - {folder / LOCK}, key=lambda path: path.suffix == ".csv"):
            with contextlib.suppress(FileNotFoundError):
                archive.write(path, path.relative_to(folder))
    return content.getvalue()


def _replace(folder: Path, archive: bytes) -> None:
    """Swap whole folders, so that a kill cannot leave one run's checkpoint beside another's tables."""
    new, old = folder.with_suffix(".new"), folder.with_suffix(".old")
    with writing(folder):
        for leftover in (new, old):
            shutil.rmtree(leftover, ignore_errors=True)
        zipfile.ZipFile(io.BytesIO(archive)).extractall(new)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        shutil.rmtree(old, ignore_errors=True)
