from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from driving import cli, cli_json, train
from gymnasium import spaces
from tasks import Constant, Match

import taylorpg
from taylorpg import exact
from taylorpg.diagnose.agreement import compare
from taylorpg.diagnose.measure import measure
from taylorpg.diagnose.stored_run import stored_run
from taylorpg.diagnose.verdict import Advice, judge
from taylorpg.storage.run import RunFolder

MDP = exact.MDP(
    exact.random_mdp(4, 2, seed=0, concentration=0.5, termination=0.15).transitions, [[2, -1], [0, 3], [-2, 1], [1, 0]]
)


class Tabular(gym.Env):
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        reward = MDP.rewards[self.state, action]
        self.state = int(MDP.transitions[self.state, action].cumsum().searchsorted(self.np_random.random()))
        return self.state % 4, reward, self.state == 4, False, {}


def measured(factory, steps):
    with stored_run(RunFolder("run"), factory) as subject:
        return measure(subject, steps, seed=0)


@pytest.mark.acceptance
def test_returns_gradients_and_agreement_match_the_exact_ones():
    policy = train(Tabular, out="run", order=0, gamma=0.3, gamma_prime=0.95).policy
    found = measured(Tabular, 96_000)
    features = policy.inputs(np.eye(4), np.zeros(4))
    units = np.hstack([policy.encode(features), np.ones((4, 1))])
    logits = policy.distribution(policy.encode(features)).logits[:, 0]
    updates = [exact.gradient(MDP, logits, curve, "taylor-advantages", horizon=200) for curve in found.curves]
    # Per step, where the exact ones are per episode.
    length = exact.occupancy(MDP, exact.softmax(logits), taylorpg.Expansion(1, 1, 0)).sum()
    gradients = np.array([(units.T @ update).ravel() / length for update in updates])
    values = [exact.taylor_value(MDP, exact.softmax(logits), curve)[0] for curve in found.curves]

    assert (np.abs(found.realised.mean(0) - values) < 4 * found.realised.std(0) / 32**0.5).all()
    lengths = np.linalg.norm(gradients, axis=1)
    assert (np.linalg.norm(found.gradients.mean(0) - gradients, axis=1) < 0.1 * lengths).all()
    np.testing.assert_allclose(
        compare(found.gradients).value, gradients @ gradients[-1] / lengths / lengths[-1], atol=0.03
    )


@pytest.mark.acceptance
def test_a_good_critics_estimates_match_the_returns_up_to_a_time_limit():
    def factory():
        return gym.wrappers.TimeLimit(Constant(), 6)

    train(factory, out="run", order=0, gamma=0.5, gamma_prime=0.9, updates=40, epochs=10, learning_rate=3e-3)
    found = measured(factory, 3200)
    expected = [curve.weights(np.arange(6)).sum() for curve in found.curves]
    assert (found.own, found.curves[0].gamma, found.curves[-1].gamma) == (1, 0, 1)
    np.testing.assert_allclose(found.realised.mean(0), expected)
    np.testing.assert_allclose(found.estimated.mean(0)[1:], expected[1:], rtol=0.02)


def test_a_delayed_reward_is_found_to_need_a_higher_order():
    train("tasks:Delayed-v0", out="run", order=0, gamma=0.8, gamma_prime=1)
    result = cli_json("horizon", "run", "--steps=16000")
    # Waiting wins from order 2, where it is worth 2·w_2(10) = 1.36.
    assert (result["verdict"], result["order"]) == ("too-short", 2)
    assert all(Path(f"run/horizon.{kind}").exists() for kind in ("png", "svg", "csv"))


def test_a_task_with_no_delay_is_found_to_need_none():
    def factory():
        return Match(spaces.Discrete(2), [0, 1], spaces.Discrete(2), [0, 1])

    train(factory, out="run", order=0)
    assert "taylorpg.horizon('run', env=factory)" in cli("horizon", "run").stderr
    assert taylorpg.horizon("run", env=factory, steps=3200).verdict.name == "long-enough"


@pytest.mark.parametrize("signal", [0, 1])
def test_noise_is_seldom_taken_for_a_short_discount(signal):
    rng, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        # One true gradient for all curves, under noise that grows with the order.
        gradients = signal * rng.normal(size=20) + 3 * rng.normal(size=(32, 4, 20)).cumsum(axis=1)
        verdicts.append(judge(gradients, [taylorpg.Expansion(order=k) for k in range(4)], 0).name)
    assert verdicts.count("too-short") <= 12
    assert signal or verdicts.count("cannot-tell") >= 188


@pytest.mark.parametrize(("seen", "verdict"), [(0.4, "cannot-tell"), (0.95, "long-enough")])
def test_a_discount_that_sees_little_of_the_gradient_is_not_called_long_enough(seen, verdict):
    rng = np.random.default_rng(0)
    gradients = np.outer([seen, 1], rng.normal(size=20)) + rng.normal(size=(32, 2, 20))
    assert judge(gradients, [taylorpg.Expansion(order=k) for k in range(2)], 0).name == verdict


@pytest.mark.acceptance
def test_a_short_task_is_judged_against_its_whole_episode():
    train("taylorpg.suite:Deposit-v0", out="run", order=0, updates=60, rollout=128, minibatch=128, epochs=10)
    assert cli_json("horizon", "run", "--steps=50000")["verdict"] == "too-short"


def test_it_plays_the_steps_that_it_is_given_however_long_an_episode_is():
    played = []

    def factory():
        return gym.wrappers.TimeLimit(gym.wrappers.TransformReward(Constant(), lambda r: played.append(r) or r), 20_000)

    train(factory, out="run", order=0)
    played.clear()
    verdict = taylorpg.horizon("run", env=factory, steps=3200).verdict
    assert (len(played), verdict.name) == (3200, "cannot-tell")
    assert "Raise --steps" in verdict.text


@pytest.mark.parametrize("is_sb3", [False, True])
def test_the_advice_for_an_automatic_run_is_a_fixed_discount(is_sb3):
    advice = Advice(is_sb3, is_automatic=True).to_try(gamma=0.75, order=0)
    assert ("gamma=0.75, order=0" if is_sb3 else "--gamma 0.75 --order 0") in advice
    assert "auto" not in advice
    assert "without gamma" not in advice


def test_an_automatic_run_is_not_told_to_try_the_automatic_horizon(monkeypatch):
    def with_a_short_horizon(subject, steps, seed):
        return measure(subject._replace(expansion=taylorpg.Expansion(0.75, 0.75, 0)), steps, seed)

    monkeypatch.setattr("taylorpg.diagnose.measure", with_a_short_horizon)
    train("tasks:Delayed-v0", out="run")
    verdict = taylorpg.horizon("run", steps=16_000).verdict
    assert verdict.name == "too-short"
    assert "chose its own horizon, so try a fixed one: --gamma 0.75 " in verdict.text
