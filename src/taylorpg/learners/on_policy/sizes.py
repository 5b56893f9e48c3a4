"""The sizes of an on-policy run."""

import itertools

from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings

# Patches of floats and their gradients, for both networks.
_BYTES_PER_PIXEL = 100
# By default, the reused rollouts hold at most this many inputs and features.
_MOST_NUMBERS = 2**23


def rollouts_used(architecture: Architecture, settings: Settings) -> int:
    """The setting `reuse`, or its default."""
    if settings.optimiser.reuse:
        return settings.optimiser.reuse
    if architecture.recurrent or architecture.convolutions:
        return 1
    fitting = _MOST_NUMBERS // (settings.run.batch * sum(architecture.widths))
    return max(1, min(settings.constants.learner.reused_rollouts, fitting))


def describe(architecture: Architecture, settings: Settings, changed: str) -> str:
    run, optimiser, rollouts = settings.run, settings.optimiser, rollouts_used(architecture, settings)
    drawn_from = f"the last {rollouts} rollouts" if rollouts > 1 else "that rollout alone"
    return (
        f"The {optimiser.learner} learner{changed}: {run.updates:,} updates, each after {run.envs} × {run.rollout} "
        f"steps, with minibatches of {optimiser.minibatch} from {drawn_from}"
    )


def bytes_per_step(architecture: Architecture, settings: Settings) -> int:
    # Two raw observations, each also in a worker's part and twice in JAX; scratch in float64; inputs here and in JAX.
    observation = 8 * architecture.interface.observations.empty(1).nbytes + 32 * architecture.numbers
    outputs = architecture.interface.actions.size * max(architecture.choices, default=1)
    window = settings.discount.window if settings.discount.uses_window else 0
    units = (sum(architecture.hidden) + 6 * architecture.memory_units) * (4 if settings.optimiser.algo == "trpo" else 2)
    return observation + 4 * (units + 12 * (outputs + settings.discount.heads) + 2 * window) + 100


def memory_needs(architecture: Architecture, settings: Settings) -> dict[str, float]:
    run, widths = settings.run, architecture.widths
    parameters = sum(
        (inputs + 1) * units
        for outputs in (architecture.outputs, settings.discount.heads)
        for inputs, units in itertools.pairwise((*widths, outputs))
    )
    pixels = sum(part.size for part in architecture.interface.observations.images)
    rollout = run.batch * bytes_per_step(architecture, settings)
    return {
        "envs or rollout": rollout,
        "reuse": rollout * (rollouts_used(architecture, settings) - 1),
        "minibatch": settings.optimiser.minibatch * pixels * _BYTES_PER_PIXEL,
        "epochs": run.batch * settings.optimiser.epochs * 16,
        "hidden, or the size of the observation": 48 * parameters,
    }
