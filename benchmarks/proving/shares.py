"""From stored scores to shares."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from proving.store import Result, Run
from proving.tasks import Task
from taylorpg.estimators.intervals import t_interval

PLAIN = {f"γ={gamma}": {"gamma": gamma, "order": 0} for gamma in (0.9, 0.99, 0.999)}
USUAL = "γ=0.99"
BUDGET_NAMES = ("short", "long")
LOWEST, HIGHEST = 0.0, 2.0
# A denominator's floor: this much of the way to the optimum, or where that is unknown, of the returns' size.
FLOOR_OF_OPTIMUM, FLOOR_OF_SIZE = 0.25, 0.1
TOLERANCE = 0.1


class Cell(NamedTuple):
    """One task at one budget."""

    task: Task
    budget: str
    constant: float
    scores: dict[str, np.ndarray]
    """Each arm's, by seed, with NaN for a run that failed."""
    horizons: dict[str, float]
    """Each arm's median."""
    rivals: Sequence[Any] = tuple(PLAIN)
    """The arms whose best has a share of 1."""

    @classmethod
    def of(
        cls,
        task: Task,
        budget: str,
        constant: float,
        results: dict[Run, Result],
        arms: Sequence[str],
        seeds: Sequence[int],
        score: str,
    ) -> "Cell":
        steps = task.budgets[BUDGET_NAMES.index(budget)]
        found = {arm: [results[Run(task.name, steps, seed, arm)] for seed in seeds] for arm in arms}
        scores = {arm: np.array([getattr(result, score) for result in found[arm]], float) for arm in arms}
        horizons = {arm: float(np.median([r.horizon for r in found[arm] if r.horizon] or np.nan)) for arm in arms}
        return cls(task, budget, constant, scores, horizons)

    def mean(self, arm: str) -> float:
        """Of the runs that did not fail."""
        finished = self.scores[arm][~np.isnan(self.scores[arm])]
        return float(finished.mean()) if finished.size else np.nan

    @property
    def best_plain(self) -> float:
        return max((mean for arm in self.rivals if not np.isnan(mean := self.mean(arm))), default=self.constant)

    @property
    def floor(self) -> float:
        """The least that a share's denominator may be."""
        if self.task.optimum is not None:
            return FLOOR_OF_OPTIMUM * abs(self.task.optimum - self.constant)
        return FLOOR_OF_SIZE * max(abs(self.constant), abs(self.best_plain)) or 1.0

    @property
    def is_clear(self) -> bool:
        """Whether a plain γ beats the constant action by enough for the usual formula."""
        return self.best_plain - self.constant >= self.floor

    def seed_shares(self, arm: str) -> np.ndarray:
        """Not clipped. Where the cell is clear, these are (score − constant) / (best plain − constant)."""
        unit = max(abs(self.best_plain - self.constant), self.floor)
        return np.nan_to_num(1 + (self.scores[arm] - self.best_plain) / unit, nan=LOWEST)

    def share(self, arm: str) -> float:
        return float(np.clip(self.seed_shares(arm).mean(), LOWEST, HIGHEST))

    def share_of_optimum(self, arm: str) -> float | None:
        if self.task.optimum is None:
            return None
        shares = np.nan_to_num((self.scores[arm] - self.constant) / (self.task.optimum - self.constant))
        return max(float(shares.mean()), LOWEST)

    def sure_loss(self, arm: str) -> tuple[float, float] | None:
        """The paired interval of the arm's share less γ = 0.99's, if all of it is below −0.1."""
        interval = t_interval(self.seed_shares(arm) - self.seed_shares(USUAL))
        return interval if interval and interval[1] < -TOLERANCE else None


def task_shares(cells: Sequence[Cell], arm: str) -> np.ndarray:
    """One for each task, since its two budgets are not independent."""
    names = dict.fromkeys(cell.task.name for cell in cells)
    return np.array([np.mean([cell.share(arm) for cell in cells if cell.task.name == name]) for name in names])
