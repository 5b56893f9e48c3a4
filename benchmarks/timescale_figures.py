"""The README's picture and the tables of docs/results.md on time scales, from stored results."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from taylorpg.plotting import house_style, panels
from taylorpg.storage.study import StudyFolder
from taylorpg.suite import TASKS, SuiteTask, held_out

ROOT, DEFAULT = Path(__file__).parent.parent, "default"
SCALES = TASKS | {"Pendulum": SuiteTask(None, 200, -1200, -160)}


def final_returns(*studies):
    returns = defaultdict(dict)
    for name in studies:
        for entry in StudyFolder(ROOT / "studies" / name).read().entries:
            if entry.result.final_return is not None:
                method = entry.method.split(" (")[0].replace("plain gamma", "γ ").replace("=", "= ").replace("  ", " ")
                returns[entry.task].setdefault(method, []).append(entry.result.final_return)
    return returns


def number(value):
    return f"{value:,.0f}".replace("-", "−") if abs(value) >= 100 else f"{value:.3g}".replace("-", "−")


def summary(scores):
    return f"{number(np.median(scores))} ({number(min(scores))} to {number(max(scores))})"


def label(task):
    return task + "*" * hasattr(held_out, task)


def print_timescales(returns):
    print("| Task | Floor to best | The default | Its share | Best plain γ | Its share |\n|---|--:|--:|--:|--:|--:|")
    for task, methods in returns.items():
        scale, medians = SCALES[task], {method: np.median(scores) for method, scores in methods.items()}
        own, best = medians.pop(DEFAULT), max(medians, key=medians.get, default=None)
        plain = f"{best[4:]}: {number(medians[best])} | {scale.share(medians[best]):.0%}" if best else " | "
        bounds = f"{number(scale.floor)} to {number(scale.best)}"
        print(f"| {label(task)} | {bounds} | {summary(methods[DEFAULT])} | {scale.share(own):.0%} | {plain} |")


def print_methods(returns):
    methods = list(next(iter(returns.values())))
    print(f"\n| Task | {' | '.join(methods)} |\n|---|{'--:|' * len(methods)}")
    for task, scores in returns.items():
        print(f"| {task} | {' | '.join(summary(scores[method]) for method in methods)} |")


def draw(returns):
    tasks = [task for task, methods in returns.items() if len(methods) > 1]
    methods = [*list(returns[tasks[0]])[1:], DEFAULT]
    shares = np.array([[SCALES[task].share(np.median(returns[task][m])) for task in tasks] for m in methods]).clip(0, 1)
    shares = np.hstack([shares, shares.min(axis=1, keepdims=True)])
    figure, (axes,) = panels(size=(10.5, 3.7))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1.15, aspect="auto")
    for (row, column), share in np.ndenumerate(shares):
        weight = "bold" if methods[row] == DEFAULT else "normal"
        axes.text(
            column,
            row,
            f"{100 * share:.0f}",
            ha="center",
            va="center",
            weight=weight,
            color="w" if share > 0.6 else "k",
        )
    axes.set_xticks(
        range(len(tasks) + 1), [*map(label, tasks), "Worst"], rotation=25, ha="right", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(methods)), ["the default" if method == DEFAULT else method for method in methods])
    axes.axhline(len(methods) - 1.5, color="w", lw=5)
    axes.axvline(len(tasks) - 0.5, color="w", lw=5)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    axes.set_title("Per cent of the way from a short-sighted score to the best known (* held out from tuning)")
    figure.savefig(ROOT / "docs/results/timescales.png", dpi=130)


if __name__ == "__main__":
    timescales = final_returns("timescales", "timescales-plain")
    print_timescales(timescales)
    print_methods(final_returns("gymnasium"))
    with house_style():
        draw(timescales)
