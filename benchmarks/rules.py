"""Agents against hand-written rules, on 20 common episodes. Each line is one seed's difference from the rule."""

import argparse

from inventory_rule import base_stock_for

import taylorpg
from taylorpg.cli.flags import parse_keyword
from taylorpg.suite import base_stock, preheat

HOUSE, STOCKROOM = "taylorpg.suite:House-v0", "taylorpg.suite:Stockroom-v0"
SERIAL, ECHELON = (f"gym_invmgmt:GymInvMgmt/{name}-v0" for name in ("Serial", "MultiEchelon"))
RULE, LOG = "the rule", "its log"


def thermostat(observation):
    return 1.5 + 2 * (observation[5] + 0.5 - observation[0])


# The task, its rule, and the settings. An inventory task's rule is found when it is needed.
CASES = {
    "thermostat": (HOUSE, thermostat, {"init_from": RULE}),
    "preheat": (HOUSE, preheat, {"init_from": RULE}),
    "preheat-log": (HOUSE, preheat, {"init_from": LOG, "steps": 5000}),
    "stock-short": (STOCKROOM, base_stock, {"init_from": RULE, "steps": 10_000}),
    "stock": (STOCKROOM, base_stock, {"init_from": RULE}),
    "stock-log": (STOCKROOM, base_stock, {"init_from": LOG, "steps": 5000}),
    "limit": (HOUSE, preheat, {"env_kwargs": {"penalty": 0}, "limits": {"cost": 3}}),
    "penalty-0.2": (HOUSE, preheat, {"env_kwargs": {"penalty": 0.2}}),
    "penalty-0.4": (HOUSE, preheat, {"env_kwargs": {"penalty": 0.4}}),
    "serial": (SERIAL, None, {"init_from": RULE}),
    "serial-scratch": (SERIAL, None, {}),
    "echelon": (ECHELON, None, {"init_from": RULE}),
    "echelon-scratch": (ECHELON, None, {}),
}


def compared(task, rule, settings):
    if settings.get("init_from") == LOG:
        settings |= {"init_from": taylorpg.evaluate(rule, env=task, seed=1, record=True).steps}
    elif settings.get("init_from") == RULE:
        settings |= {"init_from": rule}
    agent = taylorpg.train(task, **{"steps": 200_000, "workers": 1, "progress": False} | settings)
    return taylorpg.compare({"rule": rule, "agent": agent}, env=task).rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[500, 501, 502, 503, 504])
    parser.add_argument("--set", nargs="+", type=parse_keyword, default=[], metavar="NAME=VALUE")
    options = parser.parse_args()
    for case in options.cases:
        task, rule, settings = CASES[case]
        for seed in options.seeds:
            for row in compared(task, rule or base_stock_for(task), settings | dict(options.set, seed=seed)):
                if row.controller == "agent" and row.measure in ("return", "sum of cost", "sum of bill"):
                    gain = "{:+.4g} ({:.4g} to {:.4g})".format(row.difference, *row.difference_interval)
                    print(f"{case}, seed {seed}, {row.measure}: {row.mean:.5g}, {gain}", flush=True)
