"""The numbers that were tuned. A run stores them, and the setting `constants` changes any by name."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, NamedTuple

from taylorpg.errors import SettingError, suggest
from taylorpg.settings.fields import checked_number


@dataclass(frozen=True)
class LearnerConstants:
    low_kl: float = 0.035
    high_kl: float = 0.04
    kl_per_action: float = 0.008
    top_rate: float = 2.0
    critic_rate: float = 2.0
    schedules_std: bool = True
    first_std_rate: float = 0.1
    last_std_rate: float = 0.9
    settling_updates: int = 10
    usual_inputs: int = 36
    total_std: float = 2.4
    least_std: float = 0.3
    first_spread: float = 0.4
    normalises_critic: bool = True
    clips_actions: bool = True
    saturation_cost: float = 0.01
    mean_margin: float = 0.5
    first_logit_bound: float = 2.0
    reused_rollouts: int = 4
    reused_steps: int = 16_384
    recent_part: int = 3
    largest_weight: float = 2.0

    def logit_bound(self, progress: Any) -> Any:
        return self.first_logit_bound / (1 - progress)


@dataclass(frozen=True)
class HorizonConstants:
    short_lam: float = 0.8
    long_lam: float = 0.99
    critic_trace: float = 8.0
    least_long_share: float = 0.1
    quiet: float = 0.4
    refits: int = 3
    shrink: float = 1.5
    least_step: float = 0.1
    ridge: float = 0.03
    newest_scale: float = 0.3
    enough_correlation: float = 0.3
    enough_signal: float = 4.0
    doubt: float = 0.7
    first_cap: float = 0.15
    least_cap: float = 150.0
    newest_forecast: float = 0.2
    newest_gradient: float = 0.1


LEARNERS = {
    "adaptive": LearnerConstants(),
    "classic": LearnerConstants(
        low_kl=0.0,
        high_kl=math.inf,
        top_rate=1.0,
        critic_rate=1.0,
        schedules_std=False,
        usual_inputs=0,
        total_std=math.inf,
        first_spread=0.0,
        normalises_critic=False,
        clips_actions=False,
        saturation_cost=0.0,
        reused_rollouts=1,
    ),
}


class Constants(NamedTuple):
    learner: LearnerConstants
    horizon: HorizonConstants

    @classmethod
    def of(cls, learner: str, changes: Mapping[str, Any]) -> "Constants":
        """Those of the learner of that name, with `changes`."""
        usual = cls(LEARNERS[learner], HorizonConstants())
        if unknown := changes.keys() - (known := usual.to_mapping()).keys():
            raise SettingError(f"Unknown constant {min(unknown)!r}. {suggest(min(unknown), known)}")
        checked = {name: _checked(name, value, type(known[name])) for name, value in changes.items()}
        return cls._make(
            replace(group, **{own.name: checked[own.name] for own in fields(group) if own.name in checked})
            for group in usual
        )

    def to_mapping(self) -> dict[str, Any]:
        return asdict(self.learner) | asdict(self.horizon)


def _checked(name: str, value: Any, kind: type) -> Any:
    if kind is not bool:
        return checked_number(name, value, kind, 0, 10**9 if kind is int else math.inf)
    if not isinstance(value, bool):
        raise SettingError(f"{name} must be true or false, not {value!r}.")
    return value
