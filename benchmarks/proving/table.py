"""The table, and the one number."""

from collections.abc import Sequence

import numpy as np

from proving.shares import BUDGET_NAMES, PLAIN, USUAL, Cell, task_shares
from taylorpg.estimators.intervals import t_interval


def report(cells: Sequence[Cell], arms: Sequence[str]) -> str:
    """In Markdown. The candidate is the first arm."""
    candidate = arms[0]
    header = ["Task", "Budget", *arms, "Score", "Best plain", "Constant", "Of optimum", "Horizon"]
    rows = [_task_row(cell, arms) for cell in cells]
    for group in dict.fromkeys(cell.task.group for cell in cells):
        for budget in BUDGET_NAMES:
            if chosen := [cell for cell in cells if (cell.task.group, cell.budget) == (group, budget)]:
                rows.append(_mean_row(f"Mean of {group}", budget, chosen, arms))
    unclear = sum(not cell.is_clear for cell in cells)
    if 0 < unclear < len(cells):
        rows.append(_mean_row("Mean without *", "", [cell for cell in cells if cell.is_clear], arms))
    rows.append(_mean_row("Mean of all", "", cells, arms))
    lines = [*_markdown(header, rows), ""]
    if unclear:
        lines.append(f"* No plain γ is clearly above the best constant action: {unclear} of {len(cells)} rows.")
    for arm in arms:
        if failed := sum(int(np.isnan(cell.scores[arm]).sum()) for cell in cells):
            lines.append(f"{arm} failed on {failed} of its runs. Each has a share of 0. The store says why.")
    rival = max(PLAIN, key=lambda arm: task_shares(cells, arm).mean())
    shares = task_shares(cells, candidate)
    lead = _with_interval(shares - task_shares(cells, rival))
    lines += [
        f"Surely more than a tenth below {USUAL}: {_losses(cells, candidate)}.",
        f"Lead over the best single discount, {rival}: {lead}.",
        f"Mean share of {candidate} on {len(shares)} tasks: {_with_interval(shares)}",
    ]
    return "\n".join(lines)


def _task_row(cell: Cell, arms: Sequence[str]) -> list[str]:
    of_optimum = cell.share_of_optimum(arms[0])
    return [
        cell.task.name + " *" * (not cell.is_clear),
        cell.budget,
        *(f"{cell.share(arm):.2f}" for arm in arms),
        *map(_score, (cell.mean(arms[0]), cell.best_plain, cell.constant)),
        "" if of_optimum is None else f"{of_optimum:.2f}",
        f"{cell.horizons[arms[0]]:,.0f}",
    ]


def _mean_row(name: str, budget: str, cells: Sequence[Cell], arms: Sequence[str]) -> list[str]:
    candidate, *others = arms
    of_optimum = [cell.share_of_optimum(candidate) for cell in cells]
    means = [
        _with_interval(task_shares(cells, candidate)),
        *(f"{task_shares(cells, arm).mean():.2f}" for arm in others),
    ]
    return [name, budget, *means, "", "", "", "" if None in of_optimum else f"{np.mean(of_optimum):.2f}", ""]


def _losses(cells: Sequence[Cell], arm: str) -> str:
    if len(cells[0].scores[arm]) < 2:
        return "one seed cannot tell"
    found = [(cell, loss) for cell in cells if (loss := cell.sure_loss(arm))]
    return "; ".join(f"{c.task.name}, {c.budget} ({low:.2f} to {high:.2f})" for c, (low, high) in found) or "no task"


def _score(score: float) -> str:
    return f"{score:,.0f}" if abs(score) >= 1000 else f"{score:.4g}"


def _with_interval(samples: np.ndarray) -> str:
    interval = t_interval(samples)
    return f"{samples.mean():.2f}" + (f" ± {(interval[1] - interval[0]) / 2:.2f}" if interval else "")


def _markdown(header: list[str], rows: list[list[str]]) -> list[str]:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * width if place < 2 else "-" * (width - 1) + ":" for place, width in enumerate(widths)]
    return [
        "| " + " | ".join(f"{text:{'<' if place < 2 else '>'}{widths[place]}}" for place, text in enumerate(row)) + " |"
        for row in (header, rule, *rows)
    ]
