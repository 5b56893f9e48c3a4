"""The loop with a learner that is none of ours, and what `resume` cannot store."""

from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from driving import cli, outcome, train
from tasks import Constant, Walk

import taylorpg
from taylorpg import SettingError
from taylorpg.learners import Learner
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import RunningStatistics
from taylorpg.storage.run import RunFolder


class Preferences(NamedTuple):
    logits: np.ndarray


class GradientBandit(Learner):
    """It ignores what it observes, and prefers the actions that paid more than the rest."""

    def __init__(self, architecture, settings, threads):
        self.architecture = architecture

    def initial_state(self):
        return Preferences(np.zeros(self.architecture.outputs, np.float32))

    def policy(self, state):
        parameters = {"weight0": np.zeros((1, len(state.logits)), np.float32), "bias0": state.logits}
        return Policy(self.architecture, parameters, RunningStatistics.empty(1))

    def update(self, state, rollout, updates):
        chosen = rollout.actions == np.arange(len(state.logits))
        gradient = (chosen * (rollout.rewards - rollout.rewards.mean())[..., None]).mean(axis=(0, 1))
        return Preferences(state.logits + 4 * gradient.astype(np.float32)), {"gradient": np.abs(gradient).max()}


class Arms(gym.Env):
    observation_space, action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(action == 2), True, False, {}


def stop_after(updates):
    return lambda progress: progress.steps < 64 * updates


def test_a_toy_learner_trains_saves_and_resumes_through_the_loop(monkeypatch):
    monkeypatch.setattr("taylorpg.training.assembly.make_learner", GradientBandit)
    agent = train(Arms, updates=10, hidden=[], out="whole", progress=True)
    assert agent.summary.final_return > 0.9 and taylorpg.load("whole").predict([0.0]) == 2
    train(Arms, updates=10, hidden=[], out="cut", callback=stop_after(3))
    taylorpg.resume("cut", env=Arms)
    assert outcome("cut") == outcome("whole")


def scores(run):
    return [row["mean_return"] for row in RunFolder(run).evaluations.rows()]


def paying(reward):
    return lambda: gym.wrappers.TimeLimit(Constant(reward=reward), 2)


def test_resume_evaluates_on_the_id_that_the_run_had():
    for reward in (5, 7):
        gym.register(f"Pays{reward}-v0", paying(reward))
    train(paying(100), eval_env="Pays5-v0", eval_every=64, eval_episodes=1, out="run", callback=stop_after(2))
    with pytest.raises(SettingError, match="evaluated on Pays5-v0, not Pays7-v0"):
        taylorpg.resume("run", env=paying(100), eval_env="Pays7-v0")
    taylorpg.resume("run", env=paying(100))
    assert scores("run") == [10] * 4


def test_resume_asks_for_the_factory_that_the_run_was_evaluated_on():
    train(paying(100), eval_env=paying(5), eval_every=64, eval_episodes=1, out="run", callback=stop_after(2))
    with pytest.raises(SettingError, match="pass it again as eval_env"):
        taylorpg.resume("run", env=paying(100))
    taylorpg.resume("run", env=paying(100), eval_env=paying(5))
    assert scores("run") == [10] * 4


class Unseeded(Walk):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, np.random.default_rng().random(), *rest


def curriculum(progress):
    if progress.steps > 128:
        progress.envs.set_attr("reward", 2.0)


def curriculum_that_stops(progress):
    progress.envs.set_attr("reward", 2.0)
    return False


@pytest.mark.parametrize(
    ("had", "given", "missing"),
    [
        ([curriculum, stop_after(1)], [], "curriculum"),
        ([curriculum_that_stops], [], "curriculum_that_stops"),
        ([curriculum, stop_after(1)], [curriculum], None),
        ([stop_after(1)], [], None),
    ],
)
def test_resume_names_a_callback_that_it_was_not_given_again(had, given, missing, caplog):
    train(paying(1), out="run", callback=had)
    summary = taylorpg.resume("run", env=paying(1), callback=given).summary
    assert summary.unsaved_state == ((f"the callback {missing}",) if missing else ())
    assert (f"had the callback {missing}" in caplog.text) == bool(missing)


@pytest.mark.parametrize(("task", "envs"), [(Walk, 1), (Unseeded, 4)])
def test_a_callback_that_only_stopped_the_run_is_not_missed(task, envs, caplog):
    train(task, out="run", envs=envs, minibatch=16, callback=lambda progress: False)
    taylorpg.resume("run", env=task)
    assert "callback" not in caplog.text


@pytest.mark.parametrize("changes_at", [64, 128])
def test_a_callback_that_changed_shared_state_and_stopped_is_missed(changes_at, caplog):
    level = {"reward": 1.0}

    def factory():
        return gym.wrappers.TransformReward(Walk(), lambda reward: level["reward"])

    def promote(progress):
        level["reward"] += progress.steps == changes_at
        return progress.steps < 128

    train(factory, out="run", callback=promote)
    assert "the callback promote" in taylorpg.resume("run", env=factory).summary.unsaved_state


def test_a_finished_run_says_so(capsys):
    train(out="run")
    taylorpg.resume("run")
    printed = capsys.readouterr().out
    assert "already finished" in printed and "more steps" in printed and "PPO" not in printed


def test_a_run_keeps_its_constants_when_their_defaults_change(monkeypatch):
    train(out="whole")
    train(out="cut", callback=stop_after(2))
    usual = taylorpg.settings.constants.LEARNERS
    monkeypatch.setitem(usual, "adaptive", usual["classic"])
    taylorpg.resume("cut")
    assert outcome("cut") == outcome("whole")


def test_a_run_prints_what_its_settings_came_to():
    printed = cli(
        "train", "CartPole-v1", "--steps=64", "--envs=4", "--rollout=16", "--constants", "critic_rate=3"
    ).output
    assert "adaptive learner, critic_rate = 3: 1 updates, each after 4 × 16 steps" in printed


def test_classic_is_only_a_set_of_values():
    train(Walk, learner="classic", out="classic")
    constants = RunFolder("classic").read_settings().optimiser.constants
    train(Walk, constants=constants, out="spelt")
    assert Path("classic/agent.safetensors").read_bytes() == Path("spelt/agent.safetensors").read_bytes()
    with pytest.raises(SettingError, match="Did you mean 'critic_rate'"):
        train(constants={"critic_rat": 1})
