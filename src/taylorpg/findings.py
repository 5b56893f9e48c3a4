"""What went wrong in a run, in sentences that each give a cure. docs/rules.md has the tests."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from taylorpg.formatting import format_return
from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tables import column_for

_SLICES, _FEWEST_EPISODES = 10, 4
# In standard errors. The peak is the best of many slices, so it needs more than a single comparison does.
_SURE, _SURE_OF_A_PEAK = 2.5, 4.0
# In parts of the whole gain.
_LARGE_FALL, _LARGE_RISE = 0.25, 0.15
_DEARER_STEPS = 1.5
LIMIT_SLACK = 0.1


class Slice(NamedTuple):
    """The episodes that ended in one part of the run."""

    mean: float
    variance: float
    """Of that mean."""
    length: float

    @classmethod
    def of(cls, episodes: np.ndarray) -> "Slice":
        returns, lengths = episodes.T
        return cls(returns.mean(), returns.var(ddof=1) / len(returns), lengths.mean())

    def is_above(self, other: "Slice", errors: float = _SURE) -> bool:
        return bool(self.mean - other.mean > errors * math.sqrt(self.variance + other.variance))


def findings_of(run: RunFolder, settings: Settings, steps: int) -> list[str]:
    review = run.read_review(steps)
    from_curve = _from_curve(_slices(run, steps), settings)
    return [
        *from_curve,
        *_broken_limits(run, settings.task.limits, steps, review.get("sums")),
        *review.get("findings", ()),
    ]


def keeps(limit: float, cost: float, slack: float = 0.0) -> bool:
    return cost <= limit + slack * abs(limit)


def _slices(run: RunFolder, steps: int) -> list[Slice]:
    """Tenths of the run, each joined to the one after if it has too few episodes."""
    table = np.fromiter(((row["steps"], row["return"], row["length"]) for row in run.episodes.rows()), (float, 3))
    ends = np.searchsorted(table[:, 0], np.linspace(steps, 0, _SLICES + 1), side="right")
    slices, stop = [], ends[0]
    for start in ends[1:]:
        if stop - start >= _FEWEST_EPISODES:
            slices.append(Slice.of(table[start:stop, 1:]))
            stop = start
    return slices[::-1]


def _from_curve(slices: list[Slice], settings: Settings) -> Iterator[str]:
    # Under limits the return may have to fall.
    if len(slices) < 3 or settings.task.limits:
        return
    first, before, last = slices[0], slices[-1 - max(len(slices) // 4, 1)], slices[-1]
    peak, lowest = max(slices, key=lambda part: part.mean), min(part.mean for part in slices)
    if _ends_early(first, last):
        yield (
            f"The agent ends episodes early, after {last.length:,.0f} steps against {first.length:,.0f} at first, "
            "because ending pays. Unless that is the goal, raise the penalty for it, or add a constant to every reward."
        )
    if peak.is_above(last, _SURE_OF_A_PEAK) and peak.mean - last.mean > _LARGE_FALL * (peak.mean - lowest):
        yield (
            f"The return fell from its peak, {_change(peak, last)}. Set eval_every, which keeps the best agent, or "
            "lower learning_rate."
        )
    elif not (last.is_above(first) or settings.network.init_from):
        yield (
            f"Nothing was surely learnt: the return went {_change(first, last)}. Train for more steps, check that the "
            "observation shows what the reward depends on, or start from a rule with init_from."
        )
    elif (
        last.is_above(first) and last.is_above(before) and last.mean - before.mean > _LARGE_RISE * (last.mean - lowest)
    ):
        yield f"The return was still rising at the end, {_change(before, last)}. Use resume to give it more steps."


def _ends_early(first: Slice, last: Slice) -> bool:
    """Reaching a goal also shortens episodes that cost, but does not make each step cost more."""
    is_dearer = last.mean / last.length < _DEARER_STEPS * first.mean / first.length
    return last.length < first.length / 2 and first.mean < last.mean < 0 and is_dearer


def _change(old: Slice, new: Slice) -> str:
    return f"from {format_return(old.mean)} to {format_return(new.mean)}"


def _broken_limits(
    run: RunFolder, limits: Mapping[str, float], steps: int, played: Mapping[str, float] | None
) -> Iterator[str]:
    """Judged by the final agent's own episodes, or else by the last ones of training."""
    for name, limit in limits.items():
        cost = _late_mean(run, column_for("sum", name), steps) if played is None else played.get(name, 0.0)
        if cost is not None and not keeps(limit, cost, LIMIT_SLACK):
            yield (
                f"The limit on {name} was not kept: a mean episode has {format_return(cost)}, against "
                f"{format_return(limit)}. Train for more steps, or raise the limit if no controller can keep it."
            )


def _late_mean(run: RunFolder, column: str, steps: int) -> float | None:
    rows = [row for row in run.metrics.rows() if row["episodes"] and row["steps"] <= steps]
    late = np.array([(row[column], row["episodes"]) for row in rows if row["steps"] > 0.9 * rows[-1]["steps"]])
    return float(np.average(late[:, 0], weights=late[:, 1])) if rows else None
