"""Compiled code that is kept from one process to the next."""

import contextlib
import functools
import importlib
import os
import platform
import sys
import zlib
from pathlib import Path
from typing import Any

import platformdirs

MAX_BYTES = 200 * 2**20
_LOCK_SECONDS = 2


def keep_compiled_code() -> None:
    """A program that has loaded JAX for itself, or has chosen a cache for it, is left as it is."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # By machine, since a cluster's processors may differ while its home folder is shared.
    folder = platformdirs.user_cache_path("taylorpg") / platform.node()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        with contextlib.suppress(OSError):
            remove_damaged_entries(folder)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_BYTES))


def remove_damaged_entries(folder: Path) -> None:
    """A full disk or a kill can leave half of an entry, which JAX never replaces. Each entry is read here only once.

    An entry is the compressed file KEY-cache and its time of use, KEY-atime. Without the second, all later writes fail.
    """
    from filelock import FileLock

    stamp = folder / ".checked"
    # JAX's own lock, so that no entry is being written.
    with FileLock(folder / ".lockfile", timeout=_LOCK_SECONDS):
        checked, names = stamp.stat().st_mtime_ns if stamp.exists() else 0, {path.name for path in folder.iterdir()}
        for key in (name.removesuffix("-cache") for name in names if name.endswith("-cache")):
            entry = folder / f"{key}-cache"
            if f"{key}-atime" not in names or (entry.stat().st_mtime_ns >= checked and not _is_whole(entry)):
                entry.unlink()
                (folder / f"{key}-atime").unlink(missing_ok=True)
        stamp.touch()


def _is_whole(entry: Path) -> bool:
    try:
        return bool(_compression().decompress(entry.read_bytes()))
    except Exception:  # Each library has an error of its own.
        return False


@functools.cache
def _compression() -> Any:
    """The library that JAX chooses."""
    for name in ("compression.zstd", "zstandard"):
        with contextlib.suppress(ImportError):
            return importlib.import_module(name)
    return zlib
