"""What `horizon` says of plain PPO at γ = 0.99, where the right verdict is known: `horizon_verdicts.py [ID ...]`."""

import sys
import tempfile
from collections import Counter

import taylorpg

TASKS = {
    "taylorpg.suite:Fishery-v0": (200_000, "too-short"),
    "taylorpg.suite:Deposit-v0": (200_000, "too-short"),
    "taylorpg.suite:Invest-v0": (200_000, "too-short"),
    "taylorpg.suite:Offers-v0": (200_000, "too-long"),
    "Swimmer-v5": (300_000, "too-short"),
}

for task in sys.argv[1:] or TASKS:
    steps, right = TASKS[task]
    verdicts = Counter()
    for seed in range(400, 405):
        with tempfile.TemporaryDirectory() as run:
            taylorpg.train(task, steps=steps, seed=seed, gamma=0.99, order=0, out=run, workers=1, progress=False)
            verdicts[taylorpg.horizon(run).verdict.name] += 1
    print(f"| {task} | `{right}` | {dict(verdicts)} |", flush=True)
