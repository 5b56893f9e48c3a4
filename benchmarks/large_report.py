"""How long a report on 1,000 runs takes. The runs' results are made up, since only their number matters."""

import json
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np

from taylorpg.runs.files import write_whole
from taylorpg.runs.settings import Settings
from taylorpg.study.folder import StudyFolder
from taylorpg.study.plan import Cell, Plan
from taylorpg.study.report import write_report
from taylorpg.study.results import CURVE_POINTS, FINISHED, Result


def invent_study(path, tasks, methods, seeds, score):
    """A study folder in which run (task, method, seed) ended at `score(task, method, seed)`, or as that Result."""
    cells = [
        Cell(task, method, Settings(env=task, seed=seed, epochs=number))
        for task in tasks
        for number, method in enumerate(methods, 1)
        for seed in range(seeds)
    ]
    StudyFolder(path).write_plan(Plan("invented", methods[0], cells, 1))
    for cell in cells:
        result = score(cell.task, cell.method, cell.settings.seed)
        if not isinstance(result, Result):
            result = Result(FINISHED, result, np.linspace(result - abs(result), result, CURVE_POINTS).tolist())
        write_whole(path / "results" / f"{cell.key}.json", json.dumps(asdict(result)).encode())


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
