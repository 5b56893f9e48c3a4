"""Ctrl-C and SIGTERM as exceptions that leave time to save."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from taylorpg.system.processes import guardian_pipe, tell_guardian

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_forking = threading.local()


class Terminated(SystemExit):
    """The process was sent SIGTERM."""


class Interrupts:
    def __init__(self) -> None:
        self._received: int | None = None
        self._held = False

    @contextlib.contextmanager
    def caught(self) -> Iterator["Interrupts"]:
        """Within this both signals raise, and a second Ctrl-C kills a process that is stuck in native code."""
        with contextlib.ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in _SIGNALS:
                    stack.callback(signal.signal, number, signal.signal(number, self._handle) or signal.SIG_DFL)
                pipe = guardian_pipe(os.getpid())
                # A notebook has its own button to kill the kernel, and much to lose.
                if pipe is not None and "ipykernel" not in sys.modules:
                    stack.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(pipe))
            yield self

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Let the body finish. A signal that comes meanwhile waits for `check`."""
        self._held = True
        try:
            yield
        finally:
            self._held = False

    def hold_for_good(self) -> None:
        """Outlast both signals from now on. Unlike SIG_IGN, this does not pass to the processes that we start."""
        self._held = True
        for number in _SIGNALS:
            signal.signal(number, self._handle)

    def check(self) -> None:
        """Raise for a signal that was held, or whose exception a task or a finaliser swallowed."""
        if self._received == signal.SIGINT:
            raise KeyboardInterrupt
        if self._received is not None:
            raise Terminated(128 + self._received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        tell_guardian("!")
        self._received = number
        if not self._held:
            self.check()


def _block_signals() -> None:
    """Across a fork. Python drops a signal that reaches the child's inherited handler before it has started."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)


def _unblock_signals() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _forget_handlers() -> None:
    """In a fork: a Python handler would never run while a simulator sits in native code."""
    for number in _SIGNALS:
        if isinstance(getattr(signal.getsignal(number), "__self__", None), Interrupts):
            signal.signal(number, signal.SIG_DFL)
            signal.set_wakeup_fd(-1)
    _unblock_signals()


if os.name == "posix":
    os.register_at_fork(before=_block_signals, after_in_parent=_unblock_signals, after_in_child=_forget_handlers)
