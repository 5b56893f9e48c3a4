"""The suite's floors and optima are what simple policies really score."""

import runpy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import taylorpg.suite
from taylorpg.envs.task import Task
from taylorpg.suite import TASKS, base_stock, preheat


def blind(env):
    return env.action_space.sample()


def always(action):
    return lambda env: action


# The floor's policy, the best one's, and how many episodes tell their means.
POLICIES = {
    "Offers": (blind, lambda env: (env.tastes @ env.customer).argmax(), 4),
    "Bandit": (blind, lambda env: env.readings.argmax(), 3000),
    "TwoGoals": (lambda env: int(env.place >= 30), always(1), 500),
    "Deposit": (always(0), always(1), 1),
    "Invest": (always(0), lambda env: int(env.t < 700), 1),
    "Fishery": (always([1]), lambda env: [1 if env.stock > 0.5 else -1], 10),
    "Battery": (always(3), always(1), 1),
    "Forest": (always(0), always(1), 2),
    "Dosing": (always([5]), lambda env: [env.dose(env.patient)], 10),
    "Conveyor": (blind, lambda env: env.readings.argmax(), 10),
    "Voyage": (blind, lambda env: int(env.speed < 3.16e-3), 10),
    "Gamble": (always(1), lambda env: int(env.t >= 1750), 200),
    "Soil": (always(0), lambda env: int(env.quality < 0.9999), 1),
    "House": (always([1.38]), lambda env: preheat(np.array(env.observe())), 200),
    "Stockroom": (always([4, 9, 2]), lambda env: base_stock(env.observe()), 30),
}


def mean_return(name, policy, episodes):
    env, total = gym.make(f"{name}-v0", disable_env_checker=True), 0.0
    env.action_space.seed(0)
    for episode in range(episodes):
        env.reset(seed=episode)
        if name == "Forest":
            env.unwrapped.cover = episode
        ended = False
        while not ended:
            _, reward, *flags, _ = env.step(policy(env.unwrapped))
            total, ended = total + reward, any(flags)
    return total / episodes


@pytest.mark.parametrize("name", POLICIES)
def test_the_floor_and_the_best_are_reached(name):
    *policies, episodes = POLICIES[name]
    shares = [TASKS[name].share(mean_return(name, policy, episodes)) for policy in policies]
    np.testing.assert_allclose(shares, [0, 1], atol=0.06)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", TASKS)
def test_each_task_keeps_to_gymnasiums_interface(name):
    check_env(gym.make(f"taylorpg.suite:{name}-v0"), skip_render_check=True)


@pytest.mark.filterwarnings("ignore:.*Overriding")
def test_a_users_own_task_of_the_same_name_is_kept(monkeypatch):
    monkeypatch.setitem(gym.registry, "House-v0", gym.spec("CartPole-v1"))
    with pytest.warns(UserWarning, match="is already registered") as caught:
        runpy.run_path(taylorpg.suite.__file__)
    assert any("The suite's is taylorpg/House-v0" in str(warning.message) for warning in caught)
    assert gym.make("House-v0").observation_space.shape == (4,)
    assert gym.make("taylorpg/House-v0").observation_space.shape == (8,)


@pytest.mark.parametrize("name", ["House-v0", "House", "taylorpg/House-v0"])
def test_an_id_that_names_the_suite_is_the_suites_task(name, monkeypatch):
    monkeypatch.setitem(gym.registry, "House-v0", gym.spec("CartPole-v1"))
    with Task(f"taylorpg.suite:{name}") as task:
        assert task.unused.observation_space.shape == (8,)
