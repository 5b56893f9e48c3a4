"""How much of each band of the ladder the actor should heed."""

import numpy as np

from taylorpg.estimators.ladder import HORIZONS, PerRung
from taylorpg.expansion import SHORT_TASK
from taylorpg.horizons.evidence import BandEvidence
from taylorpg.settings import HorizonConstants


def choose_shares(
    evidence: BandEvidence, time_limit: int | None, progress: float, constants: HorizonConstants
) -> PerRung:
    """A band keeps its share unless the critic cannot predict it and its gradient is mostly noise."""
    earned = np.maximum(
        evidence.correlations[1:] / constants.enough_correlation, evidence.signal_to_noise / constants.enough_signal
    )
    shares = np.maximum(np.minimum.accumulate(np.append(1.0, earned)), constants.doubt ** (evidence.updates - 1))
    cap, below = _cap(evidence, time_limit, progress, constants), np.append(0, HORIZONS[:-1])
    return np.minimum(shares, np.clip((cap - below) / (HORIZONS - below), 0, 1))


def _cap(evidence: BandEvidence, time_limit: int | None, progress: float, constants: HorizonConstants) -> float:
    shortest, longest, longest_of_any, longest_cut = evidence.lengths
    if shortest < longest and (evidence.paid >= 0.5 or longest_cut):
        # Where living pays and the policy can end it, a long view learns only to survive, and then takes no risk.
        return max((time_limit or longest_of_any) * constants.first_cap ** (1 - progress**2), constants.least_cap)
    if not longest and time_limit is not None and time_limit <= SHORT_TASK:
        # Past so early a cut, values are guesses about states that are never played.
        return time_limit
    return np.inf
