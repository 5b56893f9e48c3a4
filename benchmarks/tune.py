"""The default with some of its constants changed: for tuning, and for the ablation in docs/results.md.

    tune.py                                                       the ablation
    tune.py --seeds 0 1 --tasks Hopper-v5=1e6 --arm "training.pace.TOP_PACE=1 epochs=5"

ID=STEPS:STOP ends a run of STEPS early. An arm is a list of settings, and of constants named by their module.
Each run is in this process, which so compiles once for all of them; start one such process for each core.
"""

import argparse
import ast
import contextlib
import importlib
import sys
from statistics import median
from unittest import mock

import numpy as np

import taylorpg

TASKS = [f"taylorpg.suite:{name}" for name in ("Offers-v0=2e5", "Deposit-v0=2e5", "Invest-v0=2e5")]
ABLATION = {
    "the default": "",
    "no shortening": "discounting.bands.DOUBT=1",
    "no sweeps of the critic's head": "discounting.automatic.SWEEPS=0",
    "a short trace for the critic": "discounting.automatic.CRITIC_LAMS=0.8",
    "no reuse": "reuse=1",
    "the classic learner": "learner='classic'",
    "order 1 in place of the ladder": "order=1",
}


def final_return(task, seed, arm):
    """Also prints the run's course: each eighth's mean return, horizon, KL and entropy."""
    env, steps = task.split("=")
    steps, _, stop = steps.partition(":")
    values, rows = {name: ast.literal_eval(value) for name, value in (word.split("=") for word in arm.split())}, []

    def watch(progress):
        rows.append([progress.metrics.get(name, np.nan) for name in ("mean_return", "horizon", "kl", "entropy")])
        return progress.steps < float(stop or "inf")

    with contextlib.ExitStack() as stack:
        for module, _, constant in [name.rpartition(".") for name in values if "." in name]:
            value = values.pop(f"{module}.{constant}")
            stack.enter_context(mock.patch.object(importlib.import_module(f"taylorpg.{module}"), constant, value))
        agent = taylorpg.train(env, steps=float(steps), seed=seed, workers=1, progress=False, callback=watch, **values)
    course = np.array([np.ma.masked_invalid(part).mean(axis=0) for part in np.array_split(rows, 8)]).T
    columns = " | ".join(" ".join(f"{value:.4g}" for value in row) for row in course)
    print(f"{task} seed {seed} [{arm}]: {agent.summary.final_return:.5g}\n    {columns}", file=sys.stderr, flush=True)
    return agent.summary.final_return


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tasks", nargs="+", default=TASKS, metavar="ID=STEPS")
    parser.add_argument("--seeds", nargs="+", type=int, default=[400, 401])
    parser.add_argument("--arm", action="append")
    options = parser.parse_args()
    for name, arm in {arm: arm for arm in options.arm}.items() if options.arm else ABLATION.items():
        cells = [median(final_return(task, seed, arm) for seed in options.seeds) for task in options.tasks]
        print(f"| {name} | {' | '.join(f'{cell:,.4g}' for cell in cells)} |", flush=True)
