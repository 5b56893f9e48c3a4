"""The paper's tabular experiments: how error depends on the order."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from taylorpg import exact
from taylorpg.estimators import random_time_value, series_value
from taylorpg.estimators.intervals import t_margin
from taylorpg.expansion import Expansion
from taylorpg.plotting import band, log_scale, panels
from taylorpg.storage.tidy import Row

GAMMA, GAMMA_PRIME, REWARD_NOISE = 0.2, 0.8, 0.2
MDPS, TRAJECTORIES = 300, 10
# Rewards past this step weigh less than 1e-7 at γ'.
LENGTH = 80
EXPANSIONS = [Expansion(GAMMA, GAMMA_PRIME, order) for order in range(21)]
ORDERS = np.arange(len(EXPANSIONS))
NOISE_LEVELS = (0.1, 0.25, 0.5, 1.0, 1.5, 2.0)


def _paper_cases(rng: np.random.Generator) -> Iterator[tuple[exact.MDP, exact.Trajectories, float]]:
    """An MDP, trajectories from its first state under the uniform policy, and that state's V_γ'."""
    for _ in range(MDPS):
        mdp = exact.random_mdp(seed=rng)
        sample = exact.trajectories(mdp, mdp.uniform_policy(), TRAJECTORIES, LENGTH, rng, REWARD_NOISE)
        yield mdp, sample, exact.value(mdp, mdp.uniform_policy(), GAMMA_PRIME)[0]


def error_against_order(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    errors: dict[str, list[np.ndarray]] = {"exact": [], "sampled": [], "bound": []}
    for mdp, sample, truth in _paper_cases(rng):
        returns = exact.sampled_returns(sample, EXPANSIONS[0])
        # One seed for all orders, so that order K + 1 extends the times of order K.
        times = int(rng.integers(2**32))
        sampled = np.array([random_time_value(expansion, returns, times).mean() for expansion in EXPANSIONS])
        values = exact.terms(mdp, mdp.uniform_policy(), EXPANSIONS[-1])[:, 0].cumsum()
        errors["exact"].append(np.abs(values - truth) / truth)
        errors["sampled"].append(np.abs(sampled - truth) / truth)
        errors["bound"].append(np.array([exact.error_bound(mdp, expansion) for expansion in EXPANSIONS]) / truth)
    figure, (axes,) = panels()
    rows: list[Row] = []
    for name, samples in errors.items():
        table = np.array(samples)
        mean, margin = table.mean(axis=0), t_margin(table)
        band(axes, ORDERS, mean, margin, label=name)
        best = np.bincount(table.argmin(axis=1), minlength=len(ORDERS)) / MDPS
        rows += [
            {"estimate": name, "order": k, "relative_error": mean[k], "margin": margin[k], "share_best": best[k]}
            for k in ORDERS
        ]
    log_scale(axes, "y")
    axes.set(
        xlabel="order K", ylabel="relative error in V at γ'", title=f"Mean over {MDPS} random MDPs", xticks=ORDERS[::4]
    )
    axes.legend()
    return figure, rows


def best_order_against_noise(rng: np.random.Generator) -> tuple[Figure, list[Row]]:
    by_mdp = []
    for mdp, sample, truth in _paper_cases(rng):
        noise = rng.normal(0, NOISE_LEVELS, (mdp.states, len(NOISE_LEVELS)))
        critic = sample.along(exact.value(mdp, mdp.uniform_policy(), GAMMA)[:, None] + noise).mean(axis=1)
        by_mdp.append([np.abs(series_value(expansion, critic) - truth) / truth for expansion in EXPANSIONS])
    errors = np.array(by_mdp)
    best = errors.argmin(axis=1)
    columns = {
        "noise": NOISE_LEVELS,
        "mean_best_order": best.mean(axis=0),
        "margin": t_margin(best),
        "best_fixed_order": errors.mean(axis=0).argmin(axis=0),
    }
    figure, (axes,) = panels()
    band(axes, NOISE_LEVELS, best.mean(axis=0), columns["margin"], marker="o", label="each MDP's best K, averaged")
    axes.plot(NOISE_LEVELS, columns["best_fixed_order"], marker="s", label="the one K with least mean error")
    axes.set(
        xlabel="noise σ on the critic's values",
        ylabel="order K",
        title=f"Best order on {MDPS} random MDPs",
        yticks=ORDERS[::4],
    )
    axes.legend()
    return figure, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
