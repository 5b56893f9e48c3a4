"""The returns that the docs promise, as medians over seeds 0, 1 and 2."""

from pathlib import Path
from statistics import median

import pytest
from driving import ROOT, cli_json, python

from taylorpg.storage.study import StudyFolder

pytestmark = pytest.mark.acceptance


def medians(file):
    cli_json("study", file, "--out=out")
    scores = {}
    for entry in StudyFolder(Path("out")).read().entries:
        scores.setdefault(entry.method, []).append(entry.result.final_return)
    print(scores)
    return {method: median(returns) for method, returns in scores.items()}


@pytest.mark.parametrize(
    ("task", "algo", "steps", "target"),
    [
        ("CartPole-v1", "ppo", 200_000, 475),
        ("HalfCheetah-v5", "ppo", 1_000_000, 3500),
        ("HalfCheetah-v5", "trpo", 1_000_000, 2500),
    ],
)
def test_the_defaults_learn(task, algo, steps, target):
    Path("s.toml").write_text(f"tasks = ['{task}']\nmethods = ['taylor']\nseeds = 3\nsteps = {steps}\nalgo = '{algo}'")
    assert medians("s.toml")["taylor"] >= target


def test_swimmer_gains_from_the_expansion():
    Path("s.toml").write_text("tasks = ['Swimmer-v5']\nmethods = ['taylor', 'plain', 'matched']\nseeds = 3")
    scores = medians("s.toml")
    assert scores["taylor"] >= max(250, 1.5 * scores["plain"], 1.5 * scores["matched"])


def test_the_example_study_goes_from_file_to_report():
    result = cli_json("study", ROOT / "studies/example.toml")
    assert (result["runs"], result["failed"]) == (18, 0)
    assert "taylor against plain" in Path(result["report"]).read_text(encoding="utf-8")


def test_taylor_ppo_beats_ppo_on_swimmer():
    scores = {
        name: list(map(float, rest))
        for name, *rest in map(str.split, python(ROOT / "benchmarks/sb3_swimmer.py", timeout=7200).stdout.splitlines())
    }
    assert median(scores["TaylorPPO"]) > median(scores["PPO"])
