"""Where SAC's settings differ from those of the on-policy algorithms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from taylorpg.errors import SettingError
from taylorpg.settings.fields import AUTO
from taylorpg.settings.groups import DiscountSettings, NetworkSettings, OptimiserSettings, RunSettings, TaskSettings

DEFAULTS = {
    "envs": 3,
    "rollout": 32,
    "minibatch": 128,
    "learning_rate": 1e-3,
    "max_grad_norm": 10.0,
    "hidden": (128, 128),
    "activation": "relu",
}
LONGEST_WARMUP = 2000
# A run of this many steps takes one gradient step for each, and the number falls with the square root of its length.
_EVEN_BUDGET = 100_000
_FEWEST_GRADIENT_STEPS, _MOST_GRADIENT_STEPS = 0.25, 2.0


def with_sac_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in values.items() if value is not None}
    is_fixed = given.get("gamma", AUTO) != AUTO or "weighting" in given
    # Only gamma_prime, with no weighting to serve, asks for an expansion.
    is_plain = is_fixed and ("gamma_prime" not in given or "weighting" in given)
    return dict(values) | DEFAULTS | ({"order": 0} if is_plain else {}) | given


def completed_for_sac(
    task: TaskSettings,
    run: RunSettings,
    discount: DiscountSettings,
    optimiser: OptimiserSettings,
    network: NetworkSettings,
) -> OptimiserSettings:
    """`optimiser` with the defaults that follow the budget, if SAC can follow all these settings."""
    if network.recurrent:
        raise SettingError('SAC has no memory. For recurrent, use algo="ppo", or else stack observations.')
    if network.log_std is not None:
        raise SettingError("SAC learns its own standard deviations. Drop log_std.")
    if discount.advantage == "window":
        raise SettingError("advantage 'window' is on-policy. Use 'heads', or algo=\"ppo\".")
    if (optimiser.warmup or 0) >= run.steps:
        raise SettingError(
            f"With a warmup of {optimiser.warmup:,} steps, {run.steps:,} would learn nothing. Lower warmup."
        )
    usual = min(max((_EVEN_BUDGET / run.steps) ** 0.5, _FEWEST_GRADIENT_STEPS), _MOST_GRADIENT_STEPS)
    warmup = min(run.steps // 10, LONGEST_WARMUP) if optimiser.warmup is None else optimiser.warmup
    return replace(optimiser, gradient_steps=optimiser.gradient_steps or round(usual, 2), warmup=warmup)
