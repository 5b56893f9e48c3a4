"""gamma "auto": its maths against `taylorpg.exact`, and its choices on tasks whose horizon is known."""

import gymnasium as gym
import numpy as np
import pytest
from driving import Rig, cli_json, train
from gymnasium.wrappers import TimeLimit, TransformReward
from tasks import Constant, Delayed, Walk
from test_horizon import MDP, Tabular

import taylorpg
from taylorpg import exact
from taylorpg.estimators import ladder
from taylorpg.settings import DiscountSettings
from taylorpg.storage.run import RunFolder

UNIFORM = MDP.uniform_policy()
VALUES = np.stack([exact.value(MDP, UNIFORM, gamma) for gamma in ladder.GAMMAS], axis=-1)
ADVANTAGES = np.stack([exact.q_value(MDP, UNIFORM, gamma) for gamma in ladder.GAMMAS], axis=-1) - VALUES[:, None]


def by_state_and_action(rollout, numbers):
    states, actions = rollout.observations[:-1].argmax(-1), rollout.actions[..., 0]
    return np.array([[numbers[(states == s) & (actions == a)].mean(axis=0) for a in range(2)] for s in range(4)])


@pytest.mark.parametrize("lam", [0.0, 0.8])
def test_each_rungs_advantage_and_level_are_the_exact_ones_whatever_the_values_offset(lam):
    rollout, offset = Rig(Tabular, rollout=15_000).collect(), np.arange(8) * 100.0
    values, following = (VALUES[x.argmax(-1)] - offset for x in (rollout.observations[:-1], rollout.next_observations))
    errors, level = ladder.CentredErrors(rollout.rewards, rollout.terminated, rollout.steps[:-1])(values, following)
    (found,) = ladder.rung_advantages(errors, rollout.ended, [lam])
    np.testing.assert_allclose(level, offset, atol=0.15)
    np.testing.assert_allclose(by_state_and_action(rollout, found), ADVANTAGES, atol=0.12)


def test_shares_are_a_discount_curve():
    shares, rewards = np.array([1, 1, 0.7, 0.2, 0.2, 0, 0, 0]), np.random.default_rng(0).normal(size=(300, 1))
    errors = np.repeat(rewards[..., None], ladder.RUNGS, axis=-1)
    (returns,) = ladder.rung_advantages(errors, np.zeros((300, 1), bool), [1.0])
    by_band = np.diff(returns[0, 0], prepend=0) @ shares
    assert by_band == pytest.approx(ladder.ladder_weights(shares, np.arange(300)) @ rewards[:, 0])
    assert ladder.ladder_horizon(np.array([1.0] * 4 + [0.0] * 4)) == 64


def test_the_critic_learns_the_exact_values_and_the_actor_is_given_the_exact_advantages():
    # The actor is all but frozen, so that the head's refit alone must find the uniform policy's values.
    rig = Rig(Tabular, rollout=3000, reuse=3, minibatch=12000, epochs=1, learning_rate=1e-9)
    for _ in range(6):
        rig.update()
    view, rule = rig.view(rig.collect(), rig.state.history), rig.learner.discount
    rollout, experience = view.rollout, view.experience(0.0)
    for rung in (0, 1, 2, 7):
        state = rig.state.discount._replace(horizon=rig.state.discount.horizon._replace(shares=np.arange(8) <= rung))
        found = by_state_and_action(rollout, rule.plain_values(state, experience)[0])[:, 0]
        np.testing.assert_allclose(found, VALUES[:, rung], atol=0.25)
    state, targets = rule.estimate(rig.state.discount, experience)
    found, expected = (
        by_state_and_action(rollout, targets.advantages),
        ADVANTAGES @ ladder.rung_weights(state.horizon.shares),
    )
    # An error that both actions of a state share moves no policy.
    found, expected = np.diff(found), np.diff(expected)
    np.testing.assert_allclose(found / found.std(), expected / expected.std(), atol=0.08)


def horizons(env, **options):
    seen = []
    taylorpg.train(env, progress=False, workers=1, callback=lambda p: seen.append(p.metrics["horizon"]), **options)
    return seen


@pytest.mark.acceptance
def test_the_horizon_falls_where_the_future_is_noise_and_stays_where_it_pays():
    assert horizons("taylorpg.suite:Offers-v0", steps=60_000)[-1] < 16
    assert horizons("taylorpg.suite:Invest-v0", steps=60_000)[-1] == 1000


@pytest.mark.acceptance
def test_it_waits_for_a_reward_that_the_usual_discount_gives_up():
    def choice(**options):
        agent = train(
            lambda: Delayed(delay=100, prize=1.5), updates=20, rollout=256, minibatch=256, epochs=10, **options
        )
        return agent.predict(0)

    assert (choice(), choice(gamma=0.99, order=0)) == (1, 0)


@pytest.mark.acceptance
def test_the_choice_does_not_depend_on_the_rewards_units():
    def scaled(factor):
        return horizons(
            lambda: TransformReward(gym.make("taylorpg.suite:Offers-v0"), lambda r: factor * r), steps=20_000
        )

    assert scaled(2.0**-40) == pytest.approx(scaled(2.0**40), rel=0.01)


@pytest.mark.parametrize(("envs", "rollout", "reward"), [(1, 1, 0.0), (1, 3, -1.0), (3, 7, 1e9)])
def test_equal_rewards_in_any_rollout_leave_the_policy_alone(envs, rollout, reward):
    agent = train(lambda: TimeLimit(Constant(reward=reward), 2), envs=envs, rollout=rollout, minibatch=1)
    assert agent.predict([0.0]) == 0


def test_any_setting_of_a_fixed_discount_turns_it_off():
    assert DiscountSettings().is_automatic and DiscountSettings(lam=0.9, time_limit="observe").is_automatic
    for given in ({"gamma": 0.99}, {"gamma_prime": 1}, {"order": 1}, {"advantage": "heads"}, {"weighting": "uniform"}):
        assert DiscountSettings(**given).expansion == taylorpg.Expansion(0.99, 1, 1)


def test_the_report_and_the_diagnosis_show_what_was_chosen():
    train(Walk, out="run")
    assert 1 <= next(RunFolder("run").metrics.rows())["horizon"] <= 16384
    cli_json("report", "run")
    assert "The horizon over training" in (RunFolder("run").path / "plots/discount.svg").read_text(encoding="utf-8")
    assert taylorpg.horizon("run", env=Walk, steps=3200).rows[0]["gamma"] == 0
