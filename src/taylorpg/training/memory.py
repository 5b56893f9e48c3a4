"""A run's memory: whether the machine has enough, and how it is reused."""

import numpy as np

from taylorpg import learners
from taylorpg.collect.pool import worker_count
from taylorpg.errors import SettingError
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.system.limits import describe_usable_memory, usable_memory

_GB = 1e9
_TRAINER_BYTES = 0.4 * _GB
_WORKER_BYTES = 0.1 * _GB
_ENV_BYTES = 1e6
_LARGEST_KEPT_BLOCK = 31 * 2**20


def memory_needs(architecture: Architecture, settings: Settings) -> dict[str, float]:
    """Estimated peak bytes, keyed by the settings that they grow with."""
    own = {"envs": settings.run.envs * _ENV_BYTES, "workers": (worker_count(settings.run) - 1) * _WORKER_BYTES}
    return learners.memory_needs(architecture, settings) | own


def total_memory(architecture: Architecture, settings: Settings) -> float:
    return _TRAINER_BYTES + sum(memory_needs(architecture, settings).values())


def require_memory(architecture: Architecture, settings: Settings) -> None:
    if (total := total_memory(architecture, settings)) > usable_memory():
        needs = memory_needs(architecture, settings)
        raise SettingError(
            f"These settings need about {total / _GB:,.1f} GB of memory, and {describe_usable_memory()}. "
            f"Lower {max(needs, key=lambda name: needs[name])}."
        )


def keep_freed_memory() -> None:
    """glibc returns large blocks to the system, and an update then spends a fifth of its time faulting them in again.

    It keeps blocks up to the size of the largest that it has seen freed, if that is under 32 MiB. See mallopt(3).
    """
    np.empty(_LARGEST_KEPT_BLOCK, np.uint8)
