"""A small program that does what a dead or stuck Python process cannot. It imports nothing of taylorpg.

Its owner writes to a pipe: `+PID;` and `-PID;` to name and release the processes that must not outlive it, byte 2
when Ctrl-C arrives, and `!` when Python has got to handle that.
"""

import contextlib
import os
import re
import select
import signal
import sys
import time

import psutil

_POLL_SECONDS = 0.1
# Launchers such as `timeout` pass one Ctrl-C on twice.
_SAME_PRESS_SECONDS = 0.05
_STUCK_SECONDS = 2.0


def kill_family(process: psutil.Process) -> None:
    """Kill a process, its descendants, and the process group that it leads even if it has died."""
    with contextlib.suppress(psutil.Error):
        for member in (*process.children(recursive=True), process):
            with contextlib.suppress(psutil.Error):
                member.kill()
    if os.name == "posix":
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def main(owner: psutil.Process, pipe: int) -> None:
    wards: dict[int, psutil.Process] = {}
    unheeded: list[float] = []
    owner_lives = True
    while owner_lives:
        # Looked at first, so that the owner's last messages are still read.
        owner_lives = _is_alive(owner)
        received = os.read(pipe, 2**16) if select.select([pipe], [], [], _POLL_SECONDS)[0] else b""
        for message in re.findall(rb"[+-]\d+|\x02|!", received):
            if message == b"!":
                unheeded.clear()
            elif message == b"\x02":
                unheeded.append(time.monotonic())
            elif (pid := int(message)) < 0:
                wards.pop(-pid, None)
            else:
                with contextlib.suppress(psutil.Error):
                    wards[pid] = psutil.Process(pid)
        pressed_twice = unheeded and unheeded[-1] - unheeded[0] > _SAME_PRESS_SECONDS
        if pressed_twice and time.monotonic() - unheeded[0] > _STUCK_SECONDS:
            with contextlib.suppress(psutil.Error):
                owner.kill()
        # A dead worker's forked children would hold its pipe open, and its owner would wait for ever.
        for pid in [pid for pid, ward in wards.items() if not (owner_lives and _is_alive(ward))]:
            kill_family(wards.pop(pid))


if __name__ == "__main__":
    main(psutil.Process(int(sys.argv[1])), int(sys.argv[2]))
