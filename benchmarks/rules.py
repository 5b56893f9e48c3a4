"""Agents against hand-written rules, on 20 common episodes. Each line is one seed's difference from the rule."""

import argparse

import taylorpg
from taylorpg.suite import base_stock, preheat

HOUSE, STOCKROOM = "taylorpg.suite:House-v0", "taylorpg.suite:Stockroom-v0"


def thermostat(observation):
    return 1.5 + 2 * (observation[5] + 0.5 - observation[0])


def log_of(rule, task):
    return taylorpg.evaluate(rule, env=task, seed=1, record=True).steps


CASES = {
    "thermostat": (HOUSE, thermostat, lambda: {"init_from": thermostat}),
    "preheat": (HOUSE, preheat, lambda: {"init_from": preheat}),
    "preheat-log": (HOUSE, preheat, lambda: {"init_from": log_of(preheat, HOUSE), "steps": 5000}),
    "stock-short": (STOCKROOM, base_stock, lambda: {"init_from": base_stock, "steps": 10_000}),
    "stock": (STOCKROOM, base_stock, lambda: {"init_from": base_stock}),
    "stock-log": (STOCKROOM, base_stock, lambda: {"init_from": log_of(base_stock, STOCKROOM), "steps": 5000}),
    "limit": (HOUSE, preheat, lambda: {"env_kwargs": {"penalty": 0}, "limits": {"cost": 3}}),
    "penalty-0.2": (HOUSE, preheat, lambda: {"env_kwargs": {"penalty": 0.2}}),
    "penalty-0.4": (HOUSE, preheat, lambda: {"env_kwargs": {"penalty": 0.4}}),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[500, 501, 502, 503, 504])
    options = parser.parse_args()
    for case in options.cases:
        task, rule, settings = CASES[case]
        for seed in options.seeds:
            agent = taylorpg.train(
                task, **{"steps": 200_000, "seed": seed, "workers": 1, "progress": False} | settings()
            )
            rows = taylorpg.compare({"rule": rule, "agent": agent}, env=task).rows
            for row in rows:
                if row.controller == "agent" and row.measure.startswith(("return", "sum of")):
                    interval = "{:.4g} to {:.4g}".format(*row.difference_interval)
                    print(
                        f"{case}, seed {seed}, {row.measure}: {row.mean:.5g}, {row.difference:+.4g} ({interval})",
                        flush=True,
                    )
