"""Whether a run fits in this machine's memory."""

import itertools

import numpy as np

from taylorpg.collect.pool import worker_count
from taylorpg.errors import SettingError
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.system.limits import usable_memory

_GB = 1e9
_TRAINER_BYTES = 0.4 * _GB
_WORKER_BYTES = 0.1 * _GB
_ENV_BYTES = 1e6


def bytes_per_step(architecture: Architecture, settings: Settings) -> int:
    # Two raw observations, each also in a worker's part; scratch in float64; features here and in JAX.
    per_input = 4 * np.dtype(architecture.interface.observations.dtype).itemsize + 16 + 16
    outputs = architecture.interface.actions.size * max(architecture.choices, default=1)
    window = settings.discount.window if settings.discount.uses_window else 0
    activations = sum(architecture.hidden) * (4 if settings.optimiser.algo == "trpo" else 2)
    return (
        architecture.inputs * per_input
        + 4 * (activations + 12 * (outputs + settings.discount.heads) + 2 * window)
        + 100
    )


def memory_needs(architecture: Architecture, settings: Settings) -> dict[str, float]:
    """Estimated peak bytes, keyed by the settings that they grow with."""
    run = settings.run
    parameters = sum(
        (inputs + 1) * units
        for outputs in (architecture.outputs, settings.discount.heads)
        for inputs, units in itertools.pairwise((architecture.inputs, *architecture.hidden, outputs))
    )
    return {
        "envs or rollout": run.batch * bytes_per_step(architecture, settings) + run.envs * _ENV_BYTES,
        "epochs": run.batch * settings.optimiser.epochs * 16,
        "hidden, or the size of the observation": 48 * parameters,
        "workers": (worker_count(run) - 1) * _WORKER_BYTES,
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
