"""Other people's tools with ours. They are installed here, since nothing else needs them."""

import json
from pathlib import Path

import pytest
from driving import ENVIRONMENT, ROOT, python

from taylorpg.sb3 import TaylorPPO

pytestmark = pytest.mark.acceptance


@pytest.fixture(scope="module")
def tools(tmp_path_factory):
    """A folder with the tools, and whatever of their needs this environment lacks."""
    folder = tmp_path_factory.mktemp("tools")
    wanted = python(
        "-m", "pip", "install", "--dry-run", "--quiet", "--report=-", "rl_zoo3", "supersuit", "mpe2", "brax"
    )
    pins = ["{name}=={version}".format(**item["metadata"]) for item in json.loads(wanted.stdout)["install"]]
    python("-m", "pip", "install", "--no-deps", f"--target={folder}", *pins)
    return folder


@pytest.fixture(autouse=True)
def _with_the_tools(tools, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "PYTHONPATH", str(tools))


def test_the_zoo_trains_with_the_automatic_horizon_and_plays_the_file():
    task = ["--algo=ppo", "--env=Pendulum-v1"]
    assert "effective_horizon" in python(ROOT / "examples/rl_zoo.py", *task, "-n=8192", "--eval-freq=-1").stdout
    assert TaylorPPO.load(next(Path("logs").rglob("Pendulum-v1.zip"))).automatic
    assert "Mean reward" in python("-m", "rl_zoo3.enjoy", *task, "--folder=logs", "--no-render", "-n=200").stdout


def test_pettingzoo_trains_through_supersuit():
    code = """
import supersuit
from mpe2 import simple_spread_v4
from taylorpg.sb3 import TaylorPPO

for options in ({}, {"gamma": 0.9}):
    agents = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
    envs = supersuit.concat_vec_envs_v1(agents, 2, base_class="stable_baselines3")
    model = TaylorPPO("MlpPolicy", envs, n_steps=64, **options).learn(768)
    print(model.num_timesteps, model.policy.action_net.bias.isfinite().all().item())
"""
    assert python("-c", code).stdout.split() == ["768", "True"] * 2


def test_brax_trains_a_task_of_mjx():
    task = ["brax/inverted_pendulum", "--env-kwargs=backend=mjx", "--envs=32", "--rollout=64", "--steps=12000"]
    result = json.loads(python("-m", "taylorpg", "train", *task, "--json").stdout.splitlines()[-1])
    # Random actions get about 8.
    assert (result["stepping"], result["final_return"] > 20) == ("compiled", True)


def test_brax_trains_the_example_of_the_docs_on_its_default_backend():
    task = ["brax/hopper", "--envs=32", "--rollout=32", "--steps=4096"]
    result = json.loads(python("-m", "taylorpg", "train", *task, "--json").stdout.splitlines()[-1])
    assert (result["stepping"], result["final_return"] > 5) == ("compiled", True)
