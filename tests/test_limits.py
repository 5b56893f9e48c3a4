"""Limits on the sums of numbers in `info`."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from driving import cli_json, outcome, train

import taylorpg
from taylorpg import SettingError, TaskError
from taylorpg.learners.limited import RecentCosts
from taylorpg.storage.run import RunFolder

SAC = {"algo": "sac", "epochs": 10, "reuse": None, "hidden": [32], "gradient_steps": 1, "gamma": 0.5}


class Throttle(gym.Env):
    """Pays the speed and burns its square, for 10 steps. With fuel f, the best return is √(10 f)."""

    observation_space, action_space = gym.spaces.Box(0, 10, (1,)), gym.spaces.Box(0, 2, (1,))

    def __init__(self, unit=1.0):
        self.unit = unit

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.t += 1
        info = {"fuel": self.unit * action[0] ** 2, "steps": 1}
        return np.array([self.t], np.float32), float(action[0]), self.t == 10, False, info


gym.register("Throttle-v0", Throttle)


@pytest.mark.parametrize(
    ("options", "unit"), [({"updates": 200}, 1000.0), (SAC | {"updates": 100}, 1.0)], ids=["ppo", "sac"]
)
def test_the_limit_is_kept_and_used_whatever_its_units(options, unit):
    agent = train("Throttle-v0", limits={"fuel": 16 * unit}, env_kwargs={"unit": unit}, **options)
    result = taylorpg.evaluate(agent, episodes=1)
    assert result.info_sums["fuel"] < 1.1 * 16 * unit and result.mean_return > 0.9 * 160**0.5
    assert not agent.summary.findings


@pytest.mark.parametrize("mode", [None, *gym.vector.AutoresetMode])
def test_costs_are_summed_over_whole_episodes_with_no_discount(mode):
    env = gym.make_vec("Throttle-v0", 4, vector_kwargs={"autoreset_mode": mode}) if mode else "Throttle-v0"
    summary = train(env, limits={"steps": 5}, gamma=0.5, out="run").summary
    assert {row["sum_steps"] for row in RunFolder("run").metrics.rows()} == {10}
    assert "The limit on steps was not kept: a mean episode has 10, against 5" in summary.findings[0]


def test_the_recent_cost_ignores_luck_in_the_lengths_but_follows_a_real_change():
    rng, recent, means = np.random.default_rng(0), RecentCosts.empty(1), []
    for length in [20] * 80 + [60] * 20:
        lengths = rng.geometric(1 / length, 50)
        recent = recent.after(0.5 * lengths[:, None], lengths, 0.01)
        means.append(recent.mean[0])
    assert means[30:80] == pytest.approx([10] * 50, rel=0.07)
    assert means[90:] == pytest.approx([30] * 10, rel=0.15)


def test_a_limited_run_resumes_exactly_with_other_workers_and_is_reported():
    options = {"env": "taylorpg.suite:House-v0", "limits": {"cost": 1}, "updates": 20, "eval_episodes": 1, "reuse": 2}
    train(out="whole", **options)
    train(out="cut", callback=lambda progress: progress.steps < 500, **options)
    taylorpg.resume("cut", workers=2)
    assert outcome("cut") == outcome("whole")
    assert "The price of cost" in Path(cli_json("report", "cut")["report"]).read_text()


def test_the_best_agent_is_the_best_that_keeps_the_limit():
    train("Throttle-v0", updates=30, limits={"fuel": 8}, eval_every=64, eval_episodes=1, out="run")
    rows = list(RunFolder("run").evaluations.rows())
    best = max(row["mean_return"] for row in rows if row["sum_fuel"] <= 8)
    assert taylorpg.evaluate("run/best", episodes=1).mean_return == best < max(row["mean_return"] for row in rows)


def test_a_limit_on_a_number_that_the_task_lacks_names_those_it_has():
    with pytest.raises(TaskError, match=r"'feul'.*fuel, steps"):
        train("Throttle-v0", limits={"feul": 1})
    with pytest.raises(SettingError, match="limit on fuel must be a number"):
        train("Throttle-v0", limits={"fuel": "low"})
