"""PopArt (van Hasselt and others, 2016): each of the critic's outputs learns standardised targets."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.estimators.ladder import ByRung, PerRung, mean, variance
from taylorpg.horizons.gradients import ratio


class Standardised(NamedTuple):
    scales: PerRung
    targets: ByRung
    head: tuple[Float[np.ndarray, "features rungs"], PerRung]


def popart(
    targets: ByRung,
    weights: Float[np.ndarray, "features rungs"],
    biases: PerRung,
    scales: PerRung,
    newest: float,
) -> Standardised:
    """Targets (y − μ) / σ and a head W / σ, (b − μ) / σ, for the targets' mean μ and running variance σ².

    That head gives the same values as `weights` and `biases`, which are in the task's own units.
    """
    level = mean(targets)
    scales = np.sqrt(scales**2 + newest * (variance(targets) - scales**2))
    return Standardised(scales, ratio(targets - level, scales), (ratio(weights, scales), ratio(biases - level, scales)))
