"""Where a policy counts as saturated. One that tries nothing else gives a far-sighted critic nothing to learn from."""

from taylorpg.arrays import Scalar

SATURATION_COST = 0.01
"""Times the squared excess, for each sample."""
MEAN_MARGIN = 0.5
"""How far a mean may lie outside the action's bounds, in units in which those are ±1."""


def logit_bound(progress: Scalar) -> Scalar:
    """It widens as the run ends."""
    return 2.0 / (1 - progress)
