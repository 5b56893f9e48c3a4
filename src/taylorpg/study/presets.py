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

# The paper's λ and learning rate, and the usual sizes where it gives none.
_PAPER_TRAINER = {"lam": 0.95, "learning_rate": 3e-4, "rollout": 256, "minibatch": 64}


def preset_defaults(preset: str) -> dict[str, Any]:
    """What a preset has in place of the library's defaults. Unlike its own settings, these yield to any other."""
    return _PAPER_TRAINER if preset.startswith("paper-") else {}


def plain_at_the_same_horizon(settings: Settings) -> Settings:
    expansion = settings.expansion
    # Rounding errors in the horizon must neither pass γ' nor give a run another key on another machine.
    gamma = min(round(1 - 1 / expansion.horizon, 12), expansion.gamma_prime)
    return replace(settings, gamma=gamma, order=0)
