"""One episode of a run's agent, beside the baseline's."""

import re
from typing import NamedTuple

import numpy as np

from taylorpg.plotting import panels
from taylorpg.report.page import Plot, embed
from taylorpg.storage.logs import Log
from taylorpg.storage.run import RunFolder

_MOST_PLOTTED = {"observation": 12, "action": 8}


class Episode(NamedTuple):
    plot: Plot
    chatter: dict[str, float]


def episode_section(run: RunFolder) -> Episode | None:
    """From the trace that was written last."""
    ours = (path for path in run.path.glob("trace*.csv") if re.fullmatch(r"trace(-\d+)?", path.stem))
    traces = sorted(ours, key=lambda path: path.stat().st_mtime_ns)
    if not traces:
        return None
    files = {"agent": traces[-1], "baseline": run.baseline_trace}
    logs = {name: Log.read(path) for name, path in files.items() if path.exists()}
    kinds = {kind: [name for name in logs["agent"].names if name.startswith(kind)] for kind in _MOST_PLOTTED}
    shown = [*(name for kind, most in _MOST_PLOTTED.items() for name in kinds[kind][:most]), "reward"]
    episodes = {}
    for name, log in logs.items():
        columns = log.numbers(["episode", *shown, *kinds["action"]])
        episodes[name] = {key: column[columns["episode"] == 0] for key, column in columns.items()}
    figure, all_axes = panels(len(shown), size=(3.3, 1.7))
    for axes, column in zip(all_axes, shown, strict=True):
        lines = [
            axes.plot(own[column], dash, lw=1)[0] for own, dash in zip(episodes.values(), ("-", "--"), strict=False)
        ]
        axes.set_title(column)
    figure.legend(lines, episodes, loc="outside upper center", ncols=2)
    figure.supxlabel("step", fontsize="medium")
    actions = {name: np.stack([own[key] for key in kinds["action"]], axis=1) for name, own in episodes.items()}
    ranges = np.ptp(np.vstack([*actions.values()]), axis=0)
    shares = {name: chatter(own, ranges) for name, own in actions.items()}
    return Episode(embed(figure, run.path, "episode", "Observations, actions and reward in one episode"), shares)


def chatter(actions: np.ndarray, ranges: np.ndarray) -> float:
    moves = np.abs(np.diff(actions, axis=0)) / np.where(ranges > 0, ranges, 1)
    return float(moves.mean()) if moves.size else 0.0
