"""Extreme values must not poison the running statistics."""

import gymnasium as gym
import numpy as np
import pytest
from driving import cli, train
from gymnasium import spaces
from tasks import Match, Sign

import taylorpg
from taylorpg import TaskError

SIZES = {"rollout": 128, "minibatch": 128, "epochs": 10, "updates": 40}
MIDWAY = 20 * 128


def wild_observation(size, ages):
    return lambda age, x, reward: (x + np.array([size, 0]) if age in ages else x, reward)


def wild_reward(size, ages):
    return lambda age, x, reward: (x, size if age in ages else reward)


def rounding(level, moved_at=np.inf):
    def tamper(age, x, reward):
        x[1] = (level + 0.3 * x[0] ** 2 + 0.7) - 0.3 * x[0] ** 2 - 0.7 + 1e-9 * (age >= moved_at)
        return x, reward

    return tamper


def score(agent, tamper=None):
    """Out of 20, from actions sampled as in training."""
    env, rng, right = Sign(), np.random.default_rng(0), []
    for x in rng.normal(size=(1000, 1)) * [1, 0]:
        seen = (tamper or env.tamper)(np.inf, x.copy(), 0)[0]
        right.append(agent.predict(seen, deterministic=False, rng=rng) == (x[0] > 0))
    return 20 * np.mean(right)


TAMPERS = {
    "a reading midway": wild_observation(1e6, [MIDWAY]),
    "a reading in the first rollout": wild_observation(-1e6, [7]),
    "a reading whose square overflows": wild_observation(1e300, [MIDWAY]),
    "a sensor that sticks": wild_observation(1e6, range(MIDWAY, MIDWAY + 40)),
    "readings now and then": wild_observation(1e6, range(0, 10**4, 333)),
    "a reward early on": wild_reward(1e6, [300]),
    "a reward in the first rollout": wild_reward(-1e6, [7]),
    "a reward beyond single precision": wild_reward(1e40, [300]),
}


@pytest.mark.parametrize("name", TAMPERS)
@pytest.mark.parametrize("gamma", ["auto", 0.99])
def test_a_wild_value_does_no_lasting_harm(name, gamma):
    assert score(train(lambda: Sign(TAMPERS[name]), gamma=gamma, **SIZES)) > 18


@pytest.mark.parametrize("level", [0.0, 0.1])
def test_an_entry_that_is_constant_but_for_rounding_may_move(level):
    agent = train(lambda: Sign(rounding(level)), **SIZES)
    assert score(agent, rounding(level, moved_at=0)) == pytest.approx(score(agent, rounding(level)), abs=0.3)
    returns = []
    train(lambda: Sign(rounding(level, MIDWAY)), callback=lambda p: returns.append(p.metrics["mean_return"]), **SIZES)
    assert min(returns[20:]) > np.mean(returns[17:20]) - 0.6


def test_a_lasting_change_of_scale_is_followed():
    def tamper(age, x, reward):
        return x * (1e6 if age > 300 else 1), reward

    assert score(train(lambda: Sign(tamper), **SIZES), tamper) > 18


def near_one(low, high):
    cues = [np.float32([0]), np.float32([1])]
    return lambda: Match(spaces.Box(0, 1, (1,)), cues, spaces.Box(low, high, (1,)), [[0.5], [1.5]])


@pytest.mark.parametrize("bounds", [(-1e6, 1e6), (-9999, 9999), (0, 1e9)])
def test_bounds_that_may_mean_no_bound_are_refused_with_a_cure_that_works(bounds):
    with pytest.raises(TaskError, match="action_scale"):
        train(near_one(*bounds))
    train(near_one(*bounds), action_scale=1, updates=60, rollout=32, epochs=10, out="run")
    np.testing.assert_allclose(taylorpg.load("run").predict([[0], [1]]), [[0.5], [1.5]], atol=0.15)


def test_wide_bounds_that_are_meant_can_be_said_to_be():
    gym.register("Wide-v0", near_one(-1e6, 1e6))
    assert not cli("train", "Wide-v0", "--action-scale=bounds", "--steps=1", "--envs=1", "--out=run").exit_code
    assert np.abs(taylorpg.load("run").predict(np.zeros((99, 1)), deterministic=False)).max() > 1e5
