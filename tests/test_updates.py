import jax
import jax.numpy as jnp
import numpy as np
import pytest
from driving import Rig, parameters, train
from scipy import special, stats
from tasks import Walk

from taylorpg.learners.descent import StepSize, draw_minibatches
from taylorpg.learners.on_policy.ppo import ClippedUpdate
from taylorpg.learners.on_policy.samples import Samples
from taylorpg.learners.on_policy.step_sizes import kl_adapted_scale
from taylorpg.learners.on_policy.trpo import DAMPING, trust_region_step
from taylorpg.networks.distributions import Categorical, Gaussian
from taylorpg.networks.inputs import Inputs
from taylorpg.settings import LearnerConstants
from taylorpg.storage.run import RunFolder


def test_the_gaussian_agrees_with_scipy():
    first, second = Gaussian(np.array([0.3]), np.array([-0.5])), Gaussian(np.array([-0.2]), np.array([0.1]))
    p, q = stats.norm(0.3, np.exp(-0.5)), stats.norm(-0.2, np.exp(0.1))
    assert first.log_prob(np.array([3.0])) == pytest.approx(p.logpdf(3))
    assert first.entropy() == pytest.approx(p.entropy())
    assert first.kl(second) == pytest.approx(p.expect(lambda x: p.logpdf(x) - q.logpdf(x)))


def test_all_that_lies_beyond_a_bound_is_one_outcome():
    bounds, normal = np.array([[-1.0], [0.5]]), stats.norm(0.2, 0.7)
    found = Gaussian(np.array([0.2]), np.log([0.7])).log_prob(np.array([[-9], [-1.1], [0.1], [0.6], [4]]), bounds)
    expected = [normal.cdf(-1)] * 2 + [normal.pdf(0.1)] + [normal.sf(0.5)] * 2
    np.testing.assert_allclose(np.exp(found), expected, atol=1.5e-4)


def test_clipped_actions_give_the_same_gradient_with_less_noise():
    mean, std, bounds = 0.9, 0.5, np.array([[-1e18], [1]], "f")
    actions = stats.norm(mean, std).ppf(np.linspace(0, 1, 4001)[1:-1, None]).astype("f")
    rewards = np.minimum(actions[:, 0], 1) - np.minimum(actions, 1).mean()

    def gradients(bounds):
        def log_probs(parameters):
            return Gaussian(parameters[:1], parameters[1:]).log_prob(actions, bounds)

        return rewards[:, None] * jax.jit(jax.jacfwd(log_probs))(np.array([mean, np.log(std)], "f"))

    # The derivatives of E min(action, 1), in the mean and in the logarithm of the deviation.
    exact = stats.norm.cdf((1 - mean) / std), -std * stats.norm.pdf((1 - mean) / std)
    np.testing.assert_allclose(gradients(bounds).mean(axis=0), exact, atol=0.01)
    assert (gradients(bounds).var(axis=0) < gradients(None).var(axis=0)).all()


def test_uneven_categoricals_agree_with_scipy():
    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(2, 5))
    first, second = (Categorical.of(row, (2, 3)) for row in outputs)
    p, q = ([special.softmax(row[:2]), special.softmax(row[2:])] for row in outputs)
    assert first.log_prob(np.array([1, 2])) == pytest.approx(np.log(p[0][1] * p[1][2]))
    assert first.entropy() == pytest.approx(sum(map(stats.entropy, p)))
    assert first.kl(second) == pytest.approx(sum(map(stats.entropy, p, q)))
    drawn = first.sample(rng.gumbel(size=(20_000, 6))).astype(int)
    for entry in range(2):
        np.testing.assert_allclose(np.bincount(drawn[:, entry]) / 20_000, p[entry], atol=0.015)


def trained_samples(**options):
    """A rig past its first updates, and its next rollout as the update will see it."""
    rig = Rig(Walk, learning_rate=0.01, log_std=1.0, **options)
    rig.update()
    rig.update()
    rollout = rig.collect()
    inputs = Inputs(rig.view(rollout).inputs.vector.reshape(64, -1))
    advantages = np.random.default_rng(0).normal(size=64).astype("f")
    return rig, rollout, Samples(inputs, rollout.actions.reshape(64, -1), advantages)


def test_the_first_ratio_is_one_for_actions_beyond_the_bounds():
    rig, rollout, samples = trained_samples()
    policy, ppo = rig.policy, rig.learner.actor_update
    mean = policy.act(rollout.observations[:-1].reshape(64, -1), np.zeros(64))
    when_sampled = stats.norm(mean, np.exp(policy.parameters["log_std"])).logpdf(samples.actions).sum(-1)
    assert np.abs(samples.actions).max() > 3
    in_the_update = ppo.distribution(rig.state.actor.network, samples).log_prob(samples.actions)
    np.testing.assert_allclose(in_the_update, when_sampled, atol=1e-4)


def test_the_update_scales_observations_as_the_collecting_policy_did(monkeypatch):
    rig, rollout, samples = trained_samples()
    seen, improve = [], ClippedUpdate.update
    monkeypatch.setattr(ClippedUpdate, "update", lambda *arguments: seen.append(arguments[2]) or improve(*arguments))
    after = rig.learner.update(rig.state, rollout, 2)[0]
    np.testing.assert_array_equal(seen[0].inputs.vector, samples.inputs.vector)
    assert (after.observations.mean != rig.state.observations.mean).all()


def test_a_clipped_or_weightless_sample_gives_no_gradient():
    rig, _, samples = trained_samples(learner="classic")
    ppo, actor = rig.learner.actor_update, rig.state.actor.network
    log_probs = ppo.distribution(actor, samples).log_prob(samples.actions)

    def moves(advantage, ratio):
        rows = samples._replace(advantages=np.full(64, advantage, "f")), log_probs - np.log(ratio)
        return any(leaf.any() for leaf in jax.tree.leaves(jax.jit(jax.grad(ppo.loss))(actor, rows)))

    assert [moves(1, 1.3), moves(-1, 0.7), moves(0, 1)] == [False] * 3
    assert [moves(1, 1.1), moves(1, 0.7), moves(-1, 1.3)] == [True] * 3


@pytest.mark.parametrize("algo", ["ppo", "trpo"])
def test_a_reused_action_far_in_the_tail_is_ignored(algo):
    rig, _, samples = trained_samples(algo=algo, learner="classic")
    algorithm = rig.learner.actor_update
    drawn = np.array(algorithm.distribution(rig.state.actor.network, samples).log_prob(samples.actions))

    def learnt(far_actions, advantage):
        # Paying for noise widens the policy, which makes the tail likelier.
        actions, advantages = samples.actions.copy(), drawn.mean() - drawn
        actions[:2], advantages[:2] = far_actions, advantage
        rows = samples._replace(actions=actions, advantages=advantages, log_probs=drawn)
        minibatches = draw_minibatches(np.random.default_rng(0), 64, 64, epochs=4)
        actor, metrics = algorithm.update(rig.state.actor, rows, minibatches, StepSize(0.01, 0.01, 0.01), 0.0)
        return metrics["policy_loss"], actor.network.head.bias

    loss, bias = learnt([[1e4], [-1e4]], -1)
    assert loss < 0
    np.testing.assert_allclose(bias, learnt(0, 0)[1], atol=1e-6)


def test_65_samples_with_minibatch_64():
    indices = draw_minibatches(np.random.default_rng(0), 65, 64, epochs=1)
    assert set(indices.ravel()) == set(range(65))
    assert np.isfinite(parameters(train(envs=5, rollout=13, minibatch=64))).all()


def test_trpo_takes_the_natural_gradient_to_the_edge_of_its_region():
    curvature, gradient = np.array([[2.0, 0.5], [0.5, 1.0]]), np.array([1.0, -2.0])
    step, accepted = trust_region_step(lambda x: x @ gradient, lambda x: x @ curvature @ x / 2, jnp.zeros(2), 0.01)
    damped = curvature + DAMPING * np.eye(2)
    direction = np.linalg.solve(damped, gradient)
    assert accepted
    np.testing.assert_allclose(step, direction * np.sqrt(0.02 / (direction @ damped @ direction)), rtol=1e-4)


def test_trpo_backtracks_when_the_quadratic_model_is_too_bold():
    def kl(x):
        return x @ x / 2 + 100 * (x @ x) ** 2

    step, accepted = trust_region_step(jnp.sum, kl, jnp.zeros(2), 0.01)
    assert accepted
    assert 0.003 < kl(step) <= 0.01


def test_trpo_rejects_curvature_that_is_not_positive():
    step, accepted = trust_region_step(jnp.sum, lambda x: -x @ x, jnp.zeros(2), 0.01)
    assert not accepted
    assert step.tolist() == [0, 0]


def test_trpo_stands_still_on_zero_advantages_and_logs_it():
    rig, _, samples = trained_samples(algo="trpo")
    actor, metrics = rig.learner.actor_update.update(
        rig.state.actor, samples._replace(advantages=np.zeros(64, "f")), None, None, None
    )
    jax.tree.map(np.testing.assert_array_equal, actor.network, rig.state.actor.network)
    assert metrics["step_rejected"]


def test_trpo_keeps_every_step_in_its_region():
    train(algo="trpo", weighting="full", out="run")
    rows = list(RunFolder("run").metrics.rows())
    assert all(0 < row["kl"] <= 0.01 and not row["step_rejected"] for row in rows)
    assert len(rows) == 4


@pytest.mark.parametrize("options", [{}, {"advantage": "window"}, {"weighting": "full"}], ids=str)
def test_another_discount_compiles_nothing(options, caplog):
    train(gamma=0.9, gamma_prime=0.95, lam=0.7, **options)
    with jax.log_compiles():
        train(gamma=0.5, gamma_prime=0.99, lam=0.9, **options)
        assert "Compiling" not in caplog.text
        train(gamma=0.5, order=0, hidden=[3, len(str(options))])
        assert "Compiling" in caplog.text


def test_the_actors_step_follows_the_kl():
    def rows(**options):
        seen = []
        train(updates=30, epochs=10, learning_rate=0.1, schedule="constant", callback=seen.append, **options)
        return np.array([[progress.metrics[name] for name in ("kl", "learning_rate")] for progress in seen])

    adaptive, classic = rows(), rows(learner="classic")
    assert classic[:, 1] == pytest.approx(0.1)
    kl, rate = np.median(adaptive[15:], axis=0)
    assert 0.015 < kl < 0.1 and rate < 0.05


@pytest.mark.parametrize(
    ("actions", "scale", "kl", "expected"),
    [(1, 0.25, 0, 0.5), (1, 1.5, 0, 2), (1, 2, 0.08, 1.414), (1, 1, 0.16, 0.5), (17, 1, 0.1, 1), (17, 0.8, 0.05, 1)],
)
def test_the_rate_leaves_the_schedule_only_for_a_low_or_high_kl(actions, scale, kl, expected):
    assert kl_adapted_scale(LearnerConstants(), actions, scale, kl) == pytest.approx(expected, abs=0.005)


def test_the_cosine_schedule():
    rates = []
    train(
        schedule="cosine",
        learner="classic",
        learning_rate=1e-3,
        callback=lambda p: rates.append(p.metrics["learning_rate"]),
    )
    assert rates == pytest.approx([1e-3, 8.53553e-4, 5e-4, 1.46447e-4])


def test_only_what_lies_beyond_the_bounds_counts_as_saturated():
    bounds = np.array([[-1.5, -1e18], [1.5, 1e18]])
    assert Gaussian(np.array([-2.5, 40.0]), np.zeros(2)).saturation(bounds, 0) == 1
    masked = Categorical.of(np.array([3.5, -1, 9, 0, -2.5]), (2, 3), np.array([1, 1, 0, 1, 1], bool))
    assert masked.saturation(None, 1.5) == 4 + 1
