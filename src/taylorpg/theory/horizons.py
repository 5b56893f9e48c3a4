"""An order as a discount curve, and a discount as a time limit."""

import numpy as np
from matplotlib.figure import Figure

from taylorpg import exact
from taylorpg.estimators.intervals import t_margin
from taylorpg.expansion import Expansion
from taylorpg.plotting import band, log_scale, panels
from taylorpg.storage.tidy import Row

LIMITS = (10, 30, 100, 300, 1000)
MDPS = 100


def weight_curves(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    figure, (axes,) = panels()
    steps = np.arange(0, 2001, 20)
    rows: list[Row] = []
    for order in (0, 1, 2, 5, 10, 100):
        expansion = Expansion(0.99, 0.999, order)
        weights = expansion.weights(steps)
        axes.plot(steps, weights, label=f"K = {order}, horizon {expansion.horizon:.0f}")
        rows += [{"order": order, "step": t, "weight": weight} for t, weight in zip(steps, weights, strict=True)]
    axes.set(xlabel="steps ahead", ylabel="weight of a reward", title="From γ = 0.99 to γ' = 0.999")
    axes.legend()
    return figure, rows


def against_finite_horizon(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    """Both grow like T on a chain that never ends; on one that ends near T, the discount loses its late rewards."""
    figure, (axes,) = panels()
    rows: list[Row] = []
    # An episode's mean length, in units of the limit T.
    for name, lifetime in (("never end", np.inf), ("last T steps on average", 1.0), ("last T/5 on average", 0.2)):
        gaps = np.zeros((MDPS, len(LIMITS)))
        for case, column in np.ndindex(gaps.shape):
            limit = LIMITS[column]
            mdp = exact.random_mdp(seed=rng, termination=1 / (lifetime * limit))
            policy = mdp.uniform_policy()
            gaps[case, column] = 100 * (
                exact.value(mdp, policy, 1 - 1 / limit)[0] / exact.finite_horizon_value(mdp, policy, limit)[0] - 1
            )
        mean, margin = gaps.mean(axis=0), t_margin(gaps)
        band(axes, LIMITS, mean, margin, marker="o", label=f"episodes {name}")
        rows += [
            {
                "episodes": name,
                "limit": limit,
                "percent_gap": mean[i],
                "margin": margin[i],
                "largest_gap": np.abs(gaps[:, i]).max(),
            }
            for i, limit in enumerate(LIMITS)
        ]
    log_scale(axes, "x")
    axes.set(xlabel="time limit T", ylabel="gap to the T-step return (%)", title="V at γ' = 1 − 1/T, on random MDPs")
    axes.legend(loc="center right")
    return figure, rows
