"""A name, path or number means what the user took it to, or is refused with advice that works."""

import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from driving import SMALL_FLAGS, cli, cli_json, outcome, train
from gymnasium import spaces
from gymnasium.wrappers import MaxAndSkipObservation, RepeatAction, TimeLimit, TransformObservation
from tasks import Constant, Counter, Walk

import taylorpg
from taylorpg import SettingError, TaskError

TOP = 'tasks = ["CartPole-v1"]\nseeds = [0]\nsteps = 1\nrollout = 256\n'


@pytest.mark.parametrize(
    ("name", "algo"), [("ppo", "ppo"), ("PPO", "ppo"), ("trpo", "trpo"), ("paper_ppo", "ppo"), ('"Paper PPO"', "ppo")]
)
def test_a_method_named_after_a_plain_algorithm_is_that_algorithm(name, algo):
    Path("s.toml").write_text(f"{TOP}[methods.{name}]")
    (run,) = cli_json("study", "s.toml", "--dry-run")["runs"]
    assert (run["order"], run["algo"], run["lam"] == 0.95) == (0, algo, "aper" in name)


@pytest.mark.parametrize(
    "name", ["vanilla", "ppo_small", "PPO2", "PlainPPO", "plian", "td3", "small-sac", "taylor-trpo", "baseline"]
)
def test_a_name_that_would_mislead_needs_a_preset(name):
    Path("s.toml").write_text(f"{TOP}[methods.{name}]\nepochs = 3\n")
    assert 'preset = "ppo"' in cli("study", "s.toml", "--dry-run").stderr
    Path("s.toml").write_text(f"{TOP}[methods.{name}]\npreset = 'taylor'\n")
    assert cli_json("study", "s.toml", "--dry-run")["runs"]


def test_a_tilde_is_the_home_folder_everywhere(monkeypatch):
    Path("home").mkdir()
    monkeypatch.setenv("HOME", str(Path("home").resolve()))
    Path("home/s.toml").write_text(TOP + 'methods = ["plain"]\nenvs = 1')
    Path("home/c.toml").write_text("out = '~/run'")
    cli_json("study", "~/s.toml", "--out=~/study")
    assert "~" not in cli_json("train", "tasks:Walk-v0", *SMALL_FLAGS, "--steps=64", "--config=~/c.toml")["out"]
    cli_json("report", "~/run")
    assert [path.name for path in Path().iterdir()] == ["home"]
    assert Path("home/study/results.csv").exists()


def test_a_backslash_that_became_a_tab_is_refused():
    Path("c.toml").write_text(r'out = "runs\test"')
    assert "backslash" in cli("train", "CartPole-v1", "--steps=1", "--config=c.toml").stderr
    with pytest.raises(SettingError, match="backslash"):
        train(out="runs\new")
    assert [path.name for path in Path().iterdir()] == ["c.toml"]


class Skip(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize(
    ("factory", "length"),
    [
        (lambda: RepeatAction(TimeLimit(Constant(), 10), 4), 3),
        (lambda: TimeLimit(RepeatAction(TimeLimit(Constant(), 12), 4), 5), 3),
        (lambda: TimeLimit(MaxAndSkipObservation(TimeLimit(Constant(), 40), 4), 5), 5),
        (lambda: Skip(gym.make("Pendulum-v1", max_episode_steps=8)), 4),
    ],
)
def test_the_time_limit_is_the_real_length_of_an_episode(factory, length):
    lengths = []
    agent = train(factory, updates=1, callback=lambda progress: lengths.append(progress.metrics["mean_length"]))
    assert [agent.policy.architecture.interface.time_limit] == lengths == [length]


def test_an_order_has_effect_on_a_short_task():
    output = cli("train", "taylorpg.suite:Deposit-v0", *SMALL_FLAGS, "--steps=64", "--order=8").output
    assert "effective horizon 900 steps" in output


def test_dict_keys_may_come_in_another_order():
    def keyed(names):
        space = spaces.Dict([(name, spaces.Box(-np.inf, np.inf, (1,))) for name in names])
        return lambda: TransformObservation(Walk(), lambda x: {"a": x[:1].copy(), "b": x[1:].copy()}, space)

    train(keyed("ab"), out="whole")
    train(keyed("ab"), out="run", callback=lambda progress: False)
    taylorpg.resume("run", env=keyed("ba"))
    assert outcome("run") == outcome("whole")
    assert taylorpg.evaluate("run", env=keyed("ba")) == taylorpg.evaluate("run", env=keyed("ab"))


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ('steps = "1M"', "Write 1_000_000"),
        ('steps = "1,000"', "plain digits"),
        ("n_steps = 128", "called 'rollout'"),
        ("batch_size = 64", "called 'minibatch'"),
    ],
)
def test_the_advice_on_a_setting_works(line, cure):
    Path("c.toml").write_text(line)
    assert cure in cli("train", "CartPole-v1", "--config=c.toml").stderr


def test_shorthand_in_a_flag_gets_the_same_advice():
    assert "Write 2_500" in cli("train", "CartPole-v1", "--steps=2.5k").stderr


def test_nested_keywords_are_read_or_refused(monkeypatch):
    seen = []
    gym.register("Keywords-v0", lambda **keywords: seen.append(keywords) or Counter())
    flags = ['--env-kwargs=a={"on": true}', "--env-kwargs=b={on = [1, 2]}", "--env-kwargs=c=2020-01-01"]
    cli_json("train", "Keywords-v0", *SMALL_FLAGS, "--steps=64", *flags)
    assert seen[0] == {"a": {"on": True}, "b": {"on": [1, 2]}, "c": "2020-01-01"}
    assert "cannot read {on: 1}" in cli("train", "Keywords-v0", "--env-kwargs=a={on: 1}").stderr


class OldReset(Counter):
    def reset(self):
        return np.zeros(1)


class OldStep(Counter):
    def step(self, action):
        return np.zeros(1), 0.0, False, {}


@pytest.mark.parametrize("kind", [OldReset, OldStep, lambda: types.SimpleNamespace(step=print)])
@pytest.mark.parametrize("by_id", [False, True])
def test_the_old_gym_api_is_named_with_its_cure(kind, by_id, monkeypatch):
    monkeypatch.setitem(gym.registry, "Old-v0", gym.envs.registration.EnvSpec("Old-v0", kind, max_episode_steps=9))
    with pytest.raises(TaskError, match="old Gym API"):
        train("Old-v0" if by_id else kind)


class Door(Counter):
    """Opens on action 1, and gives no reason to prefer it."""

    action_space = spaces.Discrete(2)

    def step(self, action):
        return np.zeros(1), 0.0, bool(action), False, {}


def test_a_likeliest_action_that_loops_is_told_from_an_episode_that_needs_more_steps(caplog):
    train(Door, out="run", updates=1, learning_rate=1e-12, max_grad_norm=1e-12, entropy_bonus=0)
    if taylorpg.load("run").predict([0]):
        pytest.fail("this case needs the likeliest action to be 0")
    taylorpg.evaluate("run", env=Door, episodes=1, max_steps=50)
    assert "--stochastic" in caplog.text
    assert "Raise max_steps" not in caplog.text
