"""Pure array functions that turn sampled steps into advantages and targets."""

from taylorpg.estimators.heads import advantages
from taylorpg.estimators.one_critic import random_time_value, series_value
from taylorpg.estimators.steps import Estimate
from taylorpg.estimators.weighting import WEIGHTINGS, Weighting, weighted_advantages
from taylorpg.estimators.window import window_advantages

__all__ = [
    "WEIGHTINGS",
    "Estimate",
    "Weighting",
    "advantages",
    "random_time_value",
    "series_value",
    "weighted_advantages",
    "window_advantages",
]
