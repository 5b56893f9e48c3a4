"""The step sizes of an update."""

import math

import numpy as np

from taylorpg.algorithms.descent import StepSize
from taylorpg.settings import OptimiserSettings

# Above this KL the actor slows down. It is a sum over the entries of an action, so with many it may be larger.
HIGH_KL, KL_PER_ACTION = 0.04, 0.008
# The actor goes faster than the schedule only while the KL is below this, and at most so many times.
LOW_KL, TOP_PACE = 0.035, 2.0
CRITIC_PACE = 2.0
# The noise learns at these shares of the first rate as the run begins and as it ends. Cut early, it stalls the means.
NOISE_PACES = 0.1, 0.9
# But for this many updates it takes the whole rate, so that a task which plainly pays for noise soon has less.
SETTLING_UPDATES = 10
# Adam moves every weight about as far, so a layer with more inputs changes more. One with this many takes the rate.
USUAL_INPUTS = 36
_SCHEDULES = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1.0,
}


def step_sizes(
    settings: OptimiserSettings, inputs: int, updates: int, progress: float, pace: float
) -> tuple[StepSize, StepSize]:
    """The actor's and the critic's, after so many `updates`, which are the part `progress` of the run."""
    rate = settings.learning_rate * _SCHEDULES[settings.schedule](progress)
    if not settings.is_adaptive:
        return (StepSize(*np.full(3, rate, np.float32)),) * 2
    first = math.sqrt(USUAL_INPUTS / inputs)
    noise = settings.learning_rate * (1 if updates < SETTLING_UPDATES else np.interp(progress, (0, 1), NOISE_PACES))
    actor = np.array([pace * rate, pace * rate * min(first, 1), min(pace, 1) * noise], np.float32)
    critic = CRITIC_PACE * np.array([rate, rate * first, 0], np.float32)
    return StepSize(*actor), StepSize(*critic)


def next_pace(settings: OptimiserSettings, box_size: int, pace: float, kl: float, may_hurry: bool) -> float:
    """The multiple of the schedule that the actor takes. It is 1 unless the KL is high or low."""
    if not settings.is_adaptive or settings.algo != "ppo":
        return pace
    targets = np.array([LOW_KL, max(HIGH_KL, KL_PER_ACTION * box_size)])
    least, most = pace * np.sqrt(targets / max(kl, 1e-12)).clip(0.5, 1.5)
    return float(min(np.clip(1.0, least, most), TOP_PACE if may_hurry else 1))
