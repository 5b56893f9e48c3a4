"""What this machine can hold."""

import contextlib
from pathlib import Path

import loky
import numpy as np
import psutil

from taylorpg.errors import SettingError
from taylorpg.learn.policy import Architecture
from taylorpg.runs.settings import Settings

_GB = 1e9
_TRAINER_BYTES = 0.4 * _GB
_WORKER_BYTES = 0.1 * _GB
_COPY_BYTES = 1e6


def usable_cores() -> int:
    """The cores left to this process by its affinity and its container's quota."""
    return loky.cpu_count()


def worker_count(settings: Settings) -> int:
    return min(settings.workers or usable_cores(), settings.envs)


def usable_memory() -> float:
    limits = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError, ValueError):
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(limits)


def memory_needs(architecture: Architecture, settings: Settings) -> dict[str, float]:
    """Estimated peak bytes, keyed by the settings that they grow with."""
    heads = settings.estimator().heads
    # Two raw observations, each also in a worker's part; scratch in float64; features here and in JAX.
    per_input = 4 * np.dtype(architecture.interface.observations.dtype).itemsize + 16 + 16
    outputs = architecture.interface.actions.size * max(architecture.choices, default=1)
    window = settings.window if settings.advantage == "window" else 0
    activations = sum(settings.hidden) * (4 if settings.algo == "trpo" else 2)
    per_step = architecture.inputs * per_input + 4 * (activations + 12 * (outputs + heads) + 2 * window) + 100
    return {
        "envs or rollout": settings.batch * per_step + settings.envs * _COPY_BYTES,
        "epochs": settings.batch * settings.epochs * 16,
        "hidden, or the size of the observation": 48 * (architecture.actor.size + architecture.critic(heads).size),
        "workers": (worker_count(settings) - 1) * _WORKER_BYTES,
    }


def total_memory(architecture: Architecture, settings: Settings) -> float:
    return _TRAINER_BYTES + sum(memory_needs(architecture, settings).values())


def require_memory(architecture: Architecture, settings: Settings) -> None:
    total, usable = total_memory(architecture, settings), usable_memory()
    if total > usable:
        needs = memory_needs(architecture, settings)
        raise SettingError(
            f"These settings need about {total / _GB:,.1f} GB of memory, and this machine has {usable / _GB:,.1f} GB. "
            f"Lower {max(needs, key=lambda name: needs[name])}."
        )
