"""The seven updates side by side, on a task whose prize grows while the agent waits."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import brentq

from taylorpg import exact
from taylorpg.expansion import Expansion
from taylorpg.plotting import line_style, log_scale, panels
from taylorpg.storage.tidy import Row

STATES = 60
GAMMA, GAMMA_PRIME = 0.7, 0.95
ORDERS = (0, 1, 2, 3, 4, 6, 8, 12, 16)
WITH_AN_ORDER = ("taylor-weights", "taylor-advantages", "full")
TRAJECTORIES, BATCH = 20_000, 100


def _logits(taking: float) -> np.ndarray:
    """The policy that cannot see the clock, and takes the prize with the same chance in every state."""
    return np.tile(np.log([taking, 1 - taking]), (STATES, 1))


def bias_and_variance(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    """Against ∇V_γ' and in units of its squared length, for the mean of `BATCH` trajectories."""
    mdp, logits = exact.growing_prize(STATES), _logits(0.1)
    sample = exact.trajectories(mdp, exact.softmax(logits), TRAJECTORIES, STATES, rng)
    truth = exact.gradient(mdp, logits, Expansion(GAMMA, GAMMA_PRIME, 0), "far-sighted")
    measures = ("squared_bias", "variance", "total_error")
    figure, all_axes = panels(3, size=(3.9, 3.8))
    rows: list[Row] = []
    for index, update in enumerate(exact.UPDATES):
        own = []
        for order in ORDERS if update in WITH_AN_ORDER else (ORDERS[0], ORDERS[-1]):
            expansion = Expansion(GAMMA, GAMMA_PRIME, order)
            bias = ((exact.gradient(mdp, logits, expansion, update, STATES) - truth) ** 2).sum()
            variance = (
                exact.sampled_gradients(mdp, logits, sample, expansion, update, STATES).var(0, ddof=1).sum() / BATCH
            )
            errors = np.array([bias, variance, bias + variance]) / (truth**2).sum()
            own.append({"update": update, "order": order, **dict(zip(measures, errors, strict=True))})
        style: Any = line_style(index) | ({"marker": "."} if update in WITH_AN_ORDER else {"linestyle": "--"})
        for axes, measure in zip(all_axes, measures, strict=True):
            axes.plot([row["order"] for row in own], [row[measure] for row in own], label=update, **style)
            axes.set(xlabel="order K", title=measure.replace("_", " "), xticks=range(0, 17, 4))
        rows += own
    log_scale(all_axes[1], "y")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=7)
    return figure, rows


def resting_policies(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    """Where each update changes sign, which is where following it with small steps ends."""
    mdp, expansion = exact.growing_prize(STATES), Expansion(GAMMA, GAMMA_PRIME, 2)

    def push(taking: float, update: str) -> float:
        return exact.gradient(mdp, _logits(taking), expansion, update, STATES)[:, 0].sum()

    def score(taking: float) -> float:
        return exact.value(mdp, exact.softmax(_logits(taking)), GAMMA_PRIME)[0]

    figure, (axes,) = panels(size=(6.2, 3.6))
    chances = np.linspace(0.005, 0.42, 100)
    axes.plot(chances, [score(chance) for chance in chances], color="#999999")
    rows: list[Row] = []
    for index, update in enumerate(exact.UPDATES):
        taking = brentq(push, 1e-3, 0.9, args=(update,))
        axes.plot(
            taking, score(taking), marker="osD^vPX"[index], color=line_style(index)["color"], linestyle="", label=update
        )
        rows.append({"update": update, "chance_of_taking": taking, "value": score(taking)})
    axes.set(
        xlabel="chance of taking the prize at each step",
        ylabel="V at γ'",
        title="Where each update comes to rest (K = 2)",
    )
    figure.legend(loc="outside right center")
    return figure, rows
