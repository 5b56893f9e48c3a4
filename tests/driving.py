"""Ways to run the product from a test."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from click.testing import CliRunner

import taylorpg
from taylorpg.cli.main import main
from taylorpg.collect.episodes import Episodes
from taylorpg.collect.pool import Pool
from taylorpg.envs.task import Task
from taylorpg.learners import make_learner
from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder
from taylorpg.training.setup import architecture_for

ROOT = Path(__file__).parent.parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "PYTHONUNBUFFERED": "1"}
COMMAND = [sys.executable, "-m", "taylorpg"]
# Equal sizes let tests share compiled code.
SMALL = {"envs": 4, "rollout": 16, "minibatch": 32, "epochs": 2, "reuse": 1, "workers": 1}
SMALL_FLAGS = [f"--{name}={value}" for name, value in SMALL.items()]


def train(env="tasks:Walk-v0", updates=4, **options):
    options = SMALL | options
    return taylorpg.train(env, **{"steps": updates * options["envs"] * options["rollout"], "progress": False} | options)


def cli(*arguments):
    """Run a command in this process."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def cli_json(*arguments):
    result = cli(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def python(*arguments, timeout=600):
    """Run a new interpreter, and give what it printed."""
    done = subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, env=ENVIRONMENT, timeout=timeout
    )
    assert done.returncode == 0, done.stderr
    return done


def start(*arguments):
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def outcome(run):
    """All that a run's result consists of, timings aside."""
    folder = RunFolder(run)
    metrics = [line.rsplit(",", 1)[0] for line in folder.metrics.path.read_text().splitlines()]
    tensors = {name: array.tobytes() for name, array in folder.read_checkpoint().tensors.items()}
    del tensors["seconds"]
    return (metrics, folder.episodes.path.read_text(), tensors, (folder.path / "agent.safetensors").read_bytes())


class Rig:
    """The parts of the training loop, laid out for a test to drive by hand."""

    def __init__(self, factory, **options):
        self.task = Task(factory)
        self.settings = Settings.from_mapping(SMALL | options).for_time_limit(self.task.interface.time_limit)
        self.architecture = architecture_for(self.task, self.settings)
        self.learner = make_learner(self.architecture, self.settings)
        self.pool = Pool(self.task, self.settings.run)
        self.state, self.updates = self.learner.initial_state(), 0
        self.pool.start(Episodes.first(self.settings.run.envs, self.architecture))

    @property
    def policy(self):
        return self.learner.policy(self.state)

    def collect(self):
        rollout, self.ended = self.pool.collect(self.policy, self.updates)
        return rollout

    def view(self, rollout, history=()):
        return self.learner.evaluated(self.state, rollout, history)

    def update(self):
        rollout = self.collect()
        self.state, self.metrics = self.learner.update(self.state, rollout, self.updates)
        self.updates += 1
        return rollout


def parameters(agent):
    return np.concatenate([array.ravel() for _, array in sorted(agent.policy.parameters.items())])
