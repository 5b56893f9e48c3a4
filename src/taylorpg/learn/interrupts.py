"""Ctrl-C and SIGTERM as exceptions that leave time to save."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from types import FrameType


class Terminated(SystemExit):
    """The process was sent SIGTERM."""


class Interrupts:
    def __init__(self) -> None:
        self._received: int | None = None
        self._held = False

    @contextlib.contextmanager
    def caught(self) -> Iterator[None]:
        on_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, signal.SIG_DFL if handler is None else handler)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Let the body finish. A signal that comes meanwhile waits for `check`."""
        self._held = True
        try:
            yield
        finally:
            self._held = False

    def check(self) -> None:
        """Raise for a signal that was held, or whose exception a task or a finaliser swallowed."""
        if self._received == signal.SIGINT:
            raise KeyboardInterrupt
        if self._received is not None:
            raise Terminated(128 + self._received)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self._received = number
        if not self._held:
            self.check()
