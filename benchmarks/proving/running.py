"""Training the runs, in processes that each train many and so compile once."""

import os
import queue
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import taylorpg
from proving.store import Result, Run
from proving.tasks import find
from taylorpg.storage.run import RunFolder
from taylorpg.system.processes import Child

MOST_EVALUATION_EPISODES = 200
TRUE_RETURN = "true_return"


class Trainer:
    def train(self, run: Run, settings: dict[str, Any]) -> Result:
        task, infos, horizons = find(run.task), [], []
        start = time.process_time()

        def watch(progress: "taylorpg.Progress") -> None:
            infos.extend(progress.infos)
            horizons.append(progress.metrics.get("horizon"))

        with tempfile.TemporaryDirectory() as folder:
            options = {"steps": run.budget, "seed": run.seed, "workers": 1, "progress": False, **settings}
            agent = taylorpg.train(task.make, out=folder, callback=watch, **options)
            final_return = agent.summary.final_return
            if task.group == "draws":
                final_return = _without_noise(RunFolder(folder), agent.summary.steps, infos)
            episodes = int(np.clip(run.budget // (10 * task.length), 1, MOST_EVALUATION_EPISODES))
            played = taylorpg.evaluate(agent, env=task.make, episodes=episodes, seed=run.seed, max_steps=task.length)
        evaluation = played.info.get(TRUE_RETURN, played.mean_return)
        return Result(final_return, evaluation, horizons[-1], round(time.process_time() - start, 1))

    def close(self) -> None:
        """A `Child` calls this as it ends."""


def _without_noise(folder: RunFolder, steps: int, infos: list[dict[str, float]]) -> float | None:
    """The trainer's own final return, after each episode's return is replaced by its true one."""
    if not (rows := list(folder.episodes.rows())):
        return None
    columns = {name: [row[name] for row in rows] for name in ("steps", "return", "length")}
    folder.episodes.cut_to(0)
    folder.episodes.append(columns | {"return": [info[TRUE_RETURN] for info in infos]})
    return folder.final_return(steps)


def train_all(runs: list[Run], arms: dict[str, dict[str, Any]], jobs: int) -> Iterator[tuple[Run, Result]]:
    """Start the runs in order, and yield each as it ends. Closing the generator ends the processes."""
    waiting, stopping, children = iter(runs), threading.Event(), []
    finished: queue.SimpleQueue[tuple[Run, Result]] = queue.SimpleQueue()

    def work() -> None:
        child = None
        for run in waiting:
            if stopping.is_set():
                return
            start = time.monotonic()
            try:
                if child is None:
                    children.append(child := Child(Trainer, "proving", log=silence))
                child.call("train", run, arms[run.arm])
                finished.put((run, child.result()))
            except Exception as error:
                finished.put((run, Result(None, None, None, round(time.monotonic() - start, 1), str(error) or "?")))
                # It may be dead, or hold what the failure left behind.
                if child is not None:
                    child.kill()
                child = None

    with open(os.devnull, "wb") as silence:  # noqa: PTH123
        try:
            for _ in range(min(jobs, len(runs))):
                threading.Thread(target=work, daemon=True).start()
            for _ in runs:
                yield finished.get()
        finally:
            stopping.set()
            for child in children:
                child.kill()
                child.close()
