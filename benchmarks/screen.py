"""Screen up to 11 two-level choices at once, in 12 runs of each task (Plackett and Burman, 1946).

`screen.py PLAN.toml STORE.jsonl` trains what the store lacks, and prints each choice's effect. Several copies can share
a store. A plan has `[common]` settings, `[tasks]` with their own, and `[choices]` with two tables of settings each.
A name that is no setting is a constant. An effect is in standard deviations of that task's 12 scores.
"""

import json
import sys
import tempfile
import time
import tomllib
import zlib
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from proving.tasks import find

import taylorpg
from taylorpg.settings.flat import FIELDS
from taylorpg.storage.results import learning_curve
from taylorpg.storage.run import RunFolder

_FIRST_ROW = [1, 1, 0, 1, 1, 1, 0, 0, 0, 1, 0]
DESIGN = np.array([*(np.roll(_FIRST_ROW, shift) for shift in range(11)), [0] * 11])


def levels(task, choices):
    """Each task has its own order of the columns, so that interactions do not always land on the same choice."""
    return np.random.default_rng(zlib.crc32(task.encode())).permutation(DESIGN.T)[: len(choices)].T


def scores(task, seed, values):
    settings = {name: value for name, value in values.items() if name in FIELDS}
    settings["constants"] = {name: value for name, value in values.items() if name not in FIELDS}
    source, start = task if "-v" in task else find(task).make, time.process_time()
    with tempfile.TemporaryDirectory() as out:
        agent = taylorpg.train(source, seed=seed, out=out, workers=1, progress=False, **settings)
        curve = [point for point in learning_curve(RunFolder(out), agent.summary.steps) if point is not None]
        played = taylorpg.evaluate(agent, env=source, episodes=20).mean_return
    return {"late": np.mean(curve[len(curve) // 2 :]), "played": played, "seconds": time.process_time() - start}


def stored(store):
    rows = map(json.loads, store.read_text().splitlines()) if store.exists() else ()
    return {(row["task"], row["seed"]): row for row in rows}


def train_missing(plan, store):
    for task, own in plan["tasks"].items():
        for seed, row in enumerate(levels(task, plan["choices"])):
            values = plan["common"] | own
            for pair, level in zip(plan["choices"].values(), row, strict=True):
                values |= pair[level]
            try:
                with FileLock(f"{store}.{zlib.crc32(task.encode())}.{seed}.lock", timeout=0):
                    if (task, seed) not in stored(store):
                        result = {"task": task, "seed": seed} | scores(task, seed, values)
                        with store.open("a") as file:
                            print(json.dumps(result), file=file)
            except Timeout:
                continue


def report(plan, store):
    rows, effects = stored(store), {}
    for task in plan["tasks"]:
        if all((task, seed) in rows for seed in range(len(DESIGN))):
            both = np.array([[rows[task, seed][name] for name in ("late", "played")] for seed in range(len(DESIGN))])
            standard = ((both - both.mean(0)) / both.std(0)).mean(1)
            effects[task] = standard @ (2 * levels(task, plan["choices"]) - 1) / (len(DESIGN) / 2)
            print(task, *(f"{played:.4g}" for played in both[:, 1]))
    print(" " * 16, *(f"{task[:8]:>8}" for task in effects), "    mean")
    for name, own in zip(plan["choices"], np.transpose([*effects.values()]), strict=False):
        print(f"{name:16}", *(f"{effect:8.2f}" for effect in (*own, own.mean())))


if __name__ == "__main__":
    plan, store = tomllib.loads(Path(sys.argv[1]).read_text()), Path(sys.argv[2])
    if "--report" not in sys.argv:
        train_missing(plan, store)
    report(plan, store)
