"""The tabular experiments. Each gives a figure and the numbers behind it."""

from pathlib import Path

import numpy as np

from taylorpg.plotting import house_style, save_figure
from taylorpg.storage.tidy import write_csv
from taylorpg.theory import counterexamples, horizons, orders, updates

EXPERIMENTS = {
    "error": orders.error_against_order,
    "noise": orders.best_order_against_noise,
    "weights": horizons.weight_curves,
    "gradients": updates.bias_and_variance,
    "policies": updates.resting_policies,
    "no-gradient": counterexamples.no_gradient,
    "standstill": counterexamples.standstill,
    "finite-horizon": horizons.against_finite_horizon,
}


def run_theory(out: Path, seed: int = 0) -> list[str]:
    """Write NAME.png, NAME.svg and NAME.csv for each experiment, and return the names."""
    with house_style():
        for name, experiment in EXPERIMENTS.items():
            figure, rows = experiment(np.random.default_rng(seed))
            write_csv(out / f"{name}.csv", rows)
            save_figure(figure, out, name)
    return list(EXPERIMENTS)
