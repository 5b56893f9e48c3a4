"""The report on one run."""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from taylorpg.estimators.ladder import HORIZONS, RUNGS, ladder_weights
from taylorpg.estimators.window import window_weights
from taylorpg.expansion import DEFAULT_GAMMA, Expansion
from taylorpg.findings import findings_of
from taylorpg.plotting import log_scale, panels, steps_axis
from taylorpg.report.episode import episode_section
from taylorpg.report.page import embed, write_page
from taylorpg.settings import SAC, DiscountSettings, Settings
from taylorpg.storage.results import CURVE_POINTS, bridged, curve_steps, learning_curve
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tables import column_for

_MOST_POINTS = 1000
_MOST_HEADS = 8
_DIAGNOSTICS = {
    "success_rate": "Success rate in training",
    "explained_variance": "Explained variance, as a running median",
    "kl": "KL divergence of each update",
    "clip_fraction": "Share of samples outside the clipping range",
    "step_rejected": "Rejected TRPO steps",
    "long_trace_share": "Share of the long trace",
    "entropy": "Entropy of the policy",
    "temperature": "SAC's weight of entropy, in scaled rewards",
    "value_loss": "Critic's squared error, in scaled rewards",
}


def report_run(run: RunFolder) -> Path:
    settings = run.read_settings()
    steps = int(max((row["steps"] for row in run.metrics.rows()), default=0))
    updates = steps // settings.run.batch
    stride = 1 + updates // _MOST_POINTS
    metrics = list(itertools.islice(run.metrics.rows(), (updates - 1) % stride, None, stride))
    episodes = sum(1 for _ in run.episodes.rows())
    known = list(metrics[0]) if metrics else []
    from_infos = {name: f"{name[5:]}, as episodes end" for name in known if re.fullmatch(r"info_\w+", name)}
    limited = {}
    for name, limit in settings.task.limits.items():
        limited[column_for("sum", name)] = f"{name} in an episode, whose limit is {limit:g}"
        limited[column_for("price", name)] = f"The price of {name}"
    diagnostics = [
        embed(_diagnostic(metrics, name, title), run.path, name, title)
        for name, title in (limited | _DIAGNOSTICS | from_infos).items()
        if name in known or f"{name}_0" in known
    ]
    return write_page(
        run.path,
        "run.html",
        title=f"Run {run.path.resolve().name}",
        summary=settings.describe(settings.task.env or "A task from a factory"),
        steps=steps,
        total_steps=settings.run.total_steps,
        episodes=episodes,
        final_return=run.final_return(steps),
        curve=embed(_learning(run, settings, episodes), run.path, "learning", "The learning curve"),
        discount=embed(_horizon(run, settings, metrics), run.path, "discount", "The discount in use"),
        diagnostics=diagnostics,
        findings=findings_of(run, settings, steps),
        baseline=run.baseline_return(),
        evaluation=run.read_review(steps).get("return"),
        episode=episode_section(run),
        settings=settings.to_mapping(),
    )


def _learning(run: RunFolder, settings: Settings, count: int) -> Figure:
    figure, (axes,) = panels()
    shown = list(itertools.islice(run.episodes.rows(), 0, None, 1 + count // _MOST_POINTS))
    axes.plot(
        [row["steps"] for row in shown], [row["return"] for row in shown], ".", ms=3, color="#bbbbbb", label="episodes"
    )
    axes.plot(
        curve_steps(settings.run.total_steps), bridged(learning_curve(run, settings.run.total_steps)), label="mean"
    )
    if evaluations := list(run.evaluations.rows()):
        axes.plot(
            *([row[name] for row in evaluations] for name in ("steps", "mean_return")), "o", ms=4, label="evaluation"
        )
    if (baseline := run.baseline_return()) is not None:
        axes.axhline(baseline, color="black", ls="--", lw=1, label="baseline")
    axes.set(ylabel="return", title="Return in training" if count else "No episode has ended")
    steps_axis(axes, settings.run.total_steps)
    axes.legend()
    return figure


def _diagnostic(metrics: list[dict[str, float]], name: str, title: str) -> Figure:
    figure, (axes,) = panels(size=(4.8, 2.6))
    columns = [name] if name in metrics[0] else [column for column in metrics[0] if column.startswith(name)]
    table = np.array([[row[column] for column in ("steps", *columns)] for row in metrics])
    if name == "explained_variance":
        # It swings widely from one rollout to the next, with how much the targets happen to vary.
        slices = np.array_split(np.ma.masked_invalid(table), min(len(table), CURVE_POINTS))
        table = np.array([np.ma.median(rows, axis=0).filled(np.nan) for rows in slices])
        for head in range(0, len(columns), 1 + (len(columns) - 1) // _MOST_HEADS):
            axes.plot(table[:, 0], table[:, 1 + head], label=f"head {head}")
        axes.set_ylim(-1, 1.05)
        figure.legend(loc="outside right center")
    else:
        axes.plot(*table[~np.isnan(table[:, 1])].T, lw=1)
    axes.set_title(title)
    steps_axis(axes, metrics[-1]["steps"])
    return figure


def _horizon(run: RunFolder, settings: Settings, metrics: list[dict[str, float]]) -> Figure:
    if not settings.discount.is_automatic:
        return _discount(settings.discount)
    return _race(run) if settings.optimiser.algo == SAC else _chosen_horizon(metrics)


def _race(run: RunFolder) -> Figure:
    figure, (axes,) = panels()
    rows = list(run.metrics.rows())
    last = rows[-1] if rows else {}
    for name in sorted((name for name in last if name.endswith("_horizon")), key=last.__getitem__):
        trials = np.array([[row["steps"], row[name.replace("horizon", "return")]] for row in rows])
        trials = trials[~np.isnan(trials[:, 1])]
        means = [part.mean(axis=0) for part in np.array_split(trials, CURVE_POINTS) if len(part)]
        label = f"{last[name]:,.0f} steps" + " (kept)" * (last[name] == last["horizon"])
        axes.plot(*np.reshape(means, (-1, 2)).T, "o-", ms=3, label=label)
    axes.set(ylabel="return", title="Each horizon's trials, until it is retired or wins")
    if rows:
        steps_axis(axes, last["steps"])
        axes.legend()
    return figure


def _chosen_horizon(metrics: list[dict[str, float]]) -> Figure:
    figure, (history, curve) = panels(2, size=(3.0, 3.4))
    history.set(title="The horizon over training", ylabel="steps", ylim=(0.7, 1.5 * HORIZONS[-1]))
    curve.set(title="The last discount curve", xlabel="steps ahead", ylabel="weight of a reward", ylim=(0, 1.03))
    log_scale(history, "y")
    log_scale(curve, "x")
    if metrics:
        history.plot([row["steps"] for row in metrics], [row["horizon"] for row in metrics])
        steps_axis(history, metrics[-1]["steps"])
        t = np.unique(np.geomspace(1, 4 * HORIZONS[-1], 200).round())
        curve.plot(
            t,
            ladder_weights(np.array([metrics[-1][f"share_{rung}"] for rung in range(RUNGS)]), t),
            lw=2.5,
            label="in use",
        )
        curve.plot(t, DEFAULT_GAMMA**t, "--", label=f"γ = {DEFAULT_GAMMA}")
        curve.legend()
    return figure


def _discount(settings: DiscountSettings) -> Figure:
    figure, (axes,) = panels()
    expansion = settings.expansion
    t = np.unique(np.linspace(0, min(5 * expansion.horizon, 100_000) + 5, 300).round())
    short = replace(expansion, order=0).weights(t)
    if settings.uses_window:
        axes.plot(t, window_weights(expansion, settings.window, settings.eta, t), lw=2.5, label="in use: the window")
    else:
        axes.plot(t, expansion.weights(t), lw=2.5, label=f"in use: order {expansion.order}")
    axes.plot(t, short, "--", label=f"γ = {expansion.gamma:.6g}")
    axes.plot(t, Expansion(expansion.gamma_prime, 1, 0).weights(t), ":", label=f"γ' = {expansion.gamma_prime:.6g}")
    axes.set(xlabel="steps ahead", ylabel="weight of a reward", title="The discount curve")
    axes.legend()
    return figure
