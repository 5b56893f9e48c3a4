"""The step sizes of an update."""

import math

import numpy as np

from taylorpg.algorithms.descent import StepSize
from taylorpg.settings import OptimiserSettings

# The KL is a sum over the entries of an action, so with many it may be larger.
TARGET_KL, KL_PER_ACTION = 0.04, 0.008
CRITIC_PACE = 2.0
# The noise learns at these shares of the first rate as the run begins and as it ends. Cut early, it stalls the means.
NOISE_PACES = 0.1, 0.9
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
    if not settings.is_adaptive:
        return (StepSize(*np.full(3, rate, np.float32)),) * 2
    first, noise = math.sqrt(USUAL_INPUTS / inputs), settings.learning_rate * np.interp(progress, (0, 1), NOISE_PACES)
    actor = np.float32(pace) * np.array([rate, rate * min(first, 1), noise], np.float32)
    critic = CRITIC_PACE * np.array([rate, rate * first, 0], np.float32)
    return StepSize(*actor), StepSize(*critic)


def next_pace(settings: OptimiserSettings, box_size: int, pace: float, kl: float) -> float:
    """The share of the schedule that the actor takes. The schedule is a ceiling, below which it follows the KL."""
    if not settings.is_adaptive or settings.algo != "ppo":
        return pace
    target = max(TARGET_KL, KL_PER_ACTION * box_size)
    return min(1.0, pace * min(max(math.sqrt(target / max(kl, 1e-12)), 0.5), 1.5))
