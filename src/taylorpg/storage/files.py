"""Files that are whole or absent, and that know when they are damaged."""

import contextlib
import errno
import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from taylorpg.errors import RunError

FORMAT = 3


class DamagedFile(RunError):
    """A stored file is not what was written."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        cure = "The disk is full: free some space" if full else "Mend that or choose another folder"
        raise RunError(f"Cannot write {path}: {error.strerror}. {cure}, and try again.") from error


def write_whole(path: Path, content: bytes) -> None:
    """Replace `path` at once: a kill at any moment leaves the old content or the new."""
    partial = path.with_name(f".{path.name}.partial")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        return dict(json.loads(path.read_bytes())) if path.exists() else {}
    except (TypeError, ValueError) as error:
        raise DamagedFile(f"{path} is damaged ({error}). Restore it, or delete it.") from error


def check_format(path: Path, version: Any) -> None:
    if version not in range(1, FORMAT + 1):
        raise RunError(f"{path} has format {version!r}, and this taylorpg reads up to {FORMAT}. Upgrade taylorpg.")


def write_tensors(path: Path, tensors: Mapping[str, np.ndarray], info: Mapping[str, Any]) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    text = json.dumps({"format": FORMAT, **info})
    header = json.dumps({"info": text, "sha256": _digest(arrays, text)})
    # One entry, because safetensors orders several at random and equal runs should give equal bytes.
    write_whole(path, safetensors.numpy.save(arrays, metadata={"taylorpg": header}))


def read_tensors(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            header = json.loads(file.metadata()["taylorpg"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _digest(arrays, header["info"]) != header["sha256"]:
            raise ValueError("its checksum does not match")
    except (safetensors.SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedFile(f"{path} is damaged ({error}).") from error
    info = json.loads(header["info"])
    check_format(path, info["format"])
    return arrays, info


def _digest(arrays: Mapping[str, np.ndarray], text: str) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {list(array.shape)}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
