"""The README's fenced blocks run as they are written, in order and in one folder, with only their sizes cut down.

Its Python blocks share their variables. A block whose first line is a comment that names a file is saved as that file.
"""

import dataclasses
import re
import shlex
import shutil
from pathlib import Path

import pytest
from driving import ROOT, cli
from stable_baselines3.common.base_class import BaseAlgorithm

import taylorpg.diagnose
import taylorpg.study.plan
from taylorpg.settings import RunSettings

MOST_STEPS = 4096
# Getting and installing the project is tried in acceptance/test_installs.py.
INSTALLING = ("make", "pip", "git", "cd")


@pytest.fixture
def _cut_down(monkeypatch):
    check, setup_learn = RunSettings.__post_init__, BaseAlgorithm._setup_learn
    read_plan, measure = taylorpg.study.plan.read_plan, taylorpg.diagnose.measure

    def with_few_steps(settings):
        check(settings)
        object.__setattr__(settings, "steps", min(settings.steps, MOST_STEPS))

    def with_one_task_and_seed(path):
        plan = read_plan(path)
        task, seed = plan.cells[0].task, plan.cells[0].settings.run.seed
        return dataclasses.replace(plan, cells=[c for c in plan.cells if (c.task, c.settings.run.seed) == (task, seed)])

    monkeypatch.setattr(RunSettings, "__post_init__", with_few_steps)
    monkeypatch.setattr(taylorpg.study.plan, "read_plan", with_one_task_and_seed)
    monkeypatch.setattr(taylorpg.diagnose, "measure", lambda subject, _, seed: measure(subject, MOST_STEPS, seed))
    monkeypatch.setattr(BaseAlgorithm, "_setup_learn", lambda model, _, *a, **k: setup_learn(model, 1, *a, **k))


def run_commands(block):
    """How many were run."""
    commands = [shlex.split(line, comments=True) for line in block.replace("\\\n", " ").splitlines()]
    commands = [words for words in commands if words and Path(words[0]).name not in INSTALLING]
    for program, *arguments in commands:
        assert Path(program).name == "taylorpg", f"this test cannot run {program}"
        result = cli(*arguments)
        assert result.exit_code == 0, result.output
    return len(commands)


@pytest.mark.usefixtures("_cut_down")
def test_the_readmes_code_runs(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    shutil.copytree(ROOT / "studies", "studies", ignore=shutil.ignore_patterns("runs", "plots"))
    variables, commands, programs = {"__name__": "__main__"}, 0, 0
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", readme, re.DOTALL | re.MULTILINE):
        if file := re.match(r"# (\w+\.(?:py|toml))\n", block):
            Path(file[1]).write_text(block, encoding="utf-8")
        elif language in ("sh", "bash"):
            commands += run_commands(block)
        elif language == "python":
            exec(block, variables)
            programs += 1
    assert commands
    assert programs
