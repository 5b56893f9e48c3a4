import math
from decimal import Decimal, localcontext

import numpy as np
import oracles
import pytest
from hypothesis import given
from hypothesis import strategies as st

from taylorpg import Expansion
from taylorpg.settings import DiscountSettings

fractions = st.integers(0, 100).map(lambda n: n / 100)


@given(st.integers(0, 99), fractions, st.integers(0, 12))
def test_weights_equal_the_literal_sum(percent, share, order):
    gamma = percent / 100
    gamma_prime = min(1.0, gamma + share * (1 - gamma))
    expected = [oracles.weight(gamma, gamma_prime, order, t) for t in range(40)]
    np.testing.assert_allclose(Expansion(gamma, gamma_prime, order).weights(np.arange(40)), expected, rtol=1e-11)


@pytest.mark.parametrize(("gamma", "gamma_prime"), [(0.99, 1.0), (0.99, 0.999), (0.988, 0.99999), (0.9999, 1.0)])
def test_weights_stay_accurate_where_the_sum_overflows(gamma, gamma_prime):
    t, order = 100_000, 1000
    with localcontext(prec=60):
        low, gap = Decimal(gamma), Decimal(gamma_prime) - Decimal(gamma)
        expected = sum(math.comb(t, k) * gap**k * low ** (t - k) for k in range(order + 1))
    assert Expansion(gamma, gamma_prime, order).weights(t) == pytest.approx(float(expected), rel=1e-9, abs=0)


@pytest.mark.parametrize(
    "arguments", [(0.9, 0.99, 3), (0.9, 1, 4), (0.9, 0.9, 2), (0, 0.5, 3), (0, 0, 1), (0, 1, 5), (0.5, 1 - 1e-13, 7)]
)
def test_the_horizon_is_the_sum_of_the_weights(arguments):
    expansion = Expansion(*arguments)
    assert expansion.horizon == pytest.approx(expansion.weights(np.arange(5000)).sum(), rel=1e-11)


def test_gamma_of_one_is_order_zero_without_discount():
    expansion = Expansion(1, 1, 0)
    assert expansion.weights([[0, 7]]).tolist() == [[1, 1]]
    assert expansion.horizon == math.inf


def test_the_bound_is_met_by_a_constant_reward():
    expansion = Expansion(0.8, 0.95, 3)
    assert expansion.error_bound(2.0) == pytest.approx(2 / (1 - 0.95) - 2 * expansion.horizon)
    assert Expansion(0.8, 1, 3).error_bound() == math.inf
    assert Expansion(0.8, 0.8, 0).error_bound() == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((-0.1, 0.9, 1), "gamma must"),
        ((math.nan, 0.9, 1), "gamma must"),
        ((0.9, 1.1, 1), "gamma_prime must"),
        ((0.99, 0.9, 1), "below gamma"),
        ((1, 1, 1), "use order 0"),
        ((0.9, 0.99, -1), "order must"),
        ((0.9, 0.99, 1.5), "order must"),
    ],
)
def test_impossible_expansions_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        Expansion(*arguments)


@pytest.mark.parametrize("t", [-1, 0.5, math.nan])
def test_impossible_steps_are_refused(t):
    with pytest.raises(ValueError, match="whole numbers"):
        Expansion().weights([0, t])


def test_gamma_prime_is_1_unless_the_task_is_short_or_its_steps_are_weighted():
    def reached(gamma=0.99, **given):
        return [DiscountSettings(gamma, **given).for_time_limit(limit).gamma_prime for limit in (50, 200, 500, None)]

    assert reached() == reached(order=0) == [0.99, 0.995, 1, 1]
    assert reached(order=8) == [1, 0.995, 1, 1]
    assert reached(weighting="taylor") == [0.999, 0.995, 0.998, 0.999]
    assert reached(gamma_prime=0.9999) == [0.9999] * 4
    assert reached(gamma=0.9999) == [0.9999, 0.9999, 1, 1]
    assert Expansion() == DiscountSettings(gamma=0.99).expansion
