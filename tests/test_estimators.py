import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taylorpg import Expansion, advantages
from taylorpg.estimators import Weighting, weighted_advantages, window_advantages

seeds, lengths = st.integers(0, 10**6), st.integers(1, 12)
lams = st.sampled_from([0, 0.3, 0.95, 1])
discounts = st.sampled_from([(0.0, 0.0), (0.0, 0.6), (0.5, 0.75), (0.9, 0.9), (0.9, 1.0), (0.99, 0.999)])


def column(steps, copy, one_head=False):
    return {
        name: array[:, copy, 0] if one_head and array.ndim == 3 else array[:, copy] for name, array in steps.items()
    }


@given(seeds, lengths, discounts, st.integers(0, 4), lams)
def test_heads_equal_the_forward_sum(seed, length, gammas, order, lam):
    steps = oracles.random_steps(seed, length, 2, order + 1)
    out = advantages(Expansion(*gammas, order), lam, **steps)
    assert out.advantages.dtype == out.targets.dtype == np.float64
    for copy in range(2):
        one = column(steps, copy)
        np.testing.assert_allclose(out.advantages[:, copy], oracles.taylor_advantages(*gammas, lam, **one), atol=1e-12)
        del one["values"]
        np.testing.assert_allclose(out.targets[:, copy], oracles.head_targets(gammas[0], lam, **one), atol=1e-12)


@given(seeds, lengths, discounts, lams, st.integers(1, 6), st.sampled_from([0, 0.01, 1]))
def test_the_window_equals_the_forward_sum(seed, length, gammas, lam, window, eta):
    steps = oracles.random_steps(seed, length, 2, 1)
    out = window_advantages(Expansion(*gammas, 1), lam, window=window, eta=eta, **steps)
    for copy in range(2):
        one = column(steps, copy, one_head=True)
        expected = oracles.window_advantages(*gammas, lam, window, eta, **one)
        np.testing.assert_allclose(out.advantages[:, copy], expected, atol=1e-12)
        np.testing.assert_allclose(
            out.targets[:, copy, 0], oracles.gae(gammas[0], lam, **one) + one["values"], atol=1e-12
        )


@pytest.mark.parametrize("estimator", [advantages, window_advantages])
@given(seeds, lengths, discounts | st.just((1.0, 1.0)), lams)
def test_order_zero_is_textbook_gae(estimator, seed, length, gammas, lam):
    steps = oracles.random_steps(seed, length, 1, 1)
    expected = oracles.gae(gammas[0], lam, **column(steps, 0, one_head=True))
    np.testing.assert_allclose(estimator(Expansion(*gammas, 0), lam, **steps).advantages[:, 0], expected, atol=1e-12)


def test_worked_case():
    zeros = np.zeros((2, 2))
    out = advantages(
        Expansion(0.5, 0.75, 1), 1, rewards=[1, 2], terminated=[0, 1], truncated=[0, 0], values=zeros, next_values=zeros
    )
    assert out.advantages.tolist() == [2.5, 2]
    assert out.targets.tolist() == [[2, 1], [2, 0]]


@pytest.mark.parametrize(("terminated", "truncated", "target"), [(False, True, 10), (True, False, 1), (True, True, 1)])
def test_only_a_truncation_bootstraps(terminated, truncated, target):
    out = advantages(
        Expansion(0.9, 0.9, 0),
        rewards=[1.0],
        terminated=[terminated],
        truncated=[truncated],
        values=[[3.0]],
        next_values=[[10.0]],
    )
    assert out.targets.item() == pytest.approx(target)


@pytest.mark.parametrize(("estimator", "heads"), [(advantages, 2), (window_advantages, 1)])
@pytest.mark.parametrize("end", ["terminated", "truncated"])
def test_a_later_episode_cannot_move_an_earlier_one(estimator, heads, end):
    steps = oracles.random_steps(0, 8, 1, heads)
    steps["terminated"][:] = steps["truncated"][:] = False
    steps[end][3] = True
    before = estimator(Expansion(), **steps).advantages
    steps["rewards"][4:] = np.nan
    np.testing.assert_array_equal(estimator(Expansion(), **steps).advantages[:4], before[:4])


@pytest.mark.parametrize("name", ["terminated", "truncated", "values", "next_values"])
def test_a_wrong_shape_shows_the_expected_one(name):
    steps = oracles.random_steps(0, 5, 3, 2)
    steps[name] = steps[name][..., :1]
    with pytest.raises(ValueError, match=rf"{name} has shape .* expected \(5, 3"):
        advantages(Expansion(), **steps)


def test_each_weighting_is_its_row_of_the_table():
    expansion, t = Expansion(0.5, 0.75, 2), np.array([[4, 0], [4, 9]])

    def curve(order):
        return np.vectorize(lambda step: oracles.weight(0.5, 0.75, order, int(step)))(t)

    expected = {"uniform": [t**0], "gamma": [0.5**t], "gamma-prime": [0.75**t], "full": [curve(2), curve(1), curve(0)]}
    for name, curves in expected.items():
        np.testing.assert_allclose(Weighting(name, expansion)(t), np.stack(curves, -1))
    np.testing.assert_allclose(Weighting("taylor", expansion, 3)(t)[..., 0], curve(3))


def test_normalising_comes_before_weighting_and_shares_one_scale():
    terms = np.random.default_rng(0).normal(5, [1, 3], (50, 2))
    weights = np.ones((50, 2))
    weights[0], weights[1] = 0, (0, 1)
    result, total = weighted_advantages(terms, weights), terms.sum(-1)
    assert result[0] == 0
    assert result[1] == pytest.approx((terms[1, 1] - terms[:, 1].mean()) / total.std())
    np.testing.assert_allclose(result[2:], ((total - total.mean()) / total.std())[2:], atol=1e-6)
