"""Each sampled estimator against the exact value."""

import numpy as np
import pytest

from taylorpg import Expansion, advantages, exact
from taylorpg.estimators import Weighting, random_time_value, series_value, weighted_advantages

TRANSITIONS = exact.random_mdp(4, 2, seed=0, concentration=0.5, termination=0.15).transitions
MDP = exact.MDP(TRANSITIONS, [[2, -1], [0, 3], [-2, 1], [1, 0]])
LOGITS = np.random.default_rng(0).normal(size=(4, 2))
POLICY = exact.softmax(LOGITS)
SAMPLE = exact.trajectories(MDP, POLICY, count=20_000, length=90, seed=0, reward_noise=0.2)
expansions = pytest.mark.parametrize("expansion", [Expansion(0.5, 0.9, 3), Expansion(0.7, 1, 1)], ids=str)


def assert_unbiased(samples, expected):
    error = samples.std(axis=0) / np.sqrt(len(samples))
    assert (np.abs(samples.mean(axis=0) - expected) <= 4 * error).all()
    # Otherwise noise alone could pass the test.
    assert error.max() < 0.1 * np.abs(expected).max()


@expansions
def test_value_estimators(expansion):
    expected = exact.taylor_value(MDP, POLICY, expansion)[0]
    returns = exact.sampled_returns(SAMPLE, Expansion(expansion.gamma, 1, 0))
    noisy = SAMPLE.along(exact.value(MDP, POLICY, expansion.gamma)) + np.random.default_rng(1).normal(
        size=returns.shape
    )
    assert_unbiased(exact.sampled_returns(SAMPLE, expansion)[0], expected)
    assert_unbiased(random_time_value(expansion, returns, seed=2), expected)
    assert_unbiased(series_value(expansion, noisy), expected)


@expansions
@pytest.mark.parametrize("update", exact.UPDATES)
def test_gradients(expansion, update):
    samples = exact.sampled_gradients(MDP, LOGITS, SAMPLE, expansion, update, horizon=5)
    assert_unbiased(samples, exact.gradient(MDP, LOGITS, expansion, update, horizon=5))


def estimate(expansion, lam, length):
    heads = SAMPLE.along(exact.heads(MDP, POLICY, expansion))[: length + 1]
    terminated = ~SAMPLE.alive[1 : length + 1]
    flags = {"terminated": terminated, "truncated": np.zeros_like(terminated)}
    return advantages(
        expansion, lam, rewards=SAMPLE.rewards[:length], values=heads[:-1], next_values=heads[1:], **flags
    )


@expansions
@pytest.mark.parametrize("lam", [0, 0.5, 0.95, 1])
def test_advantages_from_exact_heads_are_unbiased(expansion, lam):
    expected = exact.taylor_q_value(MDP, POLICY, expansion) - exact.taylor_value(MDP, POLICY, expansion)[:, None]
    samples = estimate(expansion, lam, length=6).advantages[0]
    for action in range(2):
        assert_unbiased(samples[SAMPLE.actions[0] == action], expected[0, action])


@pytest.mark.parametrize(("weighting", "update"), [("full", "full"), ("uniform", "taylor-advantages")])
def test_the_trainers_weighted_advantages_give_the_exact_update(weighting, update):
    expansion, length = Expansion(0.5, 0.9, 2), 40
    weights = Weighting(weighting, expansion)(np.arange(length))[:, None]
    gains = weighted_advantages(estimate(expansion, 0.5, length).terms, weights, normalise=False)
    states, actions = SAMPLE.states[:length], SAMPLE.actions[:length]
    samples = np.einsum("tn,tns,tna->nsa", gains, np.eye(4)[states], np.eye(2)[actions] - POLICY[states])
    assert_unbiased(samples, exact.gradient(MDP, LOGITS, expansion, update, horizon=length))
