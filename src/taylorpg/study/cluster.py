"""Running a study's runs on a Dask cluster. A run's folder travels as a zip, so no file system is shared."""

import io
import shutil
import tempfile
import zipfile
from pathlib import Path

from taylorpg.errors import RunError, import_extra
from taylorpg.runs.files import writing
from taylorpg.runs.folder import RunFolder
from taylorpg.runs.settings import Settings
from taylorpg.study.folder import StudyFolder
from taylorpg.study.job import Job
from taylorpg.study.local import Endings

_SECONDS_TO_CONNECT = 10


def run_on_cluster(folder: StudyFolder, pending: dict[str, Settings], address: str) -> Endings:
    """Dask gives the run of a worker that dies to another, where its seed leads to the same result."""
    distributed = import_extra("distributed", "--scheduler", "distributed")
    try:
        client = distributed.Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"No Dask scheduler answers at {address} ({error}). Start one with: dask scheduler") from error
    with client:
        keys = {
            client.submit(_run_here, settings, _pack(folder.run(key).path), pure=False): key
            for key, settings in pending.items()
        }
        for future in distributed.as_completed(list(keys), loop=client.loop):
            key = keys.pop(future)
            try:
                cause, archive = future.result()
            except Exception as failure:
                yield key, f"The cluster could not run it: {type(failure).__name__}: {failure}"
                continue
            # Otherwise every finished run would stay in the cluster's memory.
            future.release()
            _replace(folder.run(key).path, archive)
            yield key, cause


def _run_here(settings: Settings, archive: bytes) -> tuple[str, bytes]:
    with tempfile.TemporaryDirectory() as scratch:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch)
        return Job(RunFolder(scratch), settings, cores=1).wait(), _pack(Path(scratch))


def _pack(folder: Path) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.rglob("*"):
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
