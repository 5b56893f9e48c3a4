"""Pure array functions that turn sampled steps into advantages and targets."""

from taylorpg.estimators.heads import Heads, advantages
from taylorpg.estimators.steps import Estimate
from taylorpg.estimators.weighting import WEIGHTINGS, Weighting, weighted_advantages
from taylorpg.estimators.window import Window, window_advantages

__all__ = [
    "WEIGHTINGS",
    "Estimate",
    "Heads",
    "Weighting",
    "Window",
    "advantages",
    "weighted_advantages",
    "window_advantages",
]
