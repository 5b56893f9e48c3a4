"""Every task's shares at both budgets, in one picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from proving.shares import HIGHEST, LOWEST, PLAIN, Cell
from taylorpg.plotting import COLOURS, house_style, save_figure

_PLAIN_STYLES = ((COLOURS[4], "v"), (COLOURS[1], "s"), (COLOURS[2], "^"))


def draw_picture(cells: Sequence[Cell], candidate: str, path: Path) -> Figure:
    """Write a PNG and an SVG, with a row of panels for each budget and a column for each group of tasks."""
    budgets = list(dict.fromkeys(cell.budget for cell in cells))
    groups = list(dict.fromkeys(cell.task.group for cell in cells))
    counts = [sum(cell.task.group == group for cell in cells) / len(budgets) for group in groups]
    with house_style():
        figure = Figure(figsize=(max(7, 2.5 + 0.16 * sum(counts)), 2.5 + 2.1 * len(budgets)), layout="constrained")
        grid = figure.subplots(
            len(budgets), len(groups), sharex="col", sharey=True, squeeze=False, width_ratios=[n + 3 for n in counts]
        )
        for row, budget in zip(grid, budgets, strict=True):
            for axes, group in zip(row, groups, strict=True):
                _panel(axes, [cell for cell in cells if (cell.task.group, cell.budget) == (group, budget)], candidate)
            row[0].set_ylabel(f"share, {budget} budget")
        for axes, group in zip(grid[0], groups, strict=True):
            axes.set_title(group)
        figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
        figure.supxlabel(
            f"0 is the best constant action and 1 the best plain γ; shares are clipped to {LOWEST:g} and {HIGHEST:g}.\n"
            "Grey: no plain γ is clearly above the constant action, so only the 1 holds.",
            fontsize="small",
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        save_figure(figure, path.parent, path.stem)
    return figure


def _panel(axes: Axes, cells: Sequence[Cell], candidate: str) -> None:
    places = [*range(len(cells)), len(cells) + 0.8]
    axes.axhline(1, color="black", lw=0.6)
    axes.axvline(len(cells) - 0.1, color="black", lw=0.6)
    for place, cell in enumerate(cells):
        if not cell.is_clear:
            axes.axvspan(place - 0.5, place + 0.5, color="0.9", lw=0, zorder=0)
    styles = {candidate: {"color": COLOURS[0], "marker": "o", "ms": 5, "zorder": 3}}
    for arm, (colour, marker) in zip(PLAIN, _PLAIN_STYLES, strict=True):
        styles[arm] = {"color": colour, "marker": marker, "ms": 5, "mfc": "none", "mew": 0.9}
    for arm, style in styles.items():
        shares = [cell.share(arm) for cell in cells]
        axes.plot(places, [*shares, np.mean(shares)], ls="", label=arm, **style)
    names = [cell.task.name.removeprefix("draw/").removeprefix("suite/") for cell in cells]
    axes.set_xticks(places, [*names, "mean"], rotation=90, fontsize="x-small")
    axes.set(xlim=(-0.8, len(cells) + 1.7), ylim=(LOWEST - 0.08, HIGHEST + 0.08))
