"""Both ends of the range that pyproject.toml allows for each dependency.

The extra sb3 is left out, since PyTorch takes gigabytes to download.
"""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from driving import ROOT
from packaging.requirements import Requirement
from packaging.version import Version

pytestmark = pytest.mark.acceptance

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = ["onnx", "tensorboard", "video", "dask"]
# uv finds these Pythons on the PATH, or else downloads them.
OLDEST_PYTHON, NEWEST_PYTHON = PROJECT["requires-python"].removeprefix(">="), "3.14"
EXPORT_CHECK = """
import numpy as np, onnx.reference, taylorpg
observations = np.random.default_rng(0).normal(size=(9, 11)).astype("f")
graph = onnx.reference.ReferenceEvaluator("run/agent.onnx")
np.testing.assert_allclose(
    graph.run(None, {"observation": observations})[0], taylorpg.load("run").predict(observations), atol=1e-4
)
"""
DASK_CHECK = """
import distributed, subprocess
local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
with distributed.LocalCluster(processes=False, n_workers=1, threads_per_worker=1, **local) as cluster:
    study = ["fresh/bin/taylorpg", "study", "study.toml", "--out=study", "--scheduler", cluster.scheduler_address]
    subprocess.run(study, check=True)
"""


def run(*command):
    # The commands keep compiled code as they do for a user.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"XDG_CACHE_HOME": str(Path("cache").absolute())} if "uv" not in command else {}
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def uv(*arguments):
    return run(sys.executable, "-m", "uv", *arguments)


def taylorpg(*arguments):
    return json.loads(run("fresh/bin/taylorpg", *arguments, "--json").splitlines()[-1])


def install(python, resolution, extras):
    """Gives our own requirements for that Python."""
    uv("venv", f"--python={python}", "fresh")
    flags = [f"--resolution={resolution}", *(f"--extra={extra}" for extra in extras)]
    uv("pip", "install", "--python=fresh", *flags, "-r", ROOT / "pyproject.toml")
    uv("pip", "install", "--python=fresh", "--no-deps", ROOT)
    lines = PROJECT["dependencies"] + [line for extra in extras for line in PROJECT["optional-dependencies"][extra]]
    return [r for r in map(Requirement, lines) if not r.marker or r.marker.evaluate({"python_version": python})]


def installed(*flags):
    listed = json.loads(uv("pip", "list", "--python=fresh", "--format=json", *flags))
    return {package["name"].lower(): package for package in listed}


def use_the_product():
    assert taylorpg("train", "Hopper-v5", "--steps=4096", "--workers=2", "--tensorboard", "--out=run")["steps"] == 4096
    assert taylorpg("resume", "run", "--steps=8192")["resumed_from"] == 4096
    assert taylorpg("eval", "run", "--episodes=3")["mean_return"] > 0
    assert Path(taylorpg("report", "run")["report"]).exists()
    taylorpg("export", "run")
    run("fresh/bin/python", "-c", EXPORT_CHECK)
    taylorpg("train", "CartPole-v1", "--algo=trpo", "--steps=4096", "--out=cart")
    taylorpg("eval", "cart", "--episodes=1", "--video=cart.mp4")
    assert Path("cart.mp4").stat().st_size
    Path("study.toml").write_text('tasks = ["CartPole-v1"]\nmethods = ["auto"]\nseeds = 1\nsteps = 2048\n')
    run("fresh/bin/python", "-c", DASK_CHECK)
    assert Path(taylorpg("report", "study")["report"]).exists()


def test_the_oldest_versions_work():
    requirements, found = install(OLDEST_PYTHON, "lowest-direct", [*EXTRAS, "gymnax"]), installed()
    for requirement in requirements:
        for bound in (Version(clause.version) for clause in requirement.specifier if clause.operator == ">="):
            assert Version(found[requirement.name.lower()]["version"]) == bound, f"{requirement} was not tried"
    use_the_product()
    assert taylorpg("train", "gymnax/CartPole-v1", "--steps=4096", "--out=jax")["stepping"] == "compiled"


def test_the_newest_versions_work():
    # Without gymnax, which holds back JAX and Gymnasium. test_installs.py has the newest that it allows.
    requirements = install(NEWEST_PYTHON, "highest", EXTRAS)
    assert not {requirement.name.lower() for requirement in requirements} & installed("--outdated").keys()
    use_the_product()
