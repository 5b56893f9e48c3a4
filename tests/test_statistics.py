import numpy as np
import pytest
from coverage_simulation import coverage
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from taylorpg.report import statistics

seeds, counts = st.integers(0, 10**6), st.integers(2, 9)


@given(seeds, counts, counts)
def test_intervals_agree_with_scipy(seed, m, n):
    rng = np.random.default_rng(seed)
    ours, theirs = rng.normal(-5, 1, m), rng.normal(-4, 3, n)
    assert statistics.mean(ours).interval == pytest.approx(tuple(stats.ttest_1samp(ours, 0).confidence_interval()))
    welch = stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
    assert statistics.difference(ours, theirs).interval == pytest.approx(tuple(welch))


@given(seeds, counts, counts)
def test_improvement_is_the_mean_mann_whitney_statistic(seed, m, n):
    rng = np.random.default_rng(seed)
    ours, theirs = rng.integers(5, size=(3, m)), rng.integers(5, size=(3, n))
    estimate = statistics.probability_of_improvement(ours, theirs)
    assert estimate.value == pytest.approx(stats.mannwhitneyu(ours, theirs, axis=1).statistic.mean() / (m * n))
    assert 0 <= estimate.interval[0] <= estimate.value <= estimate.interval[1] <= 1


def test_the_interquartile_mean_and_its_stratified_error_agree_with_scipy():
    scores = np.random.default_rng(0).normal([[0], [1], [2], [9]], 1, (4, 6))

    def trimmed(*tasks, axis):
        return stats.trim_mean(np.concatenate(tasks, axis), 0.25, axis)

    error = stats.bootstrap(tuple(scores), trimmed, method="percentile", rng=0).standard_error
    value, (low, high) = statistics.interquartile_mean(scores)
    assert value == pytest.approx(stats.trim_mean(scores.ravel(), 0.25))
    assert (high - low) / 2 == pytest.approx(stats.t.ppf(0.975, 10) * error * np.sqrt(6 / 5), rel=0.05)


def test_tasks_weigh_the_same_whatever_their_seeds():
    assert statistics.interquartile_mean([np.zeros(1), np.ones(7)]) == (pytest.approx(0.5), None)


def test_equal_scores_and_few_seeds_give_no_false_certainty():
    same = np.full(3, 500.0)
    assert statistics.difference(same, same).side_of(0) == 0
    assert statistics.interquartile_mean([same]).interval == pytest.approx((500, 500))
    # Three seeds fall wholly above three others one time in twenty by chance, and as often below.
    assert statistics.probability_of_improvement([same + 1], [same]).side_of(0.5) == 0
    assert statistics.probability_of_improvement([np.arange(5.0) + 9], [np.arange(5.0)]).side_of(0.5) == 1


def test_intervals_cover_the_truth_with_three_seeds():
    rates = coverage("normal", tasks=2, seeds=3, trials=300)
    assert min(rate for name, rate in rates.items() if "percentile" not in name) > 0.91
    assert rates["IQM, percentile"] < 0.9
