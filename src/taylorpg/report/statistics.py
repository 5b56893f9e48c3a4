"""Estimates and 95% intervals that hold up with a handful of seeds. docs/studies.md has their coverage."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from taylorpg.estimators.intervals import t_interval

RESAMPLES = 4000
_Z = special.ndtri(0.975)


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    """None where there are too few seeds to give one."""

    def side_of(self, threshold: float) -> int:
        """1 if the whole interval is above `threshold`, −1 if it is below, and otherwise 0."""
        if self.interval is None:
            return 0
        return int(self.interval[0] > threshold) - int(self.interval[1] < threshold)


def mean(scores: np.ndarray) -> Estimate:
    return Estimate(float(scores.mean()), t_interval(scores))


def difference(scores: np.ndarray, baseline: np.ndarray) -> Estimate:
    """The difference of the means, with Welch's interval."""
    gap, counts = float(scores.mean() - baseline.mean()), np.array([len(scores), len(baseline)])
    if counts.min() < 2:
        return Estimate(gap, None)
    variances = np.array([scores.var(ddof=1), baseline.var(ddof=1)]) / counts
    if not variances.any():
        return Estimate(gap, (gap, gap))
    freedom = 1 / ((variances / variances.sum()) ** 2 / (counts - 1)).sum()
    margin = float(special.stdtrit(freedom, 0.975) * np.sqrt(variances.sum()))
    return Estimate(gap, (gap - margin, gap + margin))


def interquartile_mean(by_task: Sequence[np.ndarray], seed: int = 0) -> Estimate:
    """The mean of the middle half of all scores, with tasks weighted equally.

    The standard error comes from resampling seeds within each task. Percentiles of few seeds are too
    narrow, so the interval is Student's, on an error widened by the √(n / (n − 1)) that resampling misses.
    """
    counts = np.array([len(scores) for scores in by_task])
    weights = np.repeat(1 / (counts * len(counts)), counts)
    value = float(_middle_half(np.concatenate(by_task), weights))
    if counts.min() < 2:
        return Estimate(value, None)
    rng = np.random.default_rng(seed)
    resampled = np.concatenate([rng.choice(scores, (RESAMPLES, len(scores))) for scores in by_task], axis=1)
    spread = _middle_half(resampled, weights).std() * np.sqrt(counts.min() / (counts.min() - 1))
    # The middle half rests on about half of the tasks.
    freedom = max(counts.min() - 1, (counts - 1).sum() / 2)
    margin = float(special.stdtrit(freedom, 0.975) * spread)
    return Estimate(value, (value - margin, value + margin))


def _middle_half(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    order = scores.argsort(axis=-1)
    shares = np.diff(weights[order].cumsum(axis=-1).clip(0.25, 0.75), prepend=0.25)
    return 2 * (shares * np.take_along_axis(scores, order, axis=-1)).sum(axis=-1)


def probability_of_improvement(by_task: Sequence[np.ndarray], baselines: Sequence[np.ndarray]) -> Estimate:
    """The chance that a run beats a baseline run on a random task, with a tie as half a win.

    A bootstrap would claim certainty whenever a few seeds happen not to overlap. This is a score
    interval: the probabilities p under which the estimate is no surprise, given its variance at p.
    """
    pairs = list(zip(by_task, baselines, strict=True))
    value = float(np.mean([(np.sign(ours[:, None] - theirs).mean() + 1) / 2 for ours, theirs in pairs]))
    m, n = np.array([(len(ours), len(theirs)) for ours, theirs in pairs]).T
    half_a_win = 0.5 / (m * n).min() / len(pairs)

    def excess_surprise(p: float) -> float:
        shared_runs = ((m + n) / 2 - 1) * ((1 - p) / (2 - p) + p / (1 + p))
        variance = (p * (1 - p) * (1 + shared_runs) / (m * n)).sum() / len(pairs) ** 2
        return abs(value - p) - half_a_win - _Z * np.sqrt(variance)

    low, high = (
        optimize.brentq(excess_surprise, value, end) if excess_surprise(end) > 0 else end for end in (0.0, 1.0)
    )
    return Estimate(value, (low, high))
