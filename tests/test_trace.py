"""lam "auto"."""

import jax
import numpy as np
import oracles
import pytest
from driving import SMALL_FLAGS, Rig, cli, outcome, train
from gymnasium.wrappers import TimeLimit, TransformObservation, TransformReward
from tasks import Constant, Walk

from taylorpg.errors import SettingError
from taylorpg.horizons.gradients import GROUPS, linear_gradients
from taylorpg.horizons.trace import TraceEvidence
from taylorpg.networks.distributions import Categorical, Gaussian
from taylorpg.settings import DiscountSettings
from taylorpg.storage.run import RunFolder
from taylorpg.targets import fixed


def test_advantages_and_targets_mix_the_two_traces(monkeypatch):
    rig, share, seen = Rig(Walk, gamma=0.7, gamma_prime=0.9), 0.3, []
    rig.update()
    experience = rig.view(rig.collect()).experience(0.0)
    monkeypatch.setattr(TraceEvidence, "share", share)
    monkeypatch.setattr(fixed, "linear_gradients", lambda *arguments: seen.append(arguments[2]) or [])
    state, found = rig.learner.discount.estimate(rig.state.discount, experience)
    steps = experience.rewards / state.returns.scale, experience.terminated, experience.truncated
    values, next_values = experience.values, experience.next_values()

    def by_brute_force(lam):
        copies = [[array[:, copy] for array in (*steps, values, next_values)] for copy in range(4)]
        advantages = [oracles.taylor_advantages(0.7, 0.9, lam, *copy) for copy in copies]
        targets = [oracles.head_targets(0.7, lam, *copy[:3], copy[4]) for copy in copies]
        return np.stack(advantages, axis=1), np.stack(targets, axis=1)

    (short, short_targets), (long, long_targets) = by_brute_force(0.8), by_brute_force(0.99)
    mixed = ((1 - share) * short + share * long).ravel()
    np.testing.assert_allclose(found.advantages.ravel(), (mixed - mixed.mean()) / mixed.std(), atol=1e-4)
    targets = (1 - share) * short_targets + share * long_targets
    np.testing.assert_allclose(found.values, targets, atol=1e-4)
    np.testing.assert_allclose(seen[0][..., 0], long - short, atol=1e-4)


@pytest.mark.parametrize(
    ("policy", "outputs", "actions"),
    [
        (lambda out: Gaussian(out, np.zeros(2, "f")), 2, lambda rng: rng.normal(size=(6, GROUPS, 2))),
        (lambda out: Categorical.of(out, (3, 3)), 6, lambda rng: rng.integers(3, size=(6, GROUPS, 2))),
    ],
)
def test_each_group_is_one_copys_gradient_for_a_linear_policy(policy, outputs, actions):
    rng = np.random.default_rng(0)
    features, gains, actions = rng.normal(size=(6, GROUPS, 3)), rng.normal(5, 2, size=(6, GROUPS)), actions(rng)
    weights, standard = rng.normal(size=(4, outputs)), (gains - gains.mean()) / gains.std()

    def by_copy(weights):
        return (policy(features @ weights[:3] + weights[3]).log_prob(actions) * standard).sum(0)

    residuals = policy(features @ weights[:3] + weights[3]).scores(actions)
    expected = jax.jacrev(by_copy)(weights).swapaxes(1, 2).reshape(GROUPS, -1)
    np.testing.assert_allclose(linear_gradients(features, residuals, gains[..., None])[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("bias", [0.0, 0.1, 0.2, 1.0])
def test_the_share_is_the_one_of_least_error_over_four_updates(bias):
    rng, evidence, size = np.random.default_rng(0), TraceEvidence.empty(), 2000
    for _ in range(30):
        evidence = evidence.updated(rng.normal(bias, 1, (GROUPS, 1, size)))
    averaged, shares = rng.normal(bias, 1, (4 * GROUPS, 20 * size)).mean(axis=0), np.linspace(0, 1, 101)
    best = shares[np.argmin([np.square(share * averaged - bias).sum() for share in shares])]
    assert evidence.share == pytest.approx(best, abs=0.06)


class Echo(Walk):
    """Pays for an action `delay` steps later, and shows nothing from which a critic could foresee it."""

    def __init__(self, delay):
        super().__init__()
        self.owed = [0.0] * delay

    def step(self, action):
        self.owed.append(float(action.sum()))
        return np.zeros(2), self.owed.pop(0), False, False, {}


def late_share(factory):
    shares = []
    options = {"gamma": 0.99, "rollout": 1024, "minibatch": 1024, "learning_rate": 1e-9}
    train(factory, updates=20, callback=lambda progress: shares.append(progress.metrics["long_trace_share"]), **options)
    return np.mean(shares[10:])


@pytest.mark.acceptance
def test_the_long_trace_is_taken_only_where_the_short_one_misses_the_reward():
    assert late_share(lambda: Echo(30)) > 0.85
    assert late_share(lambda: Echo(0)) < 0.5


@pytest.mark.acceptance
def test_the_share_does_not_depend_on_units():
    def rescaled():
        return TransformReward(TransformObservation(Walk(), lambda x: 1e6 * x, None), lambda reward: 1e-6 * reward)

    assert late_share(rescaled) == pytest.approx(late_share(Walk), abs=0.01)


@pytest.mark.parametrize(("envs", "rollout"), [(1, 1), (1, 3), (3, 7)])
def test_any_rollout_gives_a_share_even_with_no_reward(envs, rollout):
    train(lambda: TimeLimit(Constant(reward=0.0), 2), envs=envs, rollout=rollout, minibatch=1, gamma=0.99, out="run")
    assert all(0 <= row["long_trace_share"] <= 1 for row in RunFolder("run").metrics.rows())


def test_auto_is_the_default_and_can_be_typed():
    train(out="default", gamma=0.99)
    assert not cli(
        "train", "tasks:Walk-v0", *SMALL_FLAGS, "--steps=256", "--lam=auto", "--gamma=0.99", "--out=typed"
    ).exit_code
    assert outcome("typed") == outcome("default")
    with pytest.raises(SettingError, match='"auto" or a number without quotes'):
        DiscountSettings(lam="0.95")
