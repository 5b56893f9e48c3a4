"""Train a candidate beside three plain discounts, and print its share of their best. See docs/proving.md."""

import argparse
import contextlib
import importlib.util
import itertools
import sys
from pathlib import Path
from typing import Any

from proving.constants import constant_return
from proving.outside import PACKAGES
from proving.running import train_all
from proving.shares import BUDGET_NAMES, PLAIN, USUAL, Cell
from proving.store import FOLDER, Run, Store
from proving.table import report
from proving.tasks import Task, expand, find
from taylorpg.cli.flags import parse_keyword as keyword
from taylorpg.errors import SettingError, TaylorPGError
from taylorpg.settings import Settings
from taylorpg.system.limits import usable_cores

QUICK = {"tasks": ["0-23", "outside", "everyday"], "seeds": [0, 1, 2]}
FULL = {"tasks": ["1000-1039", "outside", "held-out", "everyday"], "seeds": [100, 101]}
_OURS = {"env", "env_kwargs", "steps", "seed", "workers"}


def main(words: list[str] | None = None) -> None:
    try:
        prove(_parser().parse_args(words))
    except TaylorPGError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command carries on from the runs that are stored.")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("settings", nargs="*", type=keyword, metavar="NAME=VALUE", help="the candidate's; none for the defaults")
    add("--label", help="the candidate's name in the store (default: its settings, or 'default')")
    add("--common", nargs="+", type=keyword, default=[], metavar="NAME=VALUE", help="settings for the plain γ too")
    add("--full", action="store_true", help="the draws, tasks and seeds for reporting, in place of the quick form")
    add("--tasks", nargs="+", help="draws such as 7 or 0-23; outside, held-out or everyday; or tasks' names")
    add("--seeds", nargs="+", type=int)
    add("--budgets", nargs="+", choices=BUDGET_NAMES, default=BUDGET_NAMES)
    add("--score", choices=("final_return", "evaluation"), default="final_return", help="which the table uses")
    add("--also", nargs="+", default=[], metavar="LABEL", help="other stored candidates to show")
    add("--store", type=Path, default=FOLDER / "runs.csv", metavar="FILE")
    add("--jobs", type=int, default=usable_cores(), help="processes (default: the cores)")
    add("--retry", action="store_true", help="train again the runs that failed")
    add("--plain-only", action="store_true", help="train only the plain γ")
    add("--dry-run", action="store_true", help="say how much is left to train, and stop")
    add("--picture", type=Path, metavar="FILE", help="also draw the table, as a PNG and an SVG")
    return parser


def prove(options: argparse.Namespace) -> None:
    form = FULL if options.full else QUICK
    seeds, budgets = sorted(set(options.seeds or form["seeds"])), [b for b in BUDGET_NAMES if b in options.budgets]
    if options.jobs < 1 or seeds[0] < 0:
        raise SettingError("--jobs must be 1 or more, and each seed 0 or more.")
    store, arms = Store(options.store), _arms(options)
    for arm, settings in arms.items():
        store.declare(arm, settings)
    tasks = [find(name) for name in expand(options.tasks or form["tasks"])]
    steps = {task.name: [task.budgets[BUDGET_NAMES.index(budget)] for budget in budgets] for task in tasks}

    def runs_of(names: Any) -> list[Run]:
        return [Run(task, *rest) for task in steps for rest in itertools.product(steps[task], seeds, names)]

    if missing := [run for run in runs_of(options.also) if run not in store.results and run.arm not in arms]:
        raise SettingError(f"{store.path} has no {missing[0]}. Run that candidate first, or leave it out of --also.")
    stored = {run for run, result in store.results.items() if not (options.retry and result.error)}
    pending = [run for run in runs_of(arms) if run not in stored]
    _train(pending, {task.name: task for task in tasks}, arms, store, options)
    if options.dry_run:
        return
    candidate = USUAL if options.plain_only else next(iter(arms))
    shown = list(dict.fromkeys([candidate, *options.also, *PLAIN]))
    cells = [
        Cell.of(task, budget, constant_return(task), store.results, shown, seeds, options.score)
        for task in tasks
        for budget in budgets
    ]
    print(report(cells, shown))
    if options.picture:
        from proving.picture import draw_picture

        draw_picture(cells, candidate, options.picture)


def _arms(options: argparse.Namespace) -> dict[str, dict[str, Any]]:
    """Each arm's settings, the candidate's first."""
    label = options.label or " ".join(f"{name}={value}" for name, value in options.settings) or "default"
    if label in PLAIN or not label.isprintable():
        raise SettingError(f"The candidate cannot be called {label!r}. Give another --label.")
    own = PLAIN if options.plain_only else {label: dict(options.settings), **PLAIN}
    arms = {arm: dict(options.common) | settings for arm, settings in own.items()}
    for settings in arms.values():
        if taken := sorted(_OURS & settings.keys()):
            raise SettingError(f"The proving ground sets {taken[0]} itself. Use --tasks, --budgets, --seeds or --jobs.")
        Settings.from_mapping(settings)
    return arms


def _train(
    runs: list[Run], tasks: dict[str, Task], arms: dict[str, dict[str, Any]], store: Store, options: argparse.Namespace
) -> None:
    if not (runs or options.dry_run):
        return
    seconds = {run: tasks[run.task].seconds(run.budget) for run in runs}
    minutes = sum(seconds.values()) / options.jobs / 60
    print(f"{len(runs)} runs to train: about {minutes:.0f} minutes with --jobs {options.jobs}.", file=sys.stderr)
    if options.dry_run:
        return
    for name in {run.task for run in runs}:
        _require_package(tasks[name])
    with contextlib.closing(train_all(sorted(runs, key=seconds.__getitem__, reverse=True), arms, options.jobs)) as ends:
        for count, (run, result) in enumerate(ends, 1):
            store.add(run, result)
            outcome = f"failed: {result.error}" if result.error else f"{result.evaluation:.5g} in {result.seconds} s"
            line = f"{count}/{len(runs)} {run.task}, {run.budget} steps, seed {run.seed}, {run.arm}: {outcome}"
            print(line, file=sys.stderr)


def _require_package(task: Task) -> None:
    """Without this, each run of the task would be stored as a failure."""
    if task.group == "outside":
        for module in PACKAGES[task.name.partition("/")[0]]:
            if importlib.util.find_spec(module) is None:
                raise SettingError(
                    f"{task.name} needs {module}. Run: pip install -r benchmarks/proving/requirements.txt"
                )
