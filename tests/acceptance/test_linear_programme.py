"""Limits against a linear programme."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linprog

import taylorpg

pytestmark = pytest.mark.acceptance

STATES, ACTIONS, GOING_ON = 5, 3, 0.95
RNG = np.random.default_rng(0)
TRANSITIONS = RNG.dirichlet(np.full(STATES, 0.5), (STATES, ACTIONS))
REWARDS = RNG.uniform(0, 1, (STATES, ACTIONS))
COSTS = REWARDS**2 + RNG.uniform(0, 0.2, REWARDS.shape)


class Costly(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(STATES), gym.spaces.Discrete(ACTIONS)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        place, draws = (self.state, action), self.np_random.random(2)
        self.state = int(np.searchsorted(TRANSITIONS[place].cumsum()[:-1], draws[0]))
        return self.state, REWARDS[place], draws[1] > GOING_ON, False, {"cost": COSTS[place]}


def best_return(limit):
    """Over the expected visits to each state and action."""
    flow = np.repeat(np.eye(STATES), ACTIONS, axis=1) - GOING_ON * TRANSITIONS.reshape(-1, STATES).T
    return -linprog(-REWARDS.ravel(), [COSTS.ravel()], [limit], flow, np.eye(STATES)[0]).fun


def test_a_limited_agent_is_within_a_twentieth_of_the_linear_programme():
    limit = 8.0
    assert best_return(limit) < 0.9 * best_return(100)
    policy = taylorpg.train(Costly, limits={"cost": limit}, steps=200_000, seed=500, workers=1, progress=False).policy
    logits = policy.distribution(policy.encode(policy.inputs(np.eye(STATES), np.zeros(STATES)))).logits[:, 0]
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    visits = np.linalg.inv(np.eye(STATES) - GOING_ON * np.einsum("sa,sat->st", chances, TRANSITIONS))[0]
    earned, spent = (visits @ (chances * table).sum(axis=1) for table in (REWARDS, COSTS))
    print(earned, best_return(limit), spent)
    assert spent < 1.05 * limit and earned > 0.95 * best_return(limit)
