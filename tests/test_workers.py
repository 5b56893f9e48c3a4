import os
import threading
from pathlib import Path

import psutil
import pytest
import tasks
from driving import SMALL, SMALL_FLAGS, is_gone, outcome, parameters, python, start, train, wait_for
from tasks import Faulty, Walk

from taylorpg import RunError, TaskError
from taylorpg.collect.pool import worker_count
from taylorpg.settings import RunSettings


def workers_of(pid=None):
    return [child for child in psutil.Process(pid).children() if "worker" in child.cmdline()]


@pytest.mark.parametrize("env", ["Hopper-v5", lambda: Walk(noisy=True)], ids=["direct", "lambda"])
def test_the_result_does_not_depend_on_the_workers(env):
    running = []
    train(env, out="one", workers=1)
    train(env, out="three", workers=3, callback=lambda _: running.append(len(workers_of())))
    assert outcome("one") == outcome("three")
    assert running == [2] * 4
    assert not workers_of()


def test_another_seed_gives_another_run():
    assert (parameters(train(seed=0)) != parameters(train(seed=1))).any()


SCRIPT = f"""
import gymnasium as gym, psutil, tasks, taylorpg

print("the script ran")

class Mine(tasks.Walk):
    pass

gym.register("Mine-v0", "__main__:Mine")
for env in ("Mine-v0", lambda: gym.make("Mine-v0")):
    count = lambda progress: print(len(psutil.Process().children()), "worker")
    taylorpg.train(env, steps=64, progress=False, callback=count, **{SMALL | {"workers": 2}})
"""


@pytest.mark.parametrize("has_file", [True, False], ids=["script", "notebook"])
def test_workers_need_no_main_guard_or_file(has_file):
    Path("script.py").write_text(SCRIPT)
    done = python("script.py") if has_file else python("-c", SCRIPT)
    assert done.stdout.splitlines() == ["the script ran", "1 worker", "1 worker"]
    assert "the script ran" not in done.stderr


def test_a_task_that_the_script_changed_is_not_left_to_workers(monkeypatch, caplog):
    monkeypatch.setattr(tasks.Counter.__init__, "__defaults__", (3, 5.0, False))
    assert train(tasks.Counter, workers=2).summary.final_return == 15
    assert "Counter.__init__.__defaults__[1] is not the same" in caplog.text


def test_a_factory_that_cannot_be_pickled_still_trains(caplog):
    lock = threading.Lock()
    assert train(lambda: Walk(noisy=lock.locked()), workers=2).summary.steps == 256
    assert "cannot be pickled" in caplog.text


@pytest.mark.parametrize(
    ("fault", "error", "cause"),
    [("raise", TaskError, r"ZeroDivisionError: the pump is dry \(tasks.py"), ("die", RunError, "SIGKILL")],
)
def test_a_workers_failure_is_reported_with_its_cause(fault, error, cause):
    parent = os.getpid()
    with pytest.raises(error, match=cause):
        train(lambda: Faulty(fault, at=20, spare=parent), workers=2)
    assert not workers_of()


def test_a_busy_worker_dies_with_its_parent():
    parent = start(
        "train",
        "tasks:Walk-v0",
        *SMALL_FLAGS,
        "--workers=2",
        "--rollout=10000",
        "--env-kwargs=pause=0.02",
        "--env-kwargs=noisy=true",
    )
    # Starting up takes fewer steps than this, so the worker is then in a rollout that would last for minutes.
    lines = iter(parent.stdout)
    for _ in range(400):
        next(lines)
    (worker,) = workers_of(parent.pid)
    parent.kill()
    wait_for(lambda: is_gone(worker), seconds=60)
    parent.communicate()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_workers_default_to_the_cores_this_process_may_use():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert worker_count(RunSettings()) == 1
    finally:
        os.sched_setaffinity(0, cores)
    assert worker_count(RunSettings(workers=20, envs=3)) == 3
