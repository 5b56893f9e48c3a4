"""The step sizes of an update."""

import math

from taylorpg.settings import OptimiserSettings

TARGET_KL, CRITIC_PACE = 0.04, 1.5
_SCHEDULES = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1.0,
}


def learning_rates(settings: OptimiserSettings, progress: float, pace: float) -> tuple[float, float]:
    """The actor's and the critic's, when the part `progress` of the run is done."""
    rate = settings.learning_rate * _SCHEDULES[settings.schedule](progress)
    return pace * rate, CRITIC_PACE * rate if settings.is_adaptive else rate


def next_pace(settings: OptimiserSettings, pace: float, kl: float) -> float:
    """The share of the schedule that the actor takes. The schedule is a ceiling, below which it follows the KL."""
    if not settings.is_adaptive or settings.algo != "ppo":
        return pace
    return min(1.0, pace * min(max(math.sqrt(TARGET_KL / max(kl, 1e-12)), 0.5), 1.5))
