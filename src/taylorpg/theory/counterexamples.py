"""Two small tasks on which common practice is not what it seems."""

import numpy as np
from matplotlib.figure import Figure

from taylorpg import exact
from taylorpg.expansion import Expansion
from taylorpg.plotting import panels
from taylorpg.storage.tidy import Row

_LABELS = {"common": "common practice", "discounted": "discounted gradient"}


def _update(mdp: exact.MDP, theta: np.ndarray, gamma: float, name: str) -> np.ndarray:
    """The update of θ, where θ_i is the logit of action 0 in state i."""
    logits = np.stack([theta, np.zeros(2)], axis=1)
    return exact.gradient(mdp, logits, Expansion(gamma, gamma, 0), name, horizon=100)[:, 0]


def no_gradient(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    """A gradient's two cross-derivatives are equal, and those of common practice are not."""
    transitions = np.zeros((2, 2, 2))
    transitions[0, 0, 1] = 1
    mdp, step = exact.MDP(transitions, [[0, 0], [1, 0]]), 1e-5

    def asymmetry(gamma: float, name: str) -> float:
        slopes = [_update(mdp, nudge, gamma, name) - _update(mdp, -nudge, gamma, name) for nudge in step * np.eye(2)]
        return (slopes[0][1] - slopes[1][0]) / (2 * step)

    rows: list[Row] = [
        {"gamma": gamma} | {name: asymmetry(gamma, name) for name in _LABELS} for gamma in np.linspace(0, 1, 21)
    ]
    return _compare(rows, "gamma", "γ", "∂u₂/∂θ₁ − ∂u₁/∂θ₂ at θ = 0", "Common practice is no gradient"), rows


def standstill(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    """Two states alternate, pay opposite rewards and share one parameter (Che, Vasan and Mahmood, 2023)."""
    mdp = exact.MDP([[[0, 1], [0, 1]], [[1, 0], [1, 0]]], [[1, -1], [-1, 1]])
    rows: list[Row] = [
        {"theta": theta} | {name: _update(mdp, np.full(2, theta), 0.9, name).sum() for name in _LABELS}
        for theta in np.linspace(-5, 5, 41)
    ]
    return _compare(
        rows, "theta", "the shared parameter θ", "update of θ", "Common practice stands still (γ = 0.9)"
    ), rows


def _compare(rows: list[Row], x: str, xlabel: str, ylabel: str, title: str) -> Figure:
    figure, (axes,) = panels()
    for name, label in _LABELS.items():
        axes.plot([row[x] for row in rows], [row[name] for row in rows], label=label)
    axes.set(xlabel=xlabel, ylabel=ylabel, title=title)
    axes.legend()
    return figure
