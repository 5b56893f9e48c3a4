"""Child processes that do not outlive their parent.

A child's standard input is a pipe from its parent. It closes when the parent dies, however that dies.
Children are fresh interpreters that never import the user's script, so it needs no `__main__` guard,
and never forks, which JAX's threads make unsafe.
"""

import os
import signal
import subprocess
import sys
from typing import Any

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")


def start_module(module: str, *arguments: str, threads: int = 1, **streams: Any) -> subprocess.Popen:
    # The parent has made the task already, and so shown its warnings.
    command = [sys.executable, "-P", "-u", "-X", "utf8", "-W", "ignore", "-m", module, *arguments]
    environment = os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads))
    environment["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
    return subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True, **streams)


def private_stdin() -> int:
    """In a child: the pipe from the parent, moved to where a task that reads its input cannot touch it."""
    pipe = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def cause_of_death(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}."
    name = signal.Signals(-code).name
    likely = "by someone or for lack of memory" if name in ("SIGKILL", "SIGTERM") else "likely by a crash in the task"
    return f"was killed with {name}, {likely}."
