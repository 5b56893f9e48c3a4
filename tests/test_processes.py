"""Nothing hangs, nothing lingers, and every environment is closed."""

import contextlib
import signal
import time
from pathlib import Path

import psutil
import pytest
from driving import SMALL_FLAGS, cli, is_gone, python, start, train, wait_for
from tasks import Counter

from taylorpg import TaskError


def noted(kind):
    return {int(path.name.split("-")[1]) for path in Path("pids").glob(f"{kind}-*")}


def living(*kinds):
    pids = [pid for kind in kinds for pid in noted(kind) if psutil.pid_exists(pid)]
    with contextlib.suppress(psutil.NoSuchProcess):
        return [process for process in map(psutil.Process, pids) if not is_gone(process)]
    return living(*kinds)


@pytest.fixture(autouse=True)
def _no_leftovers(_in_a_scratch_folder):
    yield
    for process in living("simulator", "host", "stuck"):
        process.kill()


def training(task, *flags):
    return start("train", f"simulators:{task}", *SMALL_FLAGS, "--workers=2", "--out=run", *flags)


@pytest.mark.parametrize("forks", [False, True])
def test_a_task_can_terminate_its_simulator_and_wait_for_it(forks):
    process = training("Simulated-v0", "--steps=64", f"--env-kwargs=forks={forks}")
    output, _ = process.communicate(timeout=90)
    assert (process.returncode, len(noted("host"))) == (0, 2), output
    assert noted("closed") == noted("simulator")


def test_a_fork_can_be_terminated_the_moment_that_it_is_made():
    code = """
import os, signal, time
from taylorpg.system.interrupts import Interrupts
Interrupts().hold_for_good()
for _ in range(50):
    if not (child := os.fork()):
        time.sleep(2)
        os._exit(0)
    os.kill(child, signal.SIGTERM)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
"""
    python("-c", code)


@pytest.mark.parametrize("victim", ["worker", "parent"])
def test_a_kill_leaves_no_orphan_and_no_hang(victim):
    process = training("Simulated-v0", "--env-kwargs=forks=true")
    wait_for(lambda: len(noted("simulator")) >= 4 and Path("run/metrics.csv").stat().st_size)
    (worker,) = noted("host") - {process.pid}
    psutil.Process(worker if victim == "worker" else process.pid).kill()
    output, _ = process.communicate(timeout=60)
    assert ("was killed with SIGKILL" in output) == (victim == "worker")
    wait_for(lambda: not living("simulator", "host"), seconds=30)


def test_a_second_ctrl_c_ends_a_task_that_is_stuck_in_native_code():
    process = training("Stuck-v0")
    wait_for(lambda: len(noted("stuck")) == 2, seconds=60)
    for _ in range(2):
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
    process.communicate(timeout=30)
    wait_for(lambda: not living("stuck"), seconds=30)


@pytest.mark.parametrize("place", ["def make():\n    sys.exit(0)\ngym.register('Quits-v0', make)", "sys.exit(0)"])
def test_an_exit_while_making_the_task_is_a_failure_that_names_it(place, monkeypatch):
    name = f"quits{len(place)}"
    Path(f"{name}.py").write_text(f"import sys, gymnasium as gym\n{place}")
    monkeypatch.syspath_prepend(Path.cwd())
    result = cli("train", f"{name}:Quits-v0")
    assert (result.exit_code, "SystemExit" in result.stderr) == (1, True)


class Single(Counter):
    open = 0

    def __init__(self):
        if Single.open:
            raise OSError("the port is in use")
        super().__init__()
        Single.open += 1
        self.is_closed = False

    def step(self, action):
        assert not self.is_closed
        return super().step(action)

    def close(self):
        Single.open, self.is_closed = Single.open - 1, True


@pytest.mark.parametrize("workers", [1, 2])
def test_a_simulator_that_can_exist_only_once_is_closed_and_the_cure_works(workers, monkeypatch):
    monkeypatch.setattr(Single, "open", 0)
    with pytest.raises(TaskError, match=r"port is in use.*envs=1"):
        train(Single, workers=workers)
    assert Single.open == 0
    train(Single, envs=1, minibatch=16)
    assert Single.open == 0


def test_one_existing_environment_is_not_closed_before_it_is_used(monkeypatch):
    monkeypatch.setattr(Single, "open", 0)
    env = Single()
    assert train(lambda: env, envs=1, minibatch=16).summary.steps == 64


def test_a_close_that_raises_is_named_and_costs_nothing(caplog):
    class Grumpy(Counter):
        def close(self):
            raise OSError("already hung up")

    assert train(Grumpy).summary.final_return == 3
    assert "close raised OSError: already hung up" in caplog.text


def test_a_tasks_module_can_choose_mujocos_backend():
    Path("filmed.py").write_text(
        "import os, sys\nassert 'mujoco' not in sys.modules\nos.environ['MUJOCO_GL'] = 'osmesa'\nimport tasks"
    )
    python("-m", "taylorpg", "train", "filmed:Walk-v0", *SMALL_FLAGS, "--steps=64")
