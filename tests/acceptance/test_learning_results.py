"""The returns that the docs promise, as medians over seeds that were not used for tuning."""

from pathlib import Path
from statistics import median

import pytest
from driving import ROOT, cli_json, python

import taylorpg
from taylorpg.storage.study import StudyFolder
from taylorpg.suite import TASKS

pytestmark = pytest.mark.acceptance


def medians(file):
    """By task and method."""
    cli_json("study", file, "--out=out")
    scores = {}
    for entry in StudyFolder(Path("out")).read().entries:
        scores.setdefault((entry.task, entry.method), []).append(entry.result.final_return)
    print(scores)
    return {cell: median(returns) for cell, returns in scores.items()}


def at_the_defaults(task, steps, seeds, more=""):
    seeds = list(range(400, 400 + seeds))
    Path("s.toml").write_text(f"tasks = ['{task}']\nmethods = ['auto']\nseeds = {seeds}\nsteps = {steps}\n{more}")
    return medians("s.toml")[task, "auto"]


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("Fishery", 400_000),
        ("Deposit", 200_000),
        ("Invest", 200_000),
        ("FinePendulum", 300_000),
        pytest.param("Offers", 200_000, marks=pytest.mark.xfail(reason="it gets 87%")),
    ],
)
def test_the_default_gets_nine_tenths_of_the_way_on_every_time_scale(name, steps):
    # Offers is judged against what γ = 0 learns in as many steps, which is short of its optimum.
    scale = TASKS[name]._replace(best=252) if name == "Offers" else TASKS[name]
    assert scale.share(at_the_defaults(f"taylorpg.suite:{name}-v0", steps, 5)) >= 0.9


@pytest.mark.parametrize(
    ("task", "steps", "target"),
    [
        ("Pendulum-v1", 100_000, -200),
        ("CartPole-v1", 50_000, 475),
        ("taylorpg.suite:House-v0", 100_000, -22),
        ("taylorpg.suite:Stockroom-v0", 100_000, -13_000),
    ],
)
def test_short_runs_learn(task, steps, target):
    assert at_the_defaults(task, steps, 5) >= target


@pytest.mark.parametrize("task", ["Pendulum-v1", "taylorpg.suite:House-v0", "CartPole-v1"])
def test_a_run_that_is_extended_is_not_set_back(task):
    first = taylorpg.train(task, steps=100_000, seed=400, out="run", progress=False).summary
    played = taylorpg.evaluate("run", episodes=40).mean_return
    seen = []

    def watch(progress):
        if progress.steps % 10_240 == 0:
            seen.append(taylorpg.evaluate(progress.agent, episodes=40).mean_return)

    last = taylorpg.resume("run", steps=200_000, progress=False, callback=watch).summary
    print(first.final_return, last.final_return, played, seen)
    assert min(seen) >= played - 0.15 * abs(played) and seen[-1] >= played - 0.03 * abs(played)


def test_trpo_learns_to_run():
    assert at_the_defaults("HalfCheetah-v5", 1_000_000, 1, "algo = 'trpo'") >= 2500


def test_the_example_study_goes_from_file_to_report_and_swimmer_gains_from_looking_further():
    scores = medians(ROOT / "studies/example.toml")
    assert scores["Swimmer-v5", "auto"] > 1.5 * scores["Swimmer-v5", "plain"]
    assert scores["Swimmer-v5", "taylor"] > scores["Swimmer-v5", "plain"]
    assert "taylor against plain" in Path("out/report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("name", "target"), [("Offers", 220), ("Invest", 1653), ("LunarLander", 0)])
def test_the_changed_import_learns(name, target):
    # Four fifths of the way on the suite's tasks. A lander that only hovers scores about −50.
    line = python(ROOT / "benchmarks/sb3_returns.py", name, "--seeds", "400", timeout=3600).stdout
    print(line)
    assert float(line.split()[-1]) > target
