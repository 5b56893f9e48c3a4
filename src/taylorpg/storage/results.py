"""What a study keeps of one run: enough for every table and curve, in about a kilobyte."""

from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float

from taylorpg.storage.run import RunFolder

CURVE_POINTS = 50
FINAL_RETURN, EVALUATION = "final_return", "evaluation"
FINISHED, FAILED, UNFINISHED = "finished", "failed", "unfinished"


@dataclass(frozen=True)
class Result:
    status: str = UNFINISHED
    final_return: float | None = None
    curve: list[float | None] = field(default_factory=list)
    """The mean return of the episodes that ended in each equal slice of the run; None where none did."""
    error: str = ""
    evaluation: dict[str, float] = field(default_factory=dict)
    """The mean return on the study's test episodes, as `evaluation`, and each `info.NAME`'s mean sum."""

    def score(self, name: str) -> float | None:
        """`name` may begin with a minus."""
        scores = {FINAL_RETURN: self.final_return, **self.evaluation}
        return None if (value := scores.get(name.lstrip("-"))) is None else -value if name[0] == "-" else value


def learning_curve(run: RunFolder, total_steps: int) -> list[float | None]:
    sums, counts = np.zeros((2, CURVE_POINTS))
    for episode in run.episodes.rows():
        place = min(int(episode["steps"] - 1) * CURVE_POINTS // total_steps, CURVE_POINTS - 1)
        sums[place] += episode["return"]
        counts[place] += 1
    return [float(f"{total / count:.6g}") if count else None for total, count in zip(sums, counts, strict=True)]


def curve_steps(total_steps: int, points: int = CURVE_POINTS) -> Float[np.ndarray, " points"]:
    """The middle of each slice."""
    return (np.arange(points) + 0.5) * total_steps / points


def bridged(curve: list[float | None]) -> Float[np.ndarray, " points"]:
    """The curve with straight lines across its gaps, and NaN before its first point and after its last."""
    values = np.array(curve or [None] * CURVE_POINTS, dtype=float)
    known = np.flatnonzero(~np.isnan(values))
    return np.interp(np.arange(len(values)), known, values[known], np.nan, np.nan) if known.size else values
