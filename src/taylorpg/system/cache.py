"""Compiled code that is kept from one process to the next."""

import contextlib
import os
import platform
import sys

import platformdirs

MAX_BYTES = 200 * 2**20


def keep_compiled_code() -> None:
    """A program that has loaded JAX for itself, or has chosen a cache for it, is left as it is."""
    if "jax" in sys.modules or "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    # By machine, since a cluster's processors may differ while its home folder is shared.
    folder = platformdirs.user_cache_path("taylorpg") / platform.node()
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.access(folder, os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(MAX_BYTES))
