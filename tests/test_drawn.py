"""The drawn tasks: their computed returns against brute force and simulation, and the spread of the draws."""

import collections
import functools
import hashlib

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from taylorpg import SettingError
from taylorpg.suite import draw
from taylorpg.suite.drawn import drawing
from taylorpg.suite.drawn.dynamics import Outline
from taylorpg.suite.drawn.env import DrawnEnv, Payment
from taylorpg.suite.drawn.linear import Lags

KINDS = [(kind, end) for kinds in drawing.FAMILIES.values() for kind, ends in kinds for end in dict.fromkeys(ends)]


@functools.cache
def sample():
    return [draw(number) for number in range(36)]


def optimal_policy(dynamics, length):
    if isinstance(dynamics, Lags):
        gains = [gain for gain, _ in dynamics.riccati(length)][::-1]
        return lambda env: gains[env.t] @ (*env.state, 1)
    best = [values.argmax(axis=0) for values in dynamics.action_values(length)][::-1]
    return lambda env: best[env.t][[env.state] if dynamics.is_box else env.state]


def assert_scores(env, policy, expected, episodes):
    """The rewards as paid, noise and all, must average `expected`. Returns the standard error."""
    env.reset(seed=0)
    totals = np.zeros(episodes)
    for episode in range(episodes):
        env.reset()
        ended = [False]
        while not any(ended):
            _, reward, *ended, _ = env.step(policy(env.unwrapped))
            totals[episode] += reward
    error = totals.std() / np.sqrt(episodes)
    assert abs(totals.mean() - expected) <= 4 * error + 1e-9
    return error


@pytest.mark.parametrize(("kind", "ending"), KINDS)
def test_each_kinds_policies_score_what_is_computed(kind, ending):
    outline, rng = Outline(16, ending, 3.0), np.random.default_rng(KINDS.index((kind, ending)))
    dynamics = kind(rng, outline)
    returns = dynamics.returns(16)
    env = gym.wrappers.TimeLimit(DrawnEnv(dynamics, outline, Payment(1, 0, 0, 1, 1), False), 16)
    assert_scores(env, optimal_policy(dynamics, 16), returns.optimum, 500)
    assert_scores(env, lambda env: returns.best_constant_action, returns.constant, 500)
    if isinstance(dynamics, Lags):
        assert_scores(env, lambda env: rng.uniform(-1, 1, 2), returns.random, 500)
    else:
        assert_scores(env, lambda env: rng.integers(4, size=(1,) * dynamics.is_box), returns.random, 500)


@pytest.mark.parametrize(("kind", "ending"), [pair for pair in KINDS if pair[0] is not Lags])
def test_no_policy_beats_a_tabular_optimum(kind, ending):
    dynamics = kind(np.random.default_rng(1), Outline(8, ending, 2.0))

    @functools.cache
    def best(state, steps, actions):
        if not steps:
            return 0.0
        rows = [dynamics.rows[4 * state + action] for action in actions]
        return max(
            np.diff([0, *sums]) @ [reward + (not ends) * best(to, steps - 1, actions) for to, reward, ends in moves]
            for sums, moves in rows
        )

    def mean(*actions):
        return np.mean([best(state, 6, actions) for state in range(dynamics.starts)])

    expected = mean(0, 1, 2, 3), max(map(mean, range(4)))
    np.testing.assert_allclose(dynamics.returns(6)[:2], expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_no_plan_beats_riccatis_when_the_future_is_certain(seed):
    from scipy.optimize import minimize

    rng = np.random.default_rng(seed)
    lags = Lags(rng, Outline(8, "limit", 3.0))
    lags.shocks *= 0
    start = lags.begin(rng)

    def cost(actions, state=start):
        total = 0.0
        for action in actions.reshape(8, 2):
            state, reward, _ = lags.move(state, action, (0, 0, 0))
            total -= reward
        return total

    *_, (_, to_go) = lags.riccati(8)
    assert minimize(cost, np.zeros(16)).fun == pytest.approx((*start, 1) @ to_go @ (*start, 1), rel=1e-6)
    # Without shocks, the best constant for the mean start is the best over all starts.
    held = minimize(lambda action: cost(np.tile(action, 8), (0.0,) * 7), np.zeros(2))
    np.testing.assert_allclose(lags.returns(8).best_constant_action, held.x, atol=1e-4)


def test_whole_draws_score_what_they_state():
    short = [task for task in sample() if task.outline.length < 100]
    assert any(task.payment.offset for task in short) and any(task.payment.period > 1 for task in short)
    for task in short:
        error = assert_scores(task.make(), optimal_policy(task.dynamics, task.outline.length), task.optimum, 150)
        assert_scores(task.make(), lambda env, task=task: task.best_constant_action, task.constant, 150)
        assert task.optimum - task.constant > 2 * error


def episode(payment, seed=0):
    outline = Outline(300, "fixed", 3.0)
    env = DrawnEnv(Lags(np.random.default_rng(0), outline), outline, payment, False)
    env.reset(seed=seed)
    steps = [env.step([0.1, 0.2]) for _ in range(300)]
    assert [step[2] for step in steps] == [False] * 299 + [True]
    return np.array([step[1] for step in steps]), steps[-1][-1]["true_return"]


def test_payment_changes_when_rewards_come_and_not_the_true_return():
    plain, total = episode(Payment(1, 0, 0, 1, 1))
    saved, saved_total = episode(Payment(2, 5, 0, 1, 7))
    assert plain.sum() == pytest.approx(total) and saved_total == pytest.approx(2 * (total + 5 * 300))
    assert np.flatnonzero(saved).tolist() == [*range(6, 300, 7), 299] and saved.sum() == pytest.approx(saved_total)


@pytest.mark.parametrize("noise_steps", [1, 10])
def test_noise_has_its_size_and_memory_and_is_left_out_of_the_true_return(noise_steps):
    pairs = [[episode(Payment(1, 0, size, noise_steps, 1), seed) for size in (3, 0)] for seed in range(20)]
    noise = np.array([noisy[0] - plain[0] for noisy, plain in pairs])
    assert all(noisy[1] == plain[1] for noisy, plain in pairs)
    assert noise.std() == pytest.approx(3, rel=0.1)
    assert np.mean(noise[:, 1:] * noise[:, :-1]) / noise.var() == pytest.approx(1 - 1 / noise_steps, abs=0.04)


def test_the_draws_are_varied_but_have_three_shapes():
    tasks = sample()
    assert collections.Counter(task.family for task in tasks) == {"linear": 12, "stocks": 12, "finite": 12}
    assert {task.outline.ending for task in tasks} == {"limit", "fixed", "failure", "goal"}
    lengths, times = zip(*((task.outline.length, task.outline.time_constant) for task in tasks), strict=True)
    assert 20 <= min(lengths) < 40 and 2500 < max(lengths) <= 5000 and min(times) < 2 and max(times) > 200
    assert len({(env.observation_space.shape, str(env.action_space)) for env in (t.make() for t in tasks)}) == 3


def test_a_number_always_names_the_same_task():
    """Stored results are of these tasks, so a change to the generators must replace them."""
    text = "".join(f"{task.description} {task.optimum:.4g} {task.constant:.4g}" for task in sample())
    assert hashlib.sha256(text.encode()).hexdigest()[:12] == "7b99ad24d550"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("number", [0, 1, 2, 12])
def test_the_id_makes_the_draw_with_its_time_limit(number):
    env = gym.make("taylorpg.suite:Drawn-v0", number=number)
    assert env.spec.max_episode_steps == draw(number).time_limit == {0: 674, 1: 338, 2: 85, 12: None}[number]
    check_env(env.unwrapped, skip_render_check=True)


@pytest.mark.parametrize("number", [-1, 1.5, "3", True, None])
def test_a_bad_number_is_refused(number):
    with pytest.raises(SettingError, match="whole number"):
        draw(number)
