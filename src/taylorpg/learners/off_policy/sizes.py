"""The sizes of a SAC run."""

import itertools
import math

from taylorpg.errors import SettingError
from taylorpg.learners.off_policy.race import discounts_for
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings

_USUAL_REPLAY, _USUAL_REPLAY_BYTES = 1_000_000, 2 * 10**9


def require_learnable(architecture: Architecture, settings: Settings) -> None:
    if architecture.convolutions:
        raise SettingError('SAC does not learn from images. Use algo="ppo", which does.')
    for codec in architecture.interface.actions.parts.values():
        if codec.continuous and settings.task.action_scale is None and not codec.is_bounded:
            raise SettingError(
                "SAC's actions have a largest size, and this task's have no bounds. "
                'Set action_scale (--action-scale) to the largest that may be needed, or use algo="ppo".'
            )


def replay_rows(architecture: Architecture, settings: Settings) -> int:
    """How many steps of each environment the replay holds."""
    usual = min(_USUAL_REPLAY, _USUAL_REPLAY_BYTES // _bytes_per_step(architecture))
    return max(min(settings.optimiser.replay or usual, settings.run.total_steps) // settings.run.envs, 1)


def blocks(settings: Settings) -> tuple[int, int]:
    """How many blocks of gradient steps an update has, and how many steps each."""
    steps = settings.run.batch * (settings.optimiser.gradient_steps or 0)
    count = math.ceil(steps / settings.constants.sac.block)
    return count, max(round(steps / count), 1)


def describe(architecture: Architecture, settings: Settings, changed: str) -> str:
    run, discounts = settings.run, discounts_for(settings, architecture.interface.time_limit)
    horizons = ", ".join(f"{horizon:,.0f}" for horizon in sorted(discount.horizon for discount in discounts))
    return (
        f"{f'A race between horizons of {horizons} steps' if len(discounts) > 1 else 'One learner'}{changed}: "
        f"{math.prod(blocks(settings))} gradient steps after each {run.envs} × {run.rollout} steps, "
        f"from a replay of {replay_rows(architecture, settings) * run.envs:,}"
    )


def memory_needs(architecture: Architecture, settings: Settings) -> dict[str, float]:
    run, step, discounts = settings.run, _bytes_per_step(architecture), discounts_for(settings, None)
    slots = len(architecture.choices) * max(architecture.choices, default=0)
    widths = (
        architecture.widths[0] + architecture.box_size + slots,
        *architecture.hidden,
        (discounts[0].order + 1) * (1 + slots),
    )
    parameters = sum((inputs + 1) * units for inputs, units in itertools.pairwise(widths))
    return {
        "replay": (replay_rows(architecture, settings) * run.envs + 4 * run.batch) * step,
        "minibatch": blocks(settings)[1] * settings.optimiser.minibatch * (3 * step + 32 * sum(widths)),
        "hidden, or the size of the observation": 3 * 48 * parameters * len(discounts),
    }


def _bytes_per_step(architecture: Architecture) -> int:
    interface = architecture.interface
    return 2 * interface.observations.empty(1).nbytes + 4 * interface.actions.size + sum(architecture.choices) + 18
