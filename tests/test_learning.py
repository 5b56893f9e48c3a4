"""Probe tasks: whole training runs whose right result is known."""

import numpy as np
import pytest
from driving import Rig, train
from gymnasium import spaces
from gymnasium.wrappers import TimeLimit
from tasks import Constant, Counter, Delayed, Match

PROBE = {"gamma": 0.5, "gamma_prime": 0.9, "order": 2, "epochs": 10, "learning_rate": 3e-3, "steps": 64 * 80}


def learnt_heads(factory, observations, steps, **options):
    rig = Rig(factory, **PROBE | options)
    for _ in range(rig.settings.run.updates):
        rig.update()
    features = rig.policy.inputs(np.array(observations, float)[:, None], np.array(steps))
    return rig.state.critic.network(features) * rig.state.discount.returns.scale


# U_0 = 1 + U_0'/2 and U_k = (U_{k−1}' + U_k')/2, worked back from the end of three steps.
THREE_STEPS = [[1.75, 1.0, 0.25], [1.5, 0.5, 0.0], [1.0, 0.0, 0.0]]


def test_heads_learn_the_values_of_a_short_episode():
    np.testing.assert_allclose(learnt_heads(Counter, [0, 1, 2], [0, 1, 2]), THREE_STEPS, atol=0.03)


def test_heads_see_through_a_time_limit_by_default():
    np.testing.assert_allclose(learnt_heads(lambda: TimeLimit(Constant(), 3), [0], [0]), [[2, 2, 2]], atol=0.03)


def test_heads_count_down_to_a_time_limit_that_they_observe():
    heads = learnt_heads(lambda: TimeLimit(Constant(), 3), [0, 0, 0], [0, 1, 2], time_limit="observe")
    np.testing.assert_allclose(heads, THREE_STEPS, atol=0.03)


@pytest.mark.parametrize(("order", "weighting", "choice"), [(0, "uniform", 0), (4, "uniform", 1), (4, "full", 1)])
def test_a_higher_order_waits_for_a_delayed_reward(order, weighting, choice):
    # Waiting is worth 2·w_K(10): 0.21 at order 0 and 1.93 at order 4, against 1 now.
    options = {"gamma": 0.8, "gamma_prime": 1, "epochs": 10, "rollout": 64, "learning_rate": 1e-3}
    assert train(Delayed, updates=25, order=order, weighting=weighting, **options).predict(0) == choice


def box(low, high, shape=(1,), dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


PLAIN_CUES = box(-1, 1), [np.array([-1], "f"), np.array([1], "f")]
PLAIN_ANSWERS = box(-1, 1), [[-0.5], [0.5]]
CUES = {
    "image": (box(0, 255, (3, 2, 2), np.uint8), [np.full((3, 2, 2), level, np.uint8) for level in (200, 255)]),
    "scalar": (box(0, 1, ()), [np.array(0, "f"), np.array(1, "f")]),
    "tiny": (box(-1, 1), [np.array([0], "f"), np.array([1e-12], "f")]),
    "offset": (box(0, 2e9, dtype=np.float64), [np.array([1e9]), np.array([1e9 + 1e-3])]),
    "discrete": (spaces.Discrete(2, start=-5), [-5, -4]),
    "multi-discrete": (spaces.MultiDiscrete([[2, 3]], start=[[1, 1]]), [np.array([[1, 1]]), np.array([[1, 3]])]),
    "multi-binary": (spaces.MultiBinary(2), [np.array([1, 0], np.int8), np.array([1, 1], np.int8)]),
    "nested": (
        spaces.Dict(a=box(-1, 1), b=spaces.Tuple([spaces.Discrete(2), spaces.MultiBinary(1)])),
        [{"b": (cue, np.ones(1, np.int8)), "a": np.zeros(1, "f")} for cue in (0, 1)],
    ),
}
ANSWERS = {
    "far box": (box(1000, 1000.01, dtype=np.float64), [[1000.002], [1000.008]]),
    "wide box": (box(-1e5, 3e5, (2, 1)), [[[0], [2e5]], [[2e5], [0]]]),
    "half-bounded": (box(500, np.inf), [[500.5], [501.5]]),
    "unbounded": (box(-np.inf, np.inf, ()), [-0.5, 0.5]),
    "integer box": (box(0, 4, dtype=np.int16), [[0], [3]]),
    "discrete": (spaces.Discrete(3, start=-1), [-1, 1]),
    "multi-discrete": (spaces.MultiDiscrete([2, 3], np.int32, start=[5, -2]), [[5, 0], [6, -2]]),
    "multi-binary": (spaces.MultiBinary((1, 2)), [[[0, 1]], [[1, 0]]]),
}
MATCHES = (
    {f"observe {name}": (*cues, *PLAIN_ANSWERS) for name, cues in CUES.items()}
    | {f"act {name}": (*PLAIN_CUES, *answers) for name, answers in ANSWERS.items()}
    | {f"pay {pay:g}": (*PLAIN_CUES, *PLAIN_ANSWERS, pay) for pay in (1e-12, 1e12)}
)


QUICK = ("observe nested", "act integer box", "act multi-discrete", "act half-bounded", "pay 1e-12", "pay 1e+12")


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.acceptance) for name in MATCHES]
)
def test_each_kind_of_space_and_unit_is_learnt(name):
    env = Match(*MATCHES[name])
    agent = train(lambda: Match(*MATCHES[name]), updates=60, rollout=32, epochs=10)
    actions = [agent.predict(observation) for observation in env.observations]
    assert all(env.action_space.contains(action) for action in actions)
    assert max(env.miss(action, cue) for cue, action in enumerate(actions)) < 0.15
    np.testing.assert_array_equal(agent.predict(env.observations), actions)


def test_trpo_learns_discrete_actions():
    agent = train(lambda: Match(*MATCHES["act discrete"]), updates=10, algo="trpo")
    assert agent.predict(PLAIN_CUES[1]).tolist() == [-1, 1]
