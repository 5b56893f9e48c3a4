"""Whether a run fits in this machine's memory."""

import itertools

from taylorpg.collect.pool import worker_count
from taylorpg.errors import SettingError
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.system.limits import usable_memory
from taylorpg.training.reuse import rollouts_used

_GB = 1e9
_TRAINER_BYTES = 0.4 * _GB
_WORKER_BYTES = 0.1 * _GB
_ENV_BYTES = 1e6
# Patches of floats and their gradients, for both networks.
_BYTES_PER_PIXEL = 100


def bytes_per_step(architecture: Architecture, settings: Settings) -> int:
    # Two raw observations, each also in a worker's part and twice in JAX; scratch in float64; inputs here and in JAX.
    observation = 8 * architecture.interface.observations.empty(1).nbytes + 32 * architecture.numbers
    outputs = architecture.interface.actions.size * max(architecture.choices, default=1)
    window = settings.discount.window if settings.discount.uses_window else 0
    units = (sum(architecture.hidden) + 6 * architecture.memory_units) * (4 if settings.optimiser.algo == "trpo" else 2)
    return observation + 4 * (units + 12 * (outputs + settings.discount.heads) + 2 * window) + 100


def memory_needs(architecture: Architecture, settings: Settings) -> dict[str, float]:
    """Estimated peak bytes, keyed by the settings that they grow with."""
    run, widths = settings.run, architecture.widths
    parameters = sum(
        (inputs + 1) * units
        for outputs in (architecture.outputs, settings.discount.heads)
        for inputs, units in itertools.pairwise((*widths, outputs))
    )
    pixels = sum(part.size for part in architecture.interface.observations.images)
    rollout = run.batch * bytes_per_step(architecture, settings)
    return {
        "envs or rollout": rollout + run.envs * _ENV_BYTES,
        "reuse": rollout * (rollouts_used(architecture, settings) - 1),
        "minibatch": settings.optimiser.minibatch * pixels * _BYTES_PER_PIXEL,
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
