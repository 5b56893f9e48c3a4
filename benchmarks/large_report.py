"""How long a report on 1,000 runs takes. The runs' results are made up, since only their number matters."""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

from taylorpg.report import write_report
from taylorpg.settings import Settings
from taylorpg.storage.results import CURVE_POINTS, FINISHED, Result
from taylorpg.storage.study import Entry, StudyFolder
from taylorpg.study.identity import run_key


def invent_study(path, tasks, methods, seeds, score):
    """A study folder in which run (task, method, seed) ended at `score(task, method, seed)`, or as that Result."""
    folder, entries = StudyFolder(path), []
    for task, (number, method), seed in itertools.product(tasks, enumerate(methods, 1), range(seeds)):
        settings = Settings.from_mapping({"env": task, "seed": seed, "epochs": number})
        entries.append(Entry(task, method, run_key(settings), settings.to_mapping(), settings.run.total_steps))
    folder.write_plan("invented", methods[0], entries)
    for entry in entries:
        result = score(entry.task, entry.method, entry.settings["seed"])
        if not isinstance(result, Result):
            result = Result(FINISHED, result, np.linspace(result - abs(result), result, CURVE_POINTS).tolist())
        folder.records.append(entry.key, result)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for tasks, methods, seeds in ((10, 10, 10), (100, 2, 5), (1, 200, 5)):
        with tempfile.TemporaryDirectory() as folder:
            names = [f"task {n}" for n in range(tasks)], [f"method {n}" for n in range(methods)]
            invent_study(Path(folder), *names, seeds, lambda *_: rng.normal(100, 20))
            start = time.perf_counter()
            write_report(Path(folder))
            seconds = time.perf_counter() - start
            print(f"A report on {tasks} tasks × {methods} methods × {seeds} seeds takes {seconds:.0f} s.")
