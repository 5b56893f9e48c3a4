"""The product as a user gets it: from the last commit, in a new environment outside the checkout."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from driving import ROOT

pytestmark = pytest.mark.acceptance


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_fresh_install_trains_resumes_evaluates_and_reports(source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", "dist", ROOT)
        (requirement,) = Path("dist").glob("*.whl")
    run(sys.executable, "-m", "venv", "fresh")
    run("fresh/bin/pip", "install", f"{requirement}[gymnax]" if source == "wheel" else requirement)

    def taylorpg(*arguments):
        return json.loads(run("fresh/bin/taylorpg", *arguments, "--json"))

    trained = taylorpg("train", "Hopper-v5", "--steps=4096", "--out=run")
    assert (trained["steps"], trained["stepping"]) == (4096, "direct")
    if source == "wheel":
        # That extra brings the oldest Gymnasium that we allow.
        assert "Version: 1.3." in run("fresh/bin/pip", "show", "gymnasium")
        assert taylorpg("train", "gymnax/CartPole-v1", "--steps=100000")["final_return"] > 400
    assert taylorpg("resume", "run", "--steps=8192")["resumed_from"] == 4096
    assert taylorpg("eval", "run", "--episodes=3")["mean_return"] > 0
    assert Path(taylorpg("report", "run")["report"]).exists()


def test_the_demo_works_twice_from_a_clone():
    run("git", "clone", ROOT, "clone")
    for _ in range(2):
        assert "Final return" in run("make", "-C", "clone", "demo")
    assert not run("git", "-C", "clone", "status", "--porcelain")
