"""A saved agent is the one that trained, or it is refused."""

import itertools
import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from driving import ROOT, cli, cli_json, train
from gymnasium.wrappers import TransformObservation
from tasks import Walk

import taylorpg
from taylorpg.storage.files import read_tensors, write_tensors


class Centre:
    def __init__(self, mean):
        self.mean, self.count = mean, 0

    def __call__(self, observation):
        self.count += 1
        self.mean = self.mean + (observation - self.mean).mean() / self.count
        return observation - self.mean


class Centred(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.centre = Centre(np.zeros(2))

    def observation(self, observation):
        return self.centre(observation)


class CentredByOneNumber(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.centre = Centre(0.0)

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return self.centre(observation), info

    def step(self, action):
        observation, *rest = self.env.step(action)
        return self.centre(observation), *rest


FACTORIES = {
    "an observation wrapper": lambda: Centred(Walk()),
    "a plain wrapper": lambda: CentredByOneNumber(Walk()),
    "a callable object": lambda: TransformObservation(Walk(), Centre(np.zeros(2)), None),
}


def returns(agent, factory):
    return taylorpg.evaluate(agent, env=factory, episodes=2).returns


@pytest.mark.parametrize("factory", FACTORIES.values(), ids=FACTORIES)
def test_a_wrappers_statistics_travel_with_the_agent(factory, caplog):
    agent = train(factory, out="run", updates=20)
    agent.save("saved")
    taylorpg.load("run").save("saved again")
    shutil.copytree("run", "copied", ignore=shutil.ignore_patterns("checkpoints", "*.toml", "*.csv"))
    for copy in ("run", "saved", "saved again", "copied"):
        assert returns(copy, factory) == returns(agent, factory)
    assert "wrapper" not in caplog.text
    env = factory()
    taylorpg.load("saved").restore_wrappers(env)
    assert getattr(env, "centre", getattr(env, "func", None)).count > 100


@pytest.mark.parametrize("factory", FACTORIES.values(), ids=FACTORIES)
def test_an_export_says_that_it_lacks_a_wrappers_statistics(factory, caplog):
    train(factory, out="run", updates=20)
    cli_json("export", "run")
    assert f"does not hold what the wrapper {type(factory()).__name__} remembers" in caplog.text


def test_an_export_says_nothing_of_wrappers_that_forget(caplog):
    agent = train(
        wrappers=["FrameStackObservation(2)", "ClipAction", "RecordEpisodeStatistics"], action_scale=1, updates=20
    )
    taylorpg.export(agent, "agent.onnx")
    assert "wrapper" not in caplog.text


def test_the_best_agent_has_the_statistics_of_its_own_time():
    factory, seen = FACTORIES["an observation wrapper"], []

    def pays_less_each_time():
        return gym.wrappers.TransformReward(factory(), lambda reward: -float(len(seen)))

    train(factory, out="run", updates=40, eval_every=1280, eval_env=pays_less_each_time, callback=seen.append)
    shutil.copytree("run/best", "best")
    assert returns("best", factory) == returns("run/best", factory) == returns(seen[19].agent, factory)


def test_statistics_that_cannot_be_stored_are_named_with_the_cure(caplog):
    def factory():
        counter = itertools.count()
        return TransformObservation(Walk(), lambda observation: observation + next(counter) / 1000, None)

    returns(train(factory), factory)
    assert "TransformObservation remembers earlier episodes" in caplog.text
    assert "Remove the wrapper" in caplog.text


def test_a_wrapper_that_only_adds_noise_is_not_taken_for_one_that_remembers(caplog):
    def noisy():
        return TransformObservation(Walk(), lambda observation: observation + np.random.normal(size=2), None)

    returns(train(), noisy)
    assert "remembers" not in caplog.text


def test_a_saved_agent_asks_for_its_task_and_misses_its_wrapper(caplog):
    train(wrappers=["test_saved_agents:Centred"], updates=20).save("saved")
    assert "--env" in cli("eval", "saved").stderr
    assert cli_json("eval", "saved", "--env=tasks:Walk-v0", "--episodes=2")["episodes"] == 2
    assert "the wrapper Centred, which this task lacks" in caplog.text


@pytest.mark.parametrize("place", ["top", "interface", "actions", "part", "tensors"])
def test_a_key_that_this_release_does_not_know_is_refused(place):
    shutil.copytree(ROOT / "tests/stored/agent-0.3.0", "agent")
    tensors, info = read_tensors(Path("agent/agent.safetensors"))
    interface = info["agent"]["interface"]
    holders = {"top": info["agent"], "interface": interface, "actions": interface["actions"], "tensors": tensors}
    holders.get(place, interface["observations"]["parts"][0])["squashed"] = np.ones(1) if place == "tensors" else True
    write_tensors(Path("agent/agent.safetensors"), tensors, info)
    Path("agent/agent.json").write_text(json.dumps(info["agent"]))
    with pytest.raises(taylorpg.RunError, match="squashed"):
        taylorpg.load("agent")
