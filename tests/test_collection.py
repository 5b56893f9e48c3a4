import contextlib

import gymnasium as gym
import numpy as np
import pytest
from driving import Rig, train
from gymnasium import spaces
from tasks import Counter, Sign, Walk

from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Episodes
from taylorpg.collect.sources import open_pool
from taylorpg.envs.task import Task
from taylorpg.estimators.running import running_returns
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.statistics import Normaliser, RunningStatistics
from taylorpg.settings import RunSettings
from taylorpg.storage.run import RunFolder


class NamesTheSign(Controller):
    def act(self, observations, steps, noise, masks, memory):
        return (observations[:, :1] > 0).astype(np.float32)


def test_a_hand_written_rule_can_be_collected_with():
    task = Task(Sign)
    with contextlib.closing(open_pool(task, RunSettings(envs=3, rollout=40, workers=1))) as collector:
        collector.start(Episodes.first(3, Architecture(task.interface, (), False)))
        _, ended = collector.collect(NamesTheSign(), 0)
    assert ended.returns.tolist() == [20] * 6


def test_no_step_joins_the_last_observation_to_the_reset():
    rig = Rig(lambda: Counter(length=2))
    rollout = rig.update()
    np.testing.assert_array_equal(rollout.next_observations, rollout.observations[:-1] + 1)
    assert rollout.observations[:4, 0, 0].tolist() == [0, 1, 0, 1]
    assert (rig.state.observations.samples, rig.state.observations.mean.item()) == (64, 0.5)
    assert rig.ended.lengths.sum() == 64


def test_episodes_are_logged_in_raw_units():
    agent = train(Counter, updates=1, envs=1, rollout=9, minibatch=9, out="run")
    rows = [tuple(row.values()) for row in RunFolder("run").episodes.rows()]
    assert rows == [(3, 3, 3), (6, 3, 3), (9, 3, 3)]
    assert (agent.summary.steps, agent.summary.final_return) == (9, 3)


def test_an_episodes_step_and_weight_carry_across_rollouts():
    rig = Rig(lambda: Counter(length=20), weighting="gamma", gamma=0.9)
    rig.update()
    rollout = rig.update()
    assert rollout.steps[:6, 0].tolist() == [16, 17, 18, 19, 0, 1]
    assert rig.ended.returns.tolist() == [20] * 4
    assert rig.state.discount.weights.mean == pytest.approx(np.mean(0.9 ** (np.arange(32) % 20)))


@pytest.mark.parametrize("truncate", [False, True])
def test_the_running_return_is_cleared_at_every_end(truncate):
    rollout = Rig(lambda: Counter(truncate=truncate)).collect()
    running = running_returns(rollout.rewards, rollout.steps, 0.5, np.full(4, 7.0))
    assert running[:6, 0].tolist() == [1, 1.5, 1.75, 1, 1.5, 1.75]


def test_the_task_gets_the_clipped_action_and_the_rollout_the_sampled_one():
    received = []

    def factory():
        return gym.wrappers.TransformAction(Counter(), lambda action: received.append(action) or action, None)

    sampled = Rig(factory, log_std=1.0).collect().actions.ravel()
    assert sampled.max() > 3
    np.testing.assert_array_equal(np.ravel(received), sampled.clip(-1, 1))


def test_a_discrete_space_keeps_its_start():
    received = set()

    def factory():
        space = spaces.Discrete(3, start=-1)
        return gym.wrappers.TransformAction(Counter(), lambda a: received.add(a) or np.zeros(1, "f"), space)

    Rig(factory).collect()
    assert received == {-1, 0, 1}


def test_no_two_seeds_or_copies_share_a_random_stream():
    rollouts = [Rig(Walk, seed=seed).collect() for seed in (0, 1)]
    for field in ("observations", "actions"):
        values = np.concatenate([getattr(rollout, field).ravel() for rollout in rollouts])
        assert len(np.unique(values)) == len(values)


@pytest.mark.parametrize(
    ("mode", "at_the_limit", "early"), [("bootstrap", False, False), ("observe", True, False), ("terminal", True, True)]
)
def test_each_time_limit_mode_reads_a_truncation_its_own_way(mode, at_the_limit, early):
    rollout = Rig(lambda: Counter(length=4, truncate=True)).collect()
    assert rollout.true_ends(mode, limit=4)[:4, 0].tolist() == [False, False, False, at_the_limit]
    assert rollout.true_ends(mode, limit=9)[3, 0] == early


def test_moments_equal_those_of_all_the_data_in_any_units():
    data = np.random.default_rng(0).normal([0, 1e9, 0.1], [1e-9, 1, 0], (300, 3))
    moments = RunningStatistics.empty(3).updated(data[:7]).updated(data[7:].reshape(1, -1, 3))
    np.testing.assert_allclose(moments.mean, data.mean(0))
    np.testing.assert_allclose(moments.variance[:2], data.var(0)[:2], rtol=1e-6)
    np.testing.assert_allclose(Normaliser.of(moments, "float64")(data).std(0), [1, 1, 0], atol=1e-5)
