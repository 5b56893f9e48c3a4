"""The one way to start a child process, and to see that nothing outlives this one.

A child is a fresh interpreter. It never imports the user's script, which so needs no `__main__` guard, and it is
never a fork, which JAX's threads make unsafe.
"""

import contextlib
import functools
import gc
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Mapping
from typing import IO, Any

import psutil

from taylorpg.errors import RunError, TaylorPGError
from taylorpg.system import guardian

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "PJRT_NPROC")
_JAX_SETTINGS = ("jax_enable_x64", "jax_default_matmul_precision")


class ChildDied(RunError):
    """A child process ended without answering."""


class Child:
    """An instance of `service` in a process of its own, whose methods are called through a pipe."""

    def __init__(
        self,
        service: type,
        name: str,
        *,
        threads: int = 1,
        log: IO[bytes] | None = None,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        # The parent has made the task already, and so shown its warnings.
        command = [sys.executable, "-P", "-u", "-X", "utf8", "-W", "ignore", "-m", "taylorpg.system.child", name]
        variables = {**os.environ, **dict.fromkeys(_THREAD_VARIABLES, str(threads))}
        variables |= {**_jax_precision(), **(environment or {})}
        variables["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
        self._name = name
        self._process: Any = psutil.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=variables, start_new_session=True
        )
        tell_guardian(f"+{self._process.pid};")
        self._send(service)

    def call(self, method: str, *arguments: Any) -> None:
        """Start a call, which `result` waits for."""
        self._send((method, arguments))

    def result(self) -> Any:
        try:
            reply = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            raise ChildDied(f"The {self._name} process {_cause_of_death(self._process.wait())}") from None
        if isinstance(reply, TaylorPGError):
            raise reply
        return reply

    def terminate(self) -> None:
        with contextlib.suppress(psutil.Error):
            self._process.terminate()

    def kill(self) -> None:
        """End it at once, with whatever it started."""
        guardian.kill_family(self._process)

    def close(self, seconds: float = 0) -> None:
        """Give it `seconds` to finish its calls and exit, and then leave nothing of it."""
        try:
            self._send(None)
            self._process.stdout.close()
            with contextlib.suppress(psutil.TimeoutExpired):
                self._process.wait(seconds)
        finally:
            self.kill()
            self._process.wait()
            tell_guardian(f"-{self._process.pid};")
            with contextlib.suppress(OSError):
                self._process.stdin.close()

    def _send(self, message: Any) -> None:
        # If the child has died, `result` says how.
        with contextlib.suppress(OSError):
            self._process.stdin.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
            self._process.stdin.flush()


class Offspring:
    """The processes that other code starts from now on, such as a task's simulators."""

    def __init__(self) -> None:
        self._earlier = set(psutil.Process().children())
        self._guarded: set[psutil.Process] = set()

    def guard(self) -> None:
        """Have those started so far killed if this process dies."""
        for process in set(psutil.Process().children()) - self._earlier - self._guarded:
            self._guarded.add(process)
            tell_guardian(f"+{process.pid};")

    def release(self) -> None:
        while self._guarded:
            tell_guardian(f"-{self._guarded.pop().pid};")


def tell_guardian(message: str) -> None:
    if (pipe := guardian_pipe(os.getpid())) is not None:
        with contextlib.suppress(OSError):
            os.write(pipe, message.encode())


@functools.cache
def guardian_pipe(owner: int) -> int | None:
    """The pipe to this process's one guardian, which starts when first needed."""
    if os.name != "posix":
        return None
    theirs, ours = os.pipe()
    os.set_blocking(ours, False)
    # Through a shell that exits at once, so that the user's code never finds it among its own children.
    command = ["/bin/sh", "-c", '"$@" &', "sh", sys.executable, "-P", guardian.__file__, str(owner), str(theirs)]
    silent: Any = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    subprocess.run(command, pass_fds=[theirs], start_new_session=True, **silent)
    os.close(theirs)
    return ours


def _jax_precision() -> dict[str, str]:
    """The user's settings, as environment variables, so that their task computes in a child as it does here."""
    jax = sys.modules.get("jax")
    settings = {name: getattr(jax.config, name) for name in _JAX_SETTINGS} if jax else {}
    return {name.upper(): str(value) for name, value in settings.items() if value is not None}


def _cause_of_death(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}."
    name = signal.Signals(-code).name
    likely = "by someone or for lack of memory" if name in ("SIGKILL", "SIGTERM") else "likely by a crash in the task"
    return f"was killed with {name}, {likely}."


def collect_garbage_rarely() -> None:
    """For a process that is all ours. Loading JAX makes many objects and no garbage, and scanning them is slow."""
    gc.set_threshold(100_000)
