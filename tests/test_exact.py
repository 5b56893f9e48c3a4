"""Each identity against dense matrix algebra or a sum over time."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import oracles
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

from taylorpg import Expansion, exact

# Every step ends the episode with chance 0.2 or more, so nothing survives this long.
LONG = 220


@st.composite
def cases(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    states, actions = draw(st.integers(1, 5)), draw(st.integers(2, 3))
    gammas = draw(st.sampled_from([(0, 0), (0, 0.6), (0, 1), (0.2, 0.8), (0.7, 0.7), (0.9, 0.99), (0.5, 1), (0.99, 1)]))
    endless = gammas[1] <= 0.8 and draw(st.booleans())
    survival = 1 if endless else rng.uniform(0.3, 0.8, (states, actions, 1))
    transitions = survival * rng.dirichlet(np.full(states, 0.5), (states, actions))
    mdp = exact.MDP(transitions, rng.normal(size=(states, actions)), rng.dirichlet(np.ones(states)))
    return mdp, rng.normal(size=(states, actions)), Expansion(*gammas, draw(st.integers(0, 6)))


def assert_close(actual, expected, scale=None, tolerance=1e-10):
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(actual - expected).max() <= tolerance * np.abs(expected if scale is None else scale).max()


def chain_of(mdp, policy):
    return (policy[..., None] * mdp.transitions).sum(1), (policy * mdp.rewards).sum(1)


def state_action_chain(mdp, policy):
    return (mdp.transitions[..., None] * policy).reshape(policy.size, policy.size), mdp.rewards.ravel()


def weighted_sum(matrix, vector, weights):
    total = 0
    for weight in weights:
        total, vector = total + weight * vector, matrix @ vector
    return total


def curve(expansion):
    return [oracles.weight(expansion.gamma, expansion.gamma_prime, expansion.order, t) for t in range(LONG)]


@given(cases())
def test_values_are_weighted_sums_of_rewards(case):
    mdp, logits, expansion = case
    policy, powers = exact.softmax(logits), expansion.gamma_prime ** np.arange(LONG)
    states, pairs = chain_of(mdp, policy), state_action_chain(mdp, policy)
    assert_close(exact.value(mdp, policy, expansion.gamma_prime), weighted_sum(*states, powers))
    assert_close(exact.q_value(mdp, policy, expansion.gamma_prime).ravel(), weighted_sum(*pairs, powers))
    assert_close(exact.taylor_value(mdp, policy, expansion), weighted_sum(*states, curve(expansion)))
    assert_close(exact.taylor_q_value(mdp, policy, expansion).ravel(), weighted_sum(*pairs, curve(expansion)))
    assert_close(exact.finite_horizon_value(mdp, policy, 7), weighted_sum(*states, np.ones(7)))


@given(cases())
def test_terms_residuals_and_the_bound(case):
    mdp, logits, expansion = case
    policy = exact.softmax(logits)
    for (matrix, rewards), terms, residual in (
        (chain_of(mdp, policy), exact.terms, exact.residual),
        (state_action_chain(mdp, policy), exact.q_terms, exact.q_residual),
    ):
        short, long = (
            np.linalg.inv(np.eye(len(matrix)) - g * matrix) for g in (expansion.gamma, expansion.gamma_prime)
        )
        step = expansion.gap * short @ matrix
        expected = np.array([np.linalg.matrix_power(step, k) @ short @ rewards for k in range(expansion.order + 1)])
        assert_close(terms(mdp, policy, expansion).reshape(expected.shape), expected)
        error = residual(mdp, policy, expansion).ravel()
        assert_close(expected.sum(0) + error, long @ rewards)
        assert np.abs(error).max() <= exact.error_bound(mdp, expansion) * (1 + 1e-10)


@given(cases())
def test_the_other_forms_give_the_same_value(case):
    mdp, logits, expansion = case
    policy = exact.softmax(logits)
    expected = exact.taylor_value(mdp, policy, expansion)
    assert_close(exact.heads(mdp, policy, expansion) @ expansion.rho ** np.arange(expansion.order + 1), expected)
    assert_close(exact.value_as_reward(mdp, policy, expansion), expected)
    assert_close(
        exact.value_as_reward(mdp, policy, expansion, limit=True), exact.value(mdp, policy, expansion.gamma_prime)
    )
    dual = exact.dual_weights(mdp, policy, expansion) @ exact.value(mdp, policy, expansion.gamma)
    assert_close(dual, mdp.start @ expected, scale=expected)
    visits = weighted_sum(chain_of(mdp, policy)[0].T, mdp.start, curve(expansion))
    assert_close(exact.occupancy(mdp, policy, expansion), visits)
    if expansion.gamma_prime < 1:
        assert_close(exact.taylor_visitation(mdp, policy, expansion), (1 - expansion.gamma_prime) * visits)
        limit = exact.taylor_visitation(mdp, policy, replace(expansion, order=150))
        assert_close(limit, exact.visitation(mdp, policy, expansion.gamma_prime))


@given(cases())
def test_the_smallest_order_is_the_first_within_tolerance(case):
    mdp, logits, expansion = case
    policy = exact.softmax(logits)
    order = exact.smallest_order(mdp, policy, expansion.gamma, expansion.gamma_prime, 1e-4)
    values = exact.terms(mdp, policy, replace(expansion, order=order)).cumsum(0)
    within = np.abs(values - exact.value(mdp, policy, expansion.gamma_prime)).max(1) <= 1e-4
    assert within.tolist() == [False] * order + [True]


def finite_differences(function, logits):
    nudges = 1e-5 * np.eye(logits.size).reshape(-1, *logits.shape)
    slopes = [(function(exact.softmax(logits + n)) - function(exact.softmax(logits - n))) / 2e-5 for n in nudges]
    return np.reshape(slopes, logits.shape)


@given(cases())
def test_gradients_agree_with_finite_differences(case):
    mdp, logits, expansion = case
    here, limit = exact.softmax(logits), replace(expansion, order=120)
    short, dual, whole_dual = (
        exact.value(mdp, here, expansion.gamma),
        *(exact.dual_weights(mdp, here, e) for e in (expansion, limit)),
    )
    objectives = {
        "discounted": lambda policy: mdp.start @ exact.value(mdp, policy, expansion.gamma),
        "far-sighted": lambda policy: mdp.start @ exact.value(mdp, policy, expansion.gamma_prime),
        "full": lambda policy: mdp.start @ exact.taylor_value(mdp, policy, expansion),
        "taylor-weights": lambda policy: dual @ exact.value(mdp, policy, expansion.gamma),
        "partial": lambda policy: whole_dual @ exact.value(mdp, policy, expansion.gamma),
    }
    for name, objective in objectives.items():
        np.testing.assert_allclose(
            exact.gradient(mdp, logits, expansion, name), finite_differences(objective, logits), atol=1e-8
        )

    def through_the_dual(policy):
        matrix = chain_of(mdp, policy)[0]
        return (
            expansion.gap
            * mdp.start
            @ matrix
            @ np.linalg.solve(np.eye(mdp.states) - expansion.gamma_prime * matrix, short)
        )

    np.testing.assert_allclose(
        exact.remainder(mdp, logits, expansion), finite_differences(through_the_dual, logits), atol=1e-8
    )


@given(cases(), st.integers(1, 9))
def test_updates_of_weight_one_and_their_remainders(case, horizon):
    mdp, logits, expansion = case
    policy = exact.softmax(logits)
    visits = weighted_sum(chain_of(mdp, policy)[0].T, mdp.start, np.ones(horizon))
    scores = np.eye(mdp.actions) - policy[:, None]
    for name, order in (("common", 0), ("taylor-advantages", expansion.order)):
        q = exact.taylor_q_value(mdp, policy, replace(expansion, order=order))
        assert_close(
            exact.gradient(mdp, logits, expansion, name, horizon),
            np.einsum("s,sa,sa,sab->sb", visits, policy, q, scores),
        )
    whole = exact.gradient(mdp, logits, expansion, "far-sighted")
    assert_close(exact.gradient(mdp, logits, expansion, "partial") + exact.remainder(mdp, logits, expansion), whole)
    assert_close(
        exact.gradient(mdp, logits, expansion, "common", horizon) + exact.remainder(mdp, logits, expansion, horizon),
        whole,
    )


def test_every_order_shares_one_factorisation(monkeypatch):
    calls, factorise = [], scipy.linalg.lu_factor
    monkeypatch.setattr(scipy.linalg, "lu_factor", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    exact.gradient(exact.random_mdp(), np.zeros((10, 2)), Expansion(0.2, 0.8, 50))
    assert len(calls) == 1


def test_an_endless_chain_has_every_order_but_no_limit():
    mdp = exact.MDP(np.full((3, 1, 3), 1 / 3, np.float32), np.ones((3, 1)))
    assert exact.taylor_value(mdp, np.ones((3, 1)), Expansion(0.9, 1, 4)) == pytest.approx([50] * 3)
    with pytest.raises(ValueError, match="never terminates"):
        exact.value(mdp, np.ones((3, 1)), 1)


def test_one_trap_is_enough_to_refuse_a_discount_of_one():
    mdp = exact.MDP([[[0, 0], [0, 0]], [[1, 0], [0, 1]]], np.ones((2, 2)))
    assert exact.value(mdp, [[1, 0], [0.5, 0.5]], 1) == pytest.approx([1, 3])
    with pytest.raises(ValueError, match="from state 1"):
        exact.residual(mdp, [[1, 0], [0, 1]], Expansion(0.5, 1, 1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: exact.MDP([[[0.7, 0.4]], [[0, 1]]], [[0], [0]]), r"transitions\[0, 0\] sums to 1.1"),
        (lambda: exact.MDP([[[-0.1]]], [[0]]), "cannot be negative"),
        (lambda: exact.MDP([[[np.nan]]], [[0]]), "must be finite"),
        (lambda: exact.MDP([[[1]]], [[np.inf]]), r"rewards\[0, 0\] is inf"),
        (lambda: exact.MDP(np.zeros((2, 3, 3)), np.zeros((2, 3))), r"expected \(states, actions, states\)"),
        (lambda: exact.MDP(np.zeros((2, 3, 2)), np.zeros(2)), r"expected \(2, 3\)"),
        (lambda: exact.MDP([[[1]]], [[0]], start=-1), "start must be a state"),
        (lambda: exact.MDP([[[1]]], [[0]], start=[0.5]), "start sums to 0.5"),
        (lambda: exact.MDP.from_table(gym.make("FrozenLake-v1")), "env.unwrapped.P"),
        (lambda: exact.random_mdp(states=10**6), "out of range"),
        (lambda: exact.value(exact.delayed_chain(1), [[0.5, 0.4], [1, 0]], 0.9), r"policy\[0\] sums to 0.9"),
        (lambda: exact.gradient(exact.delayed_chain(1), np.zeros((2, 2)), Expansion(), "common"), "needs a horizon"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_a_toy_text_table_predicts_gymnasiums_own_episodes(name):
    env, horizon = gym.make(name).unwrapped, 30
    mdp = exact.MDP.from_table(env.P, env.initial_state_distrib)
    rng, returns = np.random.default_rng(0), np.zeros(1500)
    for episode in range(len(returns)):
        env.reset(seed=episode)
        for action in rng.integers(mdp.actions, size=horizon):
            _, reward, terminated, *_ = env.step(action)
            returns[episode] += reward
            if terminated:
                break
    expected = mdp.start @ exact.finite_horizon_value(mdp, mdp.uniform_policy(), horizon)
    assert abs(returns.mean() - expected) < 4 * returns.std() / np.sqrt(len(returns))
    assert np.isfinite(exact.value(mdp, mdp.uniform_policy(), 1)).all()


def test_the_delayed_chain_pays_its_prize_at_the_curves_weight():
    mdp = exact.delayed_chain(10, now=1, later=2)
    q = exact.taylor_q_value(mdp, mdp.uniform_policy(), Expansion(0.8, 1, 4))
    assert q[0] == pytest.approx([1, 2 * oracles.weight(0.8, 1, 4, 10)])
