"""The report on a study."""

import re
import textwrap
from collections import Counter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from taylorpg.estimators.intervals import t_margin
from taylorpg.plotting import band, line_style, panels, steps_axis
from taylorpg.report.comparison import Comparison, Overall
from taylorpg.report.page import embed, write_page
from taylorpg.storage.paths import slug
from taylorpg.storage.results import EVALUATION, FAILED, FINISHED, UNFINISHED, bridged, curve_steps
from taylorpg.storage.study import StudyFolder, checked_baseline


def report_study(folder: StudyFolder, baseline: str | None) -> Path:
    study = folder.read()
    comparison = Comparison(study, checked_baseline(baseline or study.baseline, study.methods))
    _remove_outdated_plots(folder.path / "plots")
    tasks = [
        {
            "name": task,
            "rows": comparison.on_task(task),
            "plot": embed(
                _curves(comparison, task), folder.path, f"study-{number}-{slug(task)}", f"Learning curves on {task}"
            ),
        }
        for number, task in enumerate(comparison.tasks, 1)
    ]
    overall = comparison.overall()
    finished = [entry for entry in study.entries if entry.result.status == FINISHED]
    return write_page(
        folder.path,
        "study.html",
        title=f"Study {study.name}",
        comparison=comparison,
        counts=Counter(entry.result.status for entry in study.entries),
        failures=[entry for entry in study.entries if entry.result.status == FAILED],
        damaged=[entry for entry in study.entries if entry.result.status == UNFINISHED and entry.result.error],
        unscored=sum(entry.result.score(study.score) is None for entry in finished),
        tasks=tasks,
        overall=overall,
        overall_plot=overall
        and embed(_overall(overall, study.methods), folder.path, "study-overall", "Interquartile means"),
        differences=_differences(comparison),
    )


def _remove_outdated_plots(plots: Path) -> None:
    """Ours come in pairs, under names of one form. Any other file is the user's."""
    for svg in plots.glob("study-*.svg"):
        if re.fullmatch(r"study-(overall|\d+-[\w-]+)", svg.stem) and svg.with_suffix(".png").exists():
            svg.with_suffix(".png").unlink()
            svg.unlink()


def _short(name: str, width: int = 32) -> str:
    return name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}"


def _curves(comparison: Comparison, task: str) -> Figure:
    labels = [_short(method) for method in comparison.methods_on(task)]
    columns = max(1, min(3, 64 // (max(map(len, labels)) + 6)))
    figure, (axes,) = panels(size=(5.2, 3.3 + 0.19 * -(-len(labels) // columns)))
    lines, longest = [], 1
    for method in comparison.methods_on(task):
        entries, style = comparison.entries[task, method], line_style(comparison.methods.index(method))
        if "controller" in entries[0].settings:
            lines.append(axes.axhline(entries[0].result.evaluation.get(EVALUATION, np.nan), lw=2, **style))
            continue
        steps, longest = curve_steps(entries[0].total_steps), max(longest, entries[0].total_steps)
        curves = np.array([bridged(entry.result.curve) for entry in entries])
        axes.plot(steps, curves.T, lw=0.6, alpha=0.4, **style)
        finished = curves[[entry.result.status == FINISHED for entry in entries]]
        mean = np.ma.filled(np.ma.masked_invalid(finished).mean(axis=0), np.nan) if finished.size else steps * np.nan
        # With few seeds an interval can dwarf the curves, which alone set the range.
        lines.append(band(axes, steps, mean, t_margin(finished), fit=False, lw=2, **style))
    axes.set(ylabel="return", title=_short(task, 50))
    steps_axis(axes, longest)
    figure.legend(lines, labels, loc="outside lower center", ncols=columns)
    return figure


def _overall(rows: list[Overall], methods: list[str]) -> Figure:
    figure, (axes,) = panels(size=(5.2, 1.0 + 0.36 * len(rows)))
    for place, row in enumerate(rows):
        colour = line_style(methods.index(row.method))["color"]
        axes.plot(row.interquartile_mean.value, place, "o", color=colour)
        axes.plot(row.interquartile_mean.interval or [np.nan] * 2, [place] * 2, color=colour, lw=2)
    axes.set_yticks(range(len(rows)), [textwrap.fill(_short(row.method, 44), 24) for row in rows])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="interquartile mean of normalised scores")
    return figure


def _differences(comparison: Comparison) -> dict[str, dict[str, str]]:
    """The settings that all runs share and then each method's own, with the values of all tasks."""
    entries = {
        method: [entry for task in comparison.tasks for entry in comparison.entries[task, method][:1]]
        for method in comparison.methods
    }
    names = dict.fromkeys(name for own in entries.values() for entry in own for name in entry.settings)
    shown = {
        method: {
            name: ", ".join(dict.fromkeys(str(entry.settings.get(name, "–")) for entry in own))
            for name in names
            if name not in ("env", "seed")
        }
        for method, own in entries.items()
    }
    first = shown[comparison.methods[0]]
    shared = {name: value for name, value in first.items() if all(own[name] == value for own in shown.values())}
    return {"": shared} | {method: {n: v for n, v in own.items() if n not in shared} for method, own in shown.items()}
