"""Each special rule of the default, with a case that goes wrong without it."""

import gymnasium as gym
import numpy as np
import pytest
from driving import Rig, parameters, train
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TimeLimit
from tasks import Walk

import taylorpg
from taylorpg.estimators.ladder import HORIZONS, RUNGS, CentredErrors, ladder_horizon
from taylorpg.horizons.choice import Horizon, earned_shares, longest_horizon
from taylorpg.horizons.episodes import EpisodeLengths
from taylorpg.learners.on_policy.samples import Samples
from taylorpg.learners.on_policy.step_sizes import step_sizes
from taylorpg.networks.inputs import Inputs
from taylorpg.settings import HorizonConstants, Settings
from taylorpg.storage.run import RunFolder
from taylorpg.targets.popart import popart

CONSTANTS = HorizonConstants()


def gradients(signals, noises):
    """Eight groups' estimates at each rung, where band j adds a signal and a noise of its own."""
    rng = np.random.default_rng(0)
    signal, noise = (np.pad(sizes, (0, RUNGS - len(sizes)))[:, None] for sizes in (signals, noises))
    bands = signal * rng.normal(size=(RUNGS, 2000)) + 8**0.5 * noise * rng.normal(size=(8, RUNGS, 2000))
    return bands.cumsum(axis=1)


@pytest.mark.parametrize(
    ("signals", "noises", "expected"),
    [
        pytest.param([1], [0.1, 3], 0, id="only noise"),
        pytest.param([1, 6], [0.1, 3], 1, id="a sure change"),
        pytest.param([1, 3], [0.1, 3], 0.5, id="a change no larger than its noise"),
        pytest.param([1], [0.1, 0.1], 1, id="no change and little noise"),
        pytest.param([1, 0, 0, 9], [0.1, 3], 1, id="a sure change further on"),
    ],
)
def test_a_band_earns_its_share_by_what_it_does_to_the_gradient(signals, noises, expected):
    shares = earned_shares(gradients(signals, noises), CONSTANTS)
    assert min(shares[1], 1) == pytest.approx(expected, abs=0.05)
    assert (np.diff(shares) <= 0).all()


def test_without_any_signal_the_horizon_is_the_usual_one():
    shares = earned_shares(gradients([0], [1, 3, 3, 3, 3, 3, 3, 3]), CONSTANTS)
    assert ladder_horizon(shares) == pytest.approx(100, rel=0.15)


def test_a_share_falls_slowly_and_rises_at_once():
    fallen = Horizon.longest().updated(gradients([1], [0.1, 3]), CONSTANTS.memory // 2, np.inf, CONSTANTS)
    assert fallen.shares[1] == pytest.approx(np.exp(-0.5))
    assert fallen.updated(gradients([1, 30], [0.1, 3]), 1, np.inf, CONSTANTS).shares[1] == 1


def test_a_long_run_remembers_longer():
    def first_share(steps):
        seen, options = (
            [],
            {"steps": steps, "envs": 8, "rollout": 512, "constants": {"enough": 1e9, "usual_horizon": 1}},
        )
        taylorpg.train("tasks:Walk-v0", workers=1, callback=lambda p: seen.append(p.metrics) or False, **options)
        return seen[0]["share_1"]

    assert [first_share(steps) for steps in (200_000, 2**20)] == pytest.approx(np.exp([-1 / 4, -1 / 16]))


def test_a_change_too_faint_for_one_rollout_shows_over_many():
    rng, horizon, signal = np.random.default_rng(0), Horizon.longest(), gradients([0, 1], [0])
    constants = HorizonConstants(usual_horizon=1)
    for _ in range(200):
        fresh = signal + 8**0.5 * 3 * rng.normal(size=(8, 1, 2000)) * (np.arange(RUNGS) > 0)[:, None]
        horizon = horizon.updated(fresh, 512, np.inf, constants)
    assert earned_shares(fresh, constants)[1] < 0.1 and horizon.shares[1] == 1


def seen(terminated=(), truncated=(), under_way=(1,)):
    lengths = np.array([*terminated, *truncated, *under_way])
    kinds = np.repeat([0, 1, 2], [len(terminated), len(truncated), len(under_way)])
    return EpisodeLengths().updated(lengths - 1, kinds == 0, kinds == 1)


@pytest.mark.parametrize(
    ("lengths", "limit", "progress", "expected"),
    [
        pytest.param(seen(), 365, 0, 365, id="a time limit"),
        pytest.param(seen(truncated=[1000]), None, 0, 1000, id="a limit that is not declared"),
        pytest.param(seen(), None, 0, np.inf, id="no end so far"),
        pytest.param(seen(terminated=[100, 100]), 1000, 0, np.inf, id="the score itself"),
        pytest.param(seen(terminated=[20, 90]), 1000, 0, 150, id="failures, at first"),
        pytest.param(seen(terminated=[20], under_way=[21]), 1000, 0, 150, id="one failure"),
        pytest.param(seen(terminated=[20, 90]), 1000, 1, 1000, id="failures, at last"),
    ],
)
def test_how_episodes_end_caps_the_horizon(lengths, limit, progress, expected):
    cap = longest_horizon(lengths, limit, progress, CONSTANTS)
    assert cap == pytest.approx(expected)
    shares = Horizon.longest().updated(gradients([1], [0]), 1, cap, CONSTANTS).shares
    assert ladder_horizon(shares) == pytest.approx(min(expected, HORIZONS[-1]))


class Sign(gym.Env):
    observation_space, action_space = Box(-1, 1, (1,)), Discrete(2)

    def __init__(self, offset, terminates):
        self.offset, self.terminates = offset, terminates

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.seen = 0, self.np_random.uniform(-1, 1, 1).astype("f")
        return self.seen, {}

    def step(self, action):
        reward = self.offset + float(action == (self.seen[0] > 0))
        self.t, self.seen = self.t + 1, self.np_random.uniform(-1, 1, 1).astype("f")
        return self.seen, reward, self.terminates and self.t == 20, False, {}


@pytest.mark.parametrize("terminates", [False, True])
def test_a_constant_added_to_every_reward_changes_nothing(terminates):
    def score(offset):
        agent = taylorpg.train(lambda: TimeLimit(Sign(offset, terminates), 20), steps=6000, workers=1, progress=False)
        return agent.summary.final_return - 20 * offset

    assert score(100) == pytest.approx(score(0), abs=0.3) and score(100) > 17


def test_a_steady_reward_is_worth_what_is_left_of_a_fixed_length():
    steps, nothing = np.arange(6)[:, None] % 3, np.zeros((6, 1, RUNGS))
    values = CentredErrors(np.ones((6, 1)), steps == 2, steps, fixed_length=3).uncentred(nothing, nothing)
    np.testing.assert_allclose(values[:, :3, 0, 1], [[1 + 0.75 + 0.75**2, 1.75, 1], [1.75, 1, 0]])


def test_popart_standardises_the_targets_and_keeps_the_values():
    rng = np.random.default_rng(0)
    features, weights, targets = (
        rng.normal(size=(50, 1, 3)),
        rng.normal(size=(3, RUNGS)),
        rng.normal(9, 4, (50, 1, RUNGS)),
    )
    scales, standard, (new_weights, biases) = popart(targets, weights, np.ones(RUNGS), np.full(RUNGS, 2.0), 0.5)
    np.testing.assert_allclose(scales**2, (4 + targets.var(axis=(0, 1))) / 2)
    np.testing.assert_allclose((features @ new_weights + biases - standard) * scales, features @ weights + 1 - targets)


def next_targets(shares=None, trace_signal=1.0, **constants):
    """In the task's units: how far the head's refit and then the targets move each rung's values."""
    rig = Rig(Walk, rollout=64, constants=constants)
    rig.update()
    state, experience = rig.state.discount, rig.view(rig.collect()).experience(0.0)
    state = state._replace(trace=state.trace._replace(signal=trace_signal, noise=1e-30))
    if shares is not None:
        state = state._replace(horizon=state.horizon._replace(shares=shares))
    later, targets = rig.learner.discount.estimate(state, experience)
    refitted = experience.features @ targets.head[0] + targets.head[1]
    moves = refitted * later.scales - experience.values * state.scales, (targets.values - refitted) * later.scales
    return np.std(moves, axis=(1, 2))


def test_the_refit_is_held_back_by_noise_and_by_a_ridge():
    assert next_targets(refits=0)[0].max() < 1e-4 < next_targets()[0].max()
    assert next_targets()[0].sum() < 0.9 * next_targets(shrink=0)[0].sum()
    assert next_targets(shrink=0)[0][0] < 0.8 * next_targets(shrink=0, ridge=0)[0][0]


def test_a_rung_with_no_share_learns_at_a_tenth_of_the_pace():
    options = {"shares": np.arange(RUNGS) < 1, "enough": 1e9, "usual_horizon": 1, "refits": 0}
    slow, whole = next_targets(**options)[1], next_targets(least_step=1, **options)[1]
    np.testing.assert_allclose(slow[:4] / whole[:4], [1, 0.1, 0.1, 0.1], rtol=1e-3)


def test_the_critics_trace_is_long_only_on_long_rungs_and_longest_while_a_long_trace_is_of_use():
    short, least, long = (
        next_targets(trace_signal=signal, refits=0, least_trace=part)[1] for signal, part in ((0, 0), (0, 0.5), (1, 0))
    )
    np.testing.assert_allclose(short[:3], long[:3], rtol=1e-6)
    assert short[3] < least[3] < long[3]


def test_the_refit_stops_once_rollouts_are_reused():
    rig = Rig(Walk, reuse=2, constants={"shrink": 0})
    rig.update()
    state, rollout = rig.state.discount, rig.collect()

    def is_refitted(history):
        experience = rig.view(rollout, history).experience(0.0)
        later, targets = rig.learner.discount.estimate(state, experience)
        return not np.allclose(targets.head[0] * later.scales, experience.head_weights * state.scales)

    assert is_refitted(()) and not is_refitted(rig.state.history)


def test_the_rollout_follows_the_budget():
    def rollout(steps, **others):
        return Settings.from_mapping({"steps": steps, **others}).run.rollout

    assert [rollout(steps) for steps in (1e7, 400_000, 100_000, 50_000, 100)] == [256, 512, 128, 64, 32]
    assert rollout(100_000, envs=2) == rollout(100_000, learner="classic") == rollout(100, minibatch=4096) == 512
    assert rollout(100_000, rollout=300) == 300


def test_the_step_sizes_follow_the_layer_and_the_run():
    settings = Settings.from_mapping({"learning_rate": 1, "steps": 4096 * 100})
    assert np.array(step_sizes(settings, 144, 0, 1.0)).tolist() == [[1, 0.5, 1], [2, 1, 0]]
    assert np.array(step_sizes(settings, 9, 25, 2.0)).tolist() == [[1.5, 1.5, 0.25], [1.5, 3, 0]]


class Wide(Walk):
    def __init__(self, inputs, actions):
        super().__init__()
        self.observation_space, self.action_space = Box(-1, 1, (inputs,)), Box(-1, 1, (actions,))

    def reset(self, **options):
        return np.zeros(self.observation_space.shape, "f"), {}


@pytest.mark.parametrize(("inputs", "actions", "std"), [(2, 1, 0.607), (30, 6, 0.4), (300, 17, 0.3)])
def test_the_first_networks_suit_any_number_of_inputs_and_actions(inputs, actions, std):
    rig, scores = Rig(lambda: Wide(inputs, actions)), np.random.default_rng(0).normal(size=(500, inputs)).astype("f")
    np.testing.assert_allclose(np.exp(rig.policy.parameters["log_std"]), std, atol=1e-3)
    assert (scores @ rig.policy.parameters["weight0"]).std() == pytest.approx(0.4, abs=0.03)
    near, far = (np.square(rig.state.critic.network.encode(Inputs(size * scores))).mean() for size in (1, 100))
    assert far == pytest.approx(near, rel=0.3) and far < 0.7


def test_a_mean_far_outside_its_bounds_is_drawn_back():
    rig = Rig(Walk)

    def loss(mean):
        actor = rig.state.actor.network
        actor = actor.with_head(actor.head.weight, np.full_like(actor.head.bias, mean))
        samples = Samples(Inputs(np.zeros((1, rig.architecture.numbers), "f")), actor.head.bias[None], np.zeros(1))
        return float(rig.learner.actor_update.loss(actor, (samples, np.zeros(1)))) / rig.architecture.box_size

    assert [loss(1.4), loss(3.5)] == pytest.approx([0, 0.04])


class Draining(gym.Env):
    """The first entry is huge for a while, as a stock is after early mistakes. The second is a clock."""

    observation_space, action_space = Box(-np.inf, np.inf, (2,)), Box(-1, 1, (1,))
    age = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.observe(), {}

    def step(self, action):
        self.t, self.age = self.t + 1, self.age + 1
        return self.observe(), float(action[0]), False, self.t == 128, {}

    def observe(self):
        return np.array([self.np_random.uniform(0, 1000 if self.age < 30 else 1), self.t], "f")


def test_an_entry_whose_spread_has_shrunk_is_scaled_anew_without_changing_the_policy():
    rig, stds, actions = Rig(Draining, steps=1280, learning_rate=0.01, schedule="constant"), [], []
    probe = np.array([[0.1, 5], [0.9, 100]], "f")
    for _ in range(32):
        before, rollout = rig.state, rig.update()
        stds.append(rig.state.observations.std("float32"))
    unscaled = Rig(Draining, steps=1280, learning_rate=0.01, schedule="constant", constants={"stale_ratio": np.inf})
    for learner in (rig.learner, unscaled.learner):
        actions.append(learner.policy(learner.update(before, rollout, 31)[0]).act(probe, np.zeros(2)))
    assert stds[-2][0] > 100 and stds[-1][0] < 1
    assert min(std[1] for std in stds[8:]) > 30
    np.testing.assert_allclose(*actions, atol=1e-4)


def test_extending_a_run_does_not_shorten_its_horizon_again():
    def last_horizon():
        return list(RunFolder("run").metrics.rows())[-1]["horizon"]

    train("CartPole-v1", updates=8, out="run", constants={"enough": 0})
    reached, agent = last_horizon(), taylorpg.resume("run", steps=10**6, callback=lambda progress: False)
    assert last_horizon() == reached > 300 and np.isfinite(parameters(agent)).all()
