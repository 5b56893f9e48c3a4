"""SAC on the proving ground, at parts of the short budget: against PPO with all of it, and against its own plain γ."""

import argparse
import contextlib
from pathlib import Path

import numpy as np
from proving.constants import constant_return
from proving.running import train_all
from proving.shares import PLAIN, Cell
from proving.store import FOLDER, Run, Store
from proving.tasks import expand, find

from taylorpg.cli.flags import parse_keyword
from taylorpg.system.limits import usable_cores

PPO, LEVEL = "PPO", 0.95


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", type=parse_keyword, metavar="NAME=VALUE")
    parser.add_argument("--label", default="SAC")
    parser.add_argument("--tasks", nargs="+", default=["0-23", "outside", "everyday"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[500])
    parser.add_argument("--parts", nargs="+", type=int, default=[5, 10], help="5 is a fifth of PPO's steps")
    parser.add_argument("--plain", action="store_true", help="also train each plain γ, at the last of those")
    parser.add_argument("--store", type=Path, default=FOLDER / "sac.csv")
    parser.add_argument("--jobs", type=int, default=usable_cores())
    options = parser.parse_args()
    tasks, store, sac = [*map(find, expand(options.tasks))], Store(options.store), {"algo": "sac"}
    plain = PLAIN if options.plain else {}
    arms = {PPO: {}, options.label: sac | dict(options.settings)} | {name: sac | own for name, own in plain.items()}
    for arm, settings in arms.items():
        store.declare(arm, settings)
    own = [(options.label, part) for part in options.parts]
    columns = [(PPO, 1), *own, *((name, options.parts[-1]) for name in plain)]

    def runs(task, arm, part):
        return [Run(task.name, task.budgets[0] // part, seed, arm) for seed in options.seeds]

    missing = [run for task in tasks for column in columns for run in runs(task, *column) if run not in store.results]
    with contextlib.closing(train_all(missing, arms, options.jobs)) as ends:
        for run, result in ends:
            store.add(run, result)
    print("| Task | Constant |", " | ".join(f"{arm} ÷ {part}" for arm, part in columns), "| Horizon |")
    of_ppo, of_plain = [], []
    for task in tasks:
        results, constant = {c: [store.results[run] for run in runs(task, *c)] for c in columns}, constant_return(task)
        scores = {c: np.array([result.evaluation for result in results[c]], float) for c in columns}
        cell = Cell(task, "short", constant, scores, {}, [(PPO, 1)])
        of_ppo.append([cell.share(column) for column in own])
        of_plain += [[cell._replace(rivals=columns[-3:]).share(c) for c in columns[-4:]]] if plain else []
        numbers = (constant, *(scores[column].mean() for column in columns), results[own[-1]][0].horizon or 0)
        print(f"| {task.name} |", " | ".join(f"{number:.4g}" for number in numbers), "|")
    for part, shares in zip(options.parts, np.transpose(of_ppo), strict=True):
        print(f"÷ {part}: PPO's level on {sum(shares >= LEVEL)} of {len(tasks)}; median share {np.median(shares):.2f}")
    if plain:
        print("Mean share of the best plain γ, and each one's:", np.mean(of_plain, axis=0).round(2))


if __name__ == "__main__":
    main()
