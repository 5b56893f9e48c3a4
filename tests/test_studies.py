import contextlib
import csv
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from driving import ENVIRONMENT, SMALL, cli, cli_json, is_gone, python, start, train, wait_for

from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder
from taylorpg.study.job import Job

STUDY = """
tasks = [{env = "tasks:Walk-v0", env_kwargs = {pause = 0.001}}]
methods = ["auto"]
seeds = [0, 1, 2]
steps = 1280
envs = 4
rollout = 16
minibatch = 32
epochs = 2
reuse = 1
"""


def table(folder):
    with Path(folder, "results.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def checkpoints(folder):
    return list(Path(folder).rglob("[0-9]*.safetensors"))


def settings_of(run):
    return (run / "settings.toml").read_text()


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "s.toml").write_text(STUDY)
    assert cli_json("study", folder / "s.toml", "--out", folder / "out")["finished"] == 3
    return folder / "out"


@pytest.fixture(autouse=True)
def _study_file(_in_a_scratch_folder):
    Path("s.toml").write_text(STUDY)


def test_a_study_gives_what_single_runs_give(left_alone):
    assert [float(row["final_return"]) for row in table(left_alone)] == [
        train(updates=20, seed=seed).summary.final_return for seed in range(3)
    ]
    assert (left_alone / "report.html").exists()


TRACES = """
import os, gymnasium as gym, numpy as np

class Task(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)
    made = 0

    def __init__(self, leaves):
        print("process", os.getpid())
        Task.made += leaves == "count"
        self.pay = Task.made + (np.random.rand() if leaves == "draws" else 0)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}

gym.register("Traces-v0", Task)
"""


@pytest.mark.parametrize(("leaves", "processes"), [("nothing", 1), ("count", 2), ("draws", 2)])
def test_runs_share_a_process_only_if_they_leave_no_trace(leaves, processes):
    Path("traces.py").write_text(TRACES + "np.random.seed(0)" * (leaves == "draws"))
    task = f'tasks = [{{env = "traces:Traces-v0", env_kwargs = {{leaves = "{leaves}"}}}}]'
    Path("s.toml").write_text(f"{task}\nmethods = ['auto']\nseeds = 2\nsteps = 64\nenvs = 4\nrollout = 16")
    python("-m", "taylorpg", "study", "s.toml", "--out=out", "--jobs=1")
    logs = [log.read_text().splitlines() for log in Path("out").rglob("log.txt")]
    assert len({next(line for line in log if line.startswith("process")) for log in logs}) == processes
    first, second = table("out")
    assert first["final_return"] == second["final_return"]


HEAVY = """
import gymnasium as gym, numpy as np, tasks

class Heavy(tasks.Walk):
    def __init__(self, leaks=False):
        super().__init__()
        self.table = np.ones(2_500_000)
        if leaks:
            vars(np).setdefault("leaked", []).append(self.table)

def in_jax():
    import jax.numpy as jnp
    from gymnax.environments import CartPole
    from taylorpg.envs.gymnax_form import as_gymnasium

    class Heavy(CartPole):
        def step_env(self, key, state, action, params):
            observation, state, reward, *rest = super().step_env(key, state, action, params)
            return observation, state, reward + table[state.time], *rest

    table = jnp.asarray(np.random.default_rng(0).random(5_000_000, np.float32))
    return as_gymnasium(Heavy())

gym.register("Heavy-v0", Heavy)
gym.register("Leaky-v0", Heavy, kwargs={"leaks": True})
gym.register("InJax-v0", in_jax, disable_env_checker=True, order_enforce=False)
"""


@pytest.mark.parametrize(
    "task", ["Heavy", *(pytest.param(task, marks=pytest.mark.acceptance) for task in ("Leaky", "InJax"))]
)
def test_memory_does_not_grow_with_the_seeds_of_a_task_that_holds_a_large_array(task, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])
    Path("heavy.py").write_text(HEAVY)
    others, megabytes = set(psutil.Process().children()), []
    with contextlib.closing(Job(cores=1)) as job:
        for seed in range(6):
            settings = Settings.from_mapping(SMALL | {"env": f"heavy:{task}-v0", "steps": 64, "seed": seed})
            job.start(RunFolder(f"run{seed}"), settings)
            assert job.wait() == ""
            children = set(psutil.Process().children()) - others
            megabytes.append(sum(child.memory_info().rss for child in children) / 2**20)
    assert max(megabytes[2:]) < max(megabytes[:2]) + 60


@pytest.mark.acceptance
def test_a_study_stopped_and_then_killed_gives_the_same_table(left_alone):
    for number in (signal.SIGINT, signal.SIGKILL):
        before = set(checkpoints("out"))
        process = start("study", "s.toml", "--out=out", "--jobs=2")
        wait_for(lambda before=before: set(checkpoints("out")) - before)
        jobs = psutil.Process(process.pid).children()
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[0]
        wait_for(lambda jobs=jobs: all(map(is_gone, jobs)))
        assert len(jobs) == 2
        assert {row["status"] for row in table("out")} == {"unfinished"}
    cli_json("study", "s.toml", "--out=out")
    assert table("out") == table(left_alone)


def test_only_new_cells_run_and_a_changed_setting_starts_afresh(left_alone):
    # As in a clone of a repository that keeps results and not checkpoints.
    shutil.copytree(left_alone, "out", ignore=shutil.ignore_patterns("runs"))
    Path("s.toml").write_text(STUDY.replace("[0, 1, 2]", "[0, 1, 2, 3]"))
    cli_json("study", "s.toml", "--out=out")
    assert table("out")[:3] == table(left_alone)
    assert [f"runs/{path.name}" for path in Path("out/runs").iterdir()] == [table("out")[3]["run"]]
    Path("s.toml").write_text(STUDY + "lam = 0.5")
    assert {run["status"] for run in cli_json("study", "s.toml", "--out=out", "--dry-run")["runs"]} == {"unfinished"}


def test_failed_runs_are_shown_and_stop_nothing():
    Path("s.toml").write_text("""
        tasks = ["tasks:Faulty-v0"]
        seeds = 1
        steps = 64
        envs = 1
        rollout = 64
        env_kwargs = {fault = "raise", at = 9}
        [methods]
        "=raises()" = {}
        dies = {env_kwargs = {fault = "die"}}
        "../works" = {env_kwargs = {at = 999}}
    """)
    result = cli("study", "s.toml", "--out=out", "--jobs=1", "--json")
    assert (result.exit_code, json.loads(result.stdout)["failed"]) == (1, 2)
    rows = table("out")
    assert [(row["method"], row["status"]) for row in rows] == [
        ("'=raises()", "failed"),
        ("dies", "failed"),
        ("../works", "finished"),
    ]
    for row, cause in zip(rows, ("the pump is dry", "SIGKILL"), strict=False):
        assert cause in row["error"]
        assert cause in Path("out/report.html").read_text(encoding="utf-8")
    assert {path.name for path in Path().iterdir()} == {"s.toml", "out"}


def test_a_run_whose_simulator_exits_with_code_0_has_not_finished():
    Path("s.toml").write_text("""
        tasks = [{env = "tasks:Faulty-v0", env_kwargs = {fault = "vanish", at = 9}}]
        methods = ["taylor"]
        seeds = 1
        envs = 1
    """)
    assert cli("study", "s.toml", "--out=out").exit_code == 1
    assert "exited with code 0" in table("out")[0]["error"]


@contextlib.contextmanager
def dask(name, *arguments):
    """A real Dask process on loopback, with a working folder of its own."""
    Path(name).mkdir()
    command = [
        sys.executable,
        "-m",
        "dask",
        *arguments,
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
    ]
    process = psutil.Popen(
        command, cwd=name, env=ENVIRONMENT | {"TMPDIR": str(Path(name).resolve())}, stderr=subprocess.DEVNULL
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def dask_scheduler(stack):
    scheduler = stack.enter_context(dask("scheduler", "scheduler", "--port=0", "--scheduler-file=address.json"))
    file = Path("scheduler/address.json")
    wait_for(lambda: file.exists() and file.read_text().endswith("}"))
    return scheduler, json.loads(file.read_text())["address"]


def test_a_dask_study_gives_the_same_table(left_alone):
    Path("s.toml").write_text(STUDY.replace("0.001", "0.0"))
    with contextlib.ExitStack() as stack:
        _, address = dask_scheduler(stack)
        stack.enter_context(dask("a", "worker", address, "--nthreads=1", "--no-nanny"))
        cli_json("study", "s.toml", "--out=out", "--scheduler", address)
    assert [row["final_return"] for row in table("out")] == [row["final_return"] for row in table(left_alone)]


@pytest.mark.acceptance
def test_a_dask_study_that_is_stopped_and_then_loses_a_worker_gives_the_same_table(left_alone):
    Path("s.toml").write_text(STUDY.replace("0.001", "0.002"))
    with contextlib.ExitStack() as stack:
        scheduler, address = dask_scheduler(stack)
        workers = [stack.enter_context(dask(name, "worker", address, "--nthreads=1", "--no-nanny")) for name in "ab"]
        study = start("study", "s.toml", "--out=out", "--scheduler", address)
        stack.callback(study.kill)
        wait_for(lambda: checkpoints("a") and checkpoints("b"))
        jobs = [job for worker in workers for job in worker.children()]
        study.send_signal(signal.SIGINT)
        assert "Traceback" not in study.communicate(timeout=300)[0]
        assert [is_gone(job) for job in jobs] == [True, True]
        stopped_at = {path.parent: int(path.stem) for path in sorted(checkpoints("out"))}
        assert len(stopped_at) == 2
        wait_for(lambda: not checkpoints("a"))

        study = start("study", "s.toml", "--out=out", "--scheduler", address)
        stack.callback(study.kill)
        wait_for(lambda: checkpoints("a"))
        key = next(
            path.parent
            for path in stopped_at
            if settings_of(path.parent) == settings_of(checkpoints("a")[0].parents[1])
        )
        wait_for(
            lambda: max(map(int, (path.stem for path in checkpoints(key))), default=0) > stopped_at[key / "checkpoints"]
        )
        ours = (scheduler, *workers, psutil.Process(study.pid))
        assert {c.laddr.ip for p in ours for c in p.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
        (job,), seconds = (
            workers[0].children(),
            (key / "metrics.csv").read_text().splitlines()[: stopped_at[key / "checkpoints"] // 64 + 2],
        )
        workers[0].kill()
        output, _ = study.communicate(timeout=300)
    assert study.returncode == 0, output
    assert is_gone(job)
    # Rows hold their timings, so these were not played a second time.
    assert (key / "metrics.csv").read_text().splitlines()[: len(seconds)] == seconds
    assert [row["final_return"] for row in table("out")] == [row["final_return"] for row in table(left_alone)]
    assert cli_json("eval", Path("out", table("out")[0]["run"]), "--episodes=2")["episodes"] == 2


def test_a_missing_dask_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "pip install distributed" in cli("study", "s.toml", "--scheduler=tcp://127.0.0.1:1").stderr
