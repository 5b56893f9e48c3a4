"""Train on each task and seed, and add a row with the score on 20 evaluation episodes to a file that keeps them."""

import argparse
import csv
import tempfile
import time
from pathlib import Path

import taylorpg
from taylorpg.cli.flags import parse_keyword
from taylorpg.storage.results import learning_curve
from taylorpg.storage.run import RunFolder

COLUMNS = ("task", "settings", "seed", "evaluation", "horizon", "processor_seconds", "curve")


def trained(task: str, seed: int, settings: dict) -> dict:
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        agent = taylorpg.train(task, seed=seed, out=folder, progress=False, workers=1, **settings)
        run, seconds = RunFolder(folder), time.process_time() - start
        curve = learning_curve(run, agent.summary.steps)
        return {
            "evaluation": f"{taylorpg.evaluate(agent).mean_return:.5g}",
            "horizon": [*run.metrics.rows()][-1].get("horizon"),
            "processor_seconds": round(seconds),
            "curve": " ".join("nan" if point is None else f"{point:.4g}" for point in curve),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", nargs="*", type=parse_keyword, metavar="NAME=VALUE")
    parser.add_argument("--tasks", nargs="+", required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[500])
    parser.add_argument("--store", type=Path, default=Path(__file__).parents[1] / "studies/sac.csv")
    options = parser.parse_args()
    settings = {"algo": "sac", "steps": 100_000} | dict(options.settings)
    label = " ".join(f"{name}={value}" for name, value in settings.items())
    if not options.store.exists():
        options.store.write_text(",".join(COLUMNS) + "\n")
    with options.store.open() as file:
        done = {(row["task"], row["settings"], int(row["seed"])) for row in csv.DictReader(file)}
    for seed in options.seeds:
        for task in options.tasks:
            if (task, label, seed) not in done:
                row = {"task": task, "settings": label, "seed": seed} | trained(task, seed, settings)
                with options.store.open("a") as file:
                    csv.DictWriter(file, COLUMNS, lineterminator="\n").writerow(row)
                print(*list(row.values())[:-1], flush=True)


if __name__ == "__main__":
    main()
