"""The step sizes of an update."""

import math

import numpy as np

from taylorpg.algorithms.descent import StepSize
from taylorpg.settings import OptimiserSettings

TARGET_KL, CRITIC_PACE = 0.04, 2.0
# Adam moves every weight about as far, so a layer with more inputs changes more. One with this many takes the rate.
USUAL_INPUTS = 36
_SCHEDULES = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1.0,
}


def step_sizes(settings: OptimiserSettings, inputs: int, progress: float, pace: float) -> tuple[StepSize, StepSize]:
    """The actor's and the critic's, when the part `progress` of the run is done."""
    rate = settings.learning_rate * _SCHEDULES[settings.schedule](progress)
    critic_pace, first = (CRITIC_PACE, math.sqrt(USUAL_INPUTS / inputs)) if settings.is_adaptive else (1, 1)
    actor, critic = np.array([[pace * rate, min(first, 1)], [critic_pace * rate, first]], np.float32)
    return StepSize(*actor), StepSize(*critic)


def next_pace(settings: OptimiserSettings, pace: float, kl: float) -> float:
    """The share of the schedule that the actor takes. The schedule is a ceiling, below which it follows the KL."""
    if not settings.is_adaptive or settings.algo != "ppo":
        return pace
    return min(1.0, pace * min(max(math.sqrt(TARGET_KL / max(kl, 1e-12)), 0.5), 1.5))
