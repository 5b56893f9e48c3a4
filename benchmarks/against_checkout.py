"""Whole commands on this code and on another checkout in turn, at the speed benchmark's settings."""

import argparse
import os
import tempfile
from pathlib import Path
from statistics import median

from speed import BENCHMARK_SETTINGS, ROUNDS, STEPS, ours

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("checkout", type=Path)
parser.add_argument("tasks", nargs="*", default=list(STEPS))
parser.add_argument("--steps", type=int, default=250_000)
parser.add_argument("--defaults", action="store_true", help="let each run at its own defaults")
parser.add_argument("--warm", action="store_true", help="keep compiled code between rounds")
options = parser.parse_args()
sources = [Path(__file__).parent.parent / "src", options.checkout / "src"]
for task in options.tasks:
    ratios = []
    for turn in range(ROUNDS):
        rates = {}
        for source in sources[:: -1 if turn % 2 else 1]:
            with tempfile.TemporaryDirectory() as empty:
                os.environ |= {"PYTHONPATH": str(source)} | ({} if options.warm else {"XDG_CACHE_HOME": empty})
                base = {} if options.defaults else BENCHMARK_SETTINGS
                rates[source] = ours(task, base=base, steps=options.steps)["rate"]
        ratios.append(rates[sources[0]] / rates[sources[1]])
    print(f"{task}: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) times the other's speed", flush=True)
