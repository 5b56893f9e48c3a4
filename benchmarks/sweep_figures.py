"""The tables and pictures of docs/results.md that compare order 1 with a sweep of γ, from stored results."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from taylorpg.estimators.intervals import t_margin
from taylorpg.plotting import COLOURS, band, house_style, panels, steps_axis
from taylorpg.report import statistics
from taylorpg.report.comparison import Comparison
from taylorpg.storage.results import bridged, curve_steps
from taylorpg.storage.study import StudyFolder

ROOT, TAYLOR = Path(__file__).parent.parent, "order 1"
study = StudyFolder(ROOT / "studies/sweep").read()
# Only the classic learner's arms can be compared with each other. None has runs of two revisions.
classic = [entry for entry in study.entries if entry.method != "default"]
study = replace(study, entries=[replace(entry, method=entry.method.split(" (")[0]) for entry in classic])
assert len({(e.method, e.revision) for e in study.entries}) == len({e.method for e in study.entries})
sweep = Comparison(study, TAYLOR)
plain = [method for method in sweep.methods if method.startswith("γ")]
colours = dict(zip(sweep.methods, ("#000000", *COLOURS), strict=False))


def print_table(corner, cell):
    print(f"\n| {corner} | {' | '.join(sweep.tasks)} |\n|---|{'--:|' * len(sweep.tasks)}")
    for method in sweep.methods:
        print(f"| {method} | {' | '.join(cell(task, sweep.scores[task, method]) for task in sweep.tasks)} |")


def mean_return(_, scores):
    return f"{scores.mean():,.0f} ± {t_margin(scores):,.0f} ({np.median(scores):,.0f})"


def share_of_best(task, scores):
    best = max((sweep.scores[task, method] for method in plain), key=np.mean)
    if scores is best:
        return "best"
    share = scores.mean() / best.mean()
    # The delta method: the ratio errs as scores − share × best does.
    margin = statistics.difference(scores, share * best).interval[1] / best.mean()
    return f"{share:.0%} ± {100 * margin:.0f}"


def draw_returns(axes, task):
    scores = sweep.scores[task, TAYLOR]
    band(axes, [-0.5, len(plain) - 0.5], [scores.mean()] * 2, t_margin(scores), color=COLOURS[1], label="order 1")
    by_gamma = [sweep.scores[task, method] for method in plain]
    means, margins = (list(map(measure, by_gamma)) for measure in (np.mean, t_margin))
    axes.errorbar(range(len(plain)), means, margins, fmt="o-", color=COLOURS[0], label="each plain γ")
    axes.set_xticks(range(len(plain)), [method.removeprefix("γ = ") for method in plain], fontsize="small")
    axes.set(xlabel="γ", xlim=(-0.5, len(plain) - 0.5), ylim=(0, None))


def draw_curves(axes, task):
    for method in sweep.methods:
        entries = sweep.entries[task, method]
        curves, steps = np.array([bridged(entry.result.curve) for entry in entries]), entries[0].total_steps
        style = {"color": colours[method], "label": method, "lw": 2.2 if method == TAYLOR else 1.3}
        band(axes, curve_steps(steps), curves.mean(axis=0), t_margin(curves), **style)
        steps_axis(axes, steps)


def save(name, draw, label, **layout):
    figure, all_axes = panels(len(sweep.tasks), **layout)
    for axes, task in zip(all_axes, sweep.tasks, strict=True):
        draw(axes, task)
        axes.set_title(task)
    figure.supylabel(label, fontsize="medium")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=6, fontsize="medium")
    figure.savefig(ROOT / f"docs/results/{name}.png", dpi=130)


print_table("Final return", mean_return)
print_table("Share of the best plain γ", share_of_best)
with house_style():
    save("sweep", draw_returns, "final return", columns=5, size=(2.4, 3.1))
    save("sweep-curves", draw_curves, "return", size=(3.7, 3.0))
