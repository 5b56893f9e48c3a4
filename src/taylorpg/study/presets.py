"""The usual arms of a comparison, by name."""

import difflib
import re
from collections.abc import Mapping
from typing import Any

from taylorpg.errors import SettingError, suggest
from taylorpg.expansion import DEFAULT_GAMMA
from taylorpg.settings import AUTO, SAC, Settings

MATCHED = "matched"
PRESETS: dict[str, dict[str, Any]] = {
    "plain": {"order": 0},
    "ppo": {"order": 0, "algo": "ppo"},
    "trpo": {"order": 0, "algo": "trpo"},
    SAC: {"algo": SAC},
    "taylor": {},
    AUTO: {},
    MATCHED: {},
    "paper-ppo": {"gamma": 0.99, "order": 0},
    "paper-advantages": {"gamma": 0.99, "gamma_prime": 0.999, "order": 1, "advantage": "window"},
    "paper-weights": {"gamma": 0.99, "gamma_prime": 0.999, "order": 0, "weighting": "taylor"},
    "paper-long-gamma": {"gamma": 0.999, "order": 0},
    "paper-observe-time": {"gamma": 0.99, "order": 0, "time_limit": "observe"},
}

# The paper's λ and learning rate, and the usual sizes where it gives none.
_PAPER_TRAINER = {
    "gamma": DEFAULT_GAMMA,
    "learner": "classic",
    "lam": 0.95,
    "learning_rate": 3e-4,
    "rollout": 256,
    "minibatch": 64,
}
# Words by which a reader would take a method for something that the defaults are not.
_PLAIN_WORDS = {"ppo", "trpo", "plain", "vanilla", "baseline", "control", "standard", "gae", "matched", "paper"}
_OTHER_ALGORITHMS = {"a2c", "a3c", "ddpg", "dqn", "reinforce", "td3", "sb3"}


def preset_for(name: str, chosen: Any, given: Mapping[str, Any]) -> str:
    """The preset of the method `name`, which sets `given`. A name that could mislead needs an explicit one."""
    words = re.findall(r"[a-z0-9]+", (name if chosen is None else str(chosen)).lower())
    if (spelt := "-".join(words)) in PRESETS:
        return spelt
    if chosen is not None:
        raise SettingError(f"Unknown preset {chosen!r}. {suggest(str(chosen), PRESETS)}")
    # Also "ppo2", "PlainPPO" and the like.
    parts = {*words, *re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())}
    says_plain = parts & _PLAIN_WORDS and not parts & {"taylor", "default", "auto", "ours"}
    is_misspelt = difflib.get_close_matches(spelt, PRESETS.keys() - {"taylor", AUTO, SAC}, cutoff=0.75)
    if (
        ((says_plain or is_misspelt) and "order" not in given)
        or (parts & {"trpo", SAC} and "algo" not in given)
        or parts & _OTHER_ALGORITHMS
    ):
        raise SettingError(
            'it would run the defaults, which its name does not suggest. Say what it is: preset = "ppo" or '
            f'"trpo" for no expansion, preset = "auto" for the defaults, or another of: {", ".join(PRESETS)}.'
        )
    return "taylor" if "taylor" in parts else AUTO


def preset_defaults(preset: str) -> dict[str, Any]:
    """What a preset has in place of the library's defaults. Unlike its own settings, these yield to any other."""
    if preset.startswith("paper-"):
        return _PAPER_TRAINER
    return {} if preset in (AUTO, SAC) else {"gamma": DEFAULT_GAMMA}


def plain_at_the_same_horizon(settings: Settings) -> Settings:
    if settings.discount.is_automatic:
        raise SettingError("an automatic horizon has no one γ to match. Give gamma a number, or drop it.")
    expansion = settings.discount.expansion
    # Rounding errors in the horizon must neither pass γ' nor give a run another key on another machine.
    gamma = min(round(1 - 1 / expansion.horizon, 12), expansion.gamma_prime)
    return settings.changed(gamma=gamma, order=0)
