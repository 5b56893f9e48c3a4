"""The speed benchmark on this code and on another checkout in turn: `against_checkout.py PATH [SETTING=VALUE ...]`.

The settings apply to both, and replace the benchmark's own if the first is `defaults`.
"""

import os
import sys
from pathlib import Path
from statistics import median

from speed import BENCHMARK_SETTINGS, ROUNDS, STEPS, ours

other, *words = sys.argv[1:]
settings = ({} if words[:1] == ["defaults"] else BENCHMARK_SETTINGS) | dict(w.split("=") for w in words if "=" in w)
sources = [Path(__file__).parent.parent / "src", Path(other) / "src"]
for task in STEPS:
    ratios = []
    for turn in range(ROUNDS):
        rates = {}
        for source in sources[:: -1 if turn % 2 else 1]:
            os.environ["PYTHONPATH"] = str(source)
            rates[source] = ours(task, base=settings)["rate"]
        ratios.append(rates[sources[0]] / rates[sources[1]])
    print(f"{task}: {median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f}) times the other's speed", flush=True)
