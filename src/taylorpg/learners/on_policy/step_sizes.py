"""The learning rates of an update."""

import math

import numpy as np

from taylorpg.learners.descent import SCHEDULES, StepSize
from taylorpg.settings import LearnerConstants, Settings


def step_sizes(settings: Settings, inputs: int, updates: int, scale: float) -> tuple[StepSize, StepSize]:
    """The actor's, which takes `scale` times the schedule, and the critic's."""
    constants, first_rate = settings.constants.learner, settings.optimiser.learning_rate
    progress = updates / settings.run.updates
    rate = std_rate = first_rate * SCHEDULES[settings.optimiser.schedule](progress)
    # Adam moves every weight about as far, so a layer with more inputs changes more.
    first_layer = math.sqrt(constants.usual_inputs / inputs) or 1.0
    if constants.schedules_std:
        std_rate = first_rate * (1 if updates * settings.run.batch < constants.settling_steps else progress)
    actor = np.array([scale * rate, scale * rate * min(first_layer, 1), min(scale, 1) * std_rate], np.float32)
    if settings.network.init_from and constants.start_wait:
        # An actor that is good already must not follow a critic that knows nothing.
        actor *= np.float32(np.clip(progress / constants.start_wait - 1, 0, 1))
    critic = constants.critic_rate * np.array([rate, rate * first_layer, 0], np.float32)
    return StepSize(*actor), StepSize(*critic)


def kl_adapted_scale(constants: LearnerConstants, box_size: int, scale: float, kl: float) -> float:
    """The next multiple of the schedule. It is the nearest to 1 that is expected to bring the KL to its target."""
    targets = np.array([constants.target_kl, max(constants.target_kl, constants.kl_per_action * box_size)])
    least, most = scale * np.sqrt(targets / max(kl, 1e-12)).clip(1 / constants.top_rate, constants.top_rate)
    return float(min(np.clip(1.0, least, most), constants.top_rate))
