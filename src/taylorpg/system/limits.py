"""The cores and memory that this process may use."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# Bytes of address space that JAX's libraries and threads take without filling them, as measured on two cores.
_RESERVED_ADDRESSES = 1_300_000_000


def usable_cores() -> int:
    """The fewest that the affinity and any enclosing control group allow."""
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _groups("cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if quota and quota[0] > 0:
            limits.append(math.ceil(quota[0] / quota[1]))
    return min(limits)


def usable_memory() -> int:
    """Bytes that one run may fill: `machine_memory`, or less under a limit set by `ulimit`."""
    return min([machine_memory(), *_left_by_ulimit().values()])


def describe_usable_memory() -> str:
    """A clause that names what limits `usable_memory`."""
    usable = usable_memory()
    causes = [f"the limit set by `ulimit {flag}` leaves" for flag, left in _left_by_ulimit().items() if left == usable]
    return f"{causes[0] if causes else 'this machine has'} {usable / 1e9:,.1f} GB"


def machine_memory() -> int:
    """Bytes: the least of the machine's and of any enclosing control group's."""
    files = (group / name for group in _groups("memory") for name in ("memory.max", "memory.limit_in_bytes"))
    return min([psutil.virtual_memory().total, *(limit for file in files for limit in _numbers(file))])


def _left_by_ulimit() -> dict[str, int]:
    """By the flag that sets each limit. They hold for each process by itself, and only Linux enforces them."""
    if not psutil.LINUX:
        return {}
    kinds = {"-v": (psutil.RLIMIT_AS, _RESERVED_ADDRESSES), "-d": (psutil.RLIMIT_DATA, 0)}
    limits = {flag: (psutil.Process().rlimit(kind)[0], reserved) for flag, (kind, reserved) in kinds.items()}
    return {
        flag: max(limit - reserved, 1) for flag, (limit, reserved) in limits.items() if limit != psutil.RLIM_INFINITY
    }


def _groups(controller: str) -> Iterator[Path]:
    """This process's control groups of either version, and every one above them."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / level for level in (own, *own.parents))


def _numbers(*files: Path) -> list[int]:
    """Empty if a file is absent or says "max"."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for file in files for word in file.read_text().split()]
    return []
