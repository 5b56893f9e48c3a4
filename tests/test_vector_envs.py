"""Vector environments that the user built."""

import contextlib

import gymnasium as gym
import numpy as np
import pytest
from driving import SMALL, train
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import MaxAndSkipObservation, TimeLimit
from tasks import Constant, Counter, Sign
from test_masks import Menu

import taylorpg
from taylorpg import SettingError, TaskError
from taylorpg.envs.user_vector import VectorTask
from taylorpg.envs.vector_layers import VectorLayers
from taylorpg.learners.on_policy.ppo import PPO
from taylorpg.settings import TaskSettings
from taylorpg.storage.run import RunFolder

modes = pytest.mark.parametrize("mode", AutoresetMode)


@modes
def test_a_reset_is_never_learnt_from_or_counted(mode, monkeypatch):
    rollouts, update = [], PPO.update
    monkeypatch.setattr(PPO, "update", lambda *arguments: rollouts.append(arguments[2]) or update(*arguments))
    makers = [lambda n=n: Counter(length=n, truncate=n == 5) for n in (1, 2, 5, 7)]
    agent = train(SyncVectorEnv(makers, copy=False, autoreset_mode=mode), out="run")
    for rollout in rollouts:
        assert rollout.rewards.tolist() == np.ones((16, 4)).tolist()
        np.testing.assert_array_equal(rollout.next_observations, rollout.observations[:-1] + 1)
        np.testing.assert_array_equal(rollout.steps[:-1], rollout.observations[:-1, :, 0])
        np.testing.assert_array_equal(rollout.ended, rollout.next_observations[..., 0] == [1, 2, 5, 7])
    episodes = list(RunFolder("run").episodes.rows())
    assert {(row["return"], row["length"]) for row in episodes} == {(n, n) for n in (1, 2, 5, 7)}
    assert agent.summary.steps == agent.policy.statistics.samples == 256 >= episodes[-1]["steps"]


@modes
def test_masks_come_through(mode):
    for route in ("method", "info", "observation"):
        envs = SyncVectorEnv([lambda route=route: Menu(route)] * 4, autoreset_mode=mode)
        assert train(envs, updates=2).policy.masked


@pytest.mark.acceptance
def test_a_native_vector_environment_is_learnt_and_left_open():
    envs = gym.make_vec("CartPole-v1", 8)
    agent = taylorpg.train(envs, steps=30_000, rollout=128, progress=False)
    assert taylorpg.evaluate(agent, env="CartPole-v1", episodes=3).mean_return > 200
    assert (agent.policy.architecture.interface.time_limit, envs.closed) == (500, False)


def test_subprocesses_give_infos_take_attributes_and_resume(caplog):
    envs, ages = AsyncVectorEnv([Sign] * 4, context="spawn"), []

    def callback(progress):
        progress.envs.set_attr("age", [0, 10, 20, 30])
        ages.append(progress.envs.get_attr("age"))
        return False

    train(envs, out="run", callback=callback)
    assert ages == [(0, 10, 20, 30)]
    assert taylorpg.resume("run", env=envs).summary.restarted_episodes == 4
    assert "vector environment" in caplog.text
    envs.close()


def test_what_cannot_work_is_refused_by_name():
    envs = gym.make_vec("CartPole-v1", SMALL["envs"], "sync")
    for options, message in (
        ({"envs": 2}, "Drop envs"),
        ({"eval_every": 64}, "eval_env"),
        ({"wrappers": ["X"]}, "build"),
    ):
        with pytest.raises(SettingError, match=message):
            train(envs, **options)
    inner = gym.make_vec("CartPole-v1", 4, "sync", wrappers=[gym.wrappers.NormalizeReward])
    for normalised in (inner, gym.wrappers.vector.NormalizeObservation(envs)):
        with pytest.raises(TaskError, match="Remove it"):
            train(normalised)


class SkipAll(gym.vector.VectorWrapper):
    def step(self, actions):
        self.env.step(actions)
        return self.env.step(actions)


def skipping():
    return MaxAndSkipObservation(TimeLimit(Constant(), 40), 4)


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda: SyncVectorEnv([skipping] * 4), 10),
        (lambda: AsyncVectorEnv([skipping] * 4), 10),
        (lambda: SyncVectorEnv([lambda: TimeLimit(TimeLimit(Constant(), 5), 20)] * 4), 5),
        (lambda: AsyncVectorEnv([lambda: TimeLimit(TimeLimit(Constant(), 5), 20)] * 4), 5),
        (lambda: SkipAll(SyncVectorEnv([lambda: TimeLimit(Constant(), 8)] * 4, autoreset_mode="SameStep")), 4),
    ],
    ids=["frame skip", "frame skip in subprocesses", "nested", "nested in subprocesses", "skip outside"],
)
def test_the_time_limit_is_the_real_length_of_an_episode(make, length):
    with contextlib.closing(make()) as envs:
        agent = train(envs, out="run", updates=1)
    assert {row["length"] for row in RunFolder("run").episodes.rows()} == {length}
    assert agent.policy.architecture.interface.time_limit == length


def test_a_run_with_a_miscounted_time_limit_keeps_it_and_resumes(monkeypatch):
    envs = SyncVectorEnv([skipping] * 4)
    with monkeypatch.context() as as_in_format_2:
        as_in_format_2.setattr(VectorLayers, "time_limit", property(lambda _: 40, lambda *_: None), raising=False)
        train(envs, out="run", updates=1)
    for steps in (128, 192):
        agent = taylorpg.resume("run", env=envs, steps=steps)
        assert (agent.summary.steps, agent.policy.architecture.interface.time_limit) == (steps, 40)


def test_a_plain_task_in_subprocesses_is_not_made_again():
    made = []
    with contextlib.closing(AsyncVectorEnv([lambda: made.append(1) or gym.make("CartPole-v1")] * 2)) as envs:
        made.clear()
        assert (VectorTask(envs, TaskSettings()).interface.time_limit, made) == (500, [])
