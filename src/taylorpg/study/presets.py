"""The usual arms of a comparison, by name."""

from dataclasses import replace
from typing import Any

from taylorpg.runs.settings import Settings

MATCHED = "matched"
PRESETS: dict[str, dict[str, Any]] = {
    "plain": {"order": 0},
    "taylor": {},
    MATCHED: {},
    "paper-ppo": {"gamma": 0.99, "order": 0},
    "paper-advantages": {"gamma": 0.99, "gamma_prime": 0.999, "order": 1, "advantage": "window"},
    "paper-weights": {"gamma": 0.99, "gamma_prime": 0.999, "order": 0, "weighting": "taylor"},
    "paper-long-gamma": {"gamma": 0.999, "order": 0},
    "paper-observe-time": {"gamma": 0.99, "order": 0, "time_limit": "observe"},
}


def plain_at_the_same_horizon(settings: Settings) -> Settings:
    expansion = settings.expansion
    # Rounding errors in the horizon must neither pass γ' nor give a run another key on another machine.
    gamma = min(round(1 - 1 / expansion.horizon, 12), expansion.gamma_prime)
    return replace(settings, gamma=gamma, order=0)
