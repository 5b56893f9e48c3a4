"""Findings, on learning curves that are made up to have one fault each."""

import numpy as np
import pytest

from taylorpg.findings import findings_of
from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder

TIME = np.linspace(0, 1, 400)
SETTLED = 1 - np.exp(-10 * TIME)


def findings(returns, lengths=100, seed=0, **settings):
    run = RunFolder(f"run{seed}")
    run.path.mkdir()
    noisy = returns + np.random.default_rng(seed).normal(0, 1, len(TIME))
    run.episodes.append({"steps": 1 + np.arange(400), "return": noisy, "length": np.broadcast_to(lengths, 400)})
    return [finding[:22] for finding in findings_of(run, Settings.from_mapping(settings), 400)]


@pytest.mark.parametrize(
    ("returns", "lengths", "found"),
    [
        (10 * SETTLED, 100, []),
        (10 * SETTLED - 6 * (TIME > 0.8), 100, ["The return fell from i"]),
        (10 * TIME, 100, ["The return was still r"]),
        (0 * TIME, 100, ["Nothing was surely lea"]),
        (-100 + 90 * SETTLED, 100 - 99 * SETTLED, ["The agent ends episode"]),
        # A goal that is reached ever sooner.
        (-100 + 90 * SETTLED, 100 - 90 * SETTLED, []),
    ],
)
def test_each_fault_is_found_alone(returns, lengths, found):
    assert findings(returns, lengths) == found


def test_noise_seldom_raises_an_alarm():
    assert sum(bool(findings(3 * SETTLED, seed=seed)) for seed in range(100)) <= 3


def test_a_start_that_is_good_already_need_not_rise():
    assert not findings(0 * TIME, init_from="rules:good")
