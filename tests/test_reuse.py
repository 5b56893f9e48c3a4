"""Learning again from recent rollouts."""

import numpy as np
import pytest
from driving import Rig, outcome, train
from scipy import stats
from tasks import Walk

import taylorpg
from taylorpg import SettingError
from taylorpg.envs.task import Task
from taylorpg.learners.descent import draw_minibatches
from taylorpg.learners.on_policy.ppo import ClippedUpdate
from taylorpg.learners.on_policy.reuse import joined
from taylorpg.learners.on_policy.samples import Samples
from taylorpg.learners.on_policy.sizes import rollouts_used
from taylorpg.learners.on_policy.trpo import TrustRegionUpdate
from taylorpg.settings import Settings
from taylorpg.targets.rule import breaks
from taylorpg.training.setup import architecture_for


def test_weights_turn_an_earlier_policys_mean_into_the_present_ones():
    actions = np.random.default_rng(0).normal(size=200_000)
    then, now = stats.norm(0, 1).logpdf(actions), stats.norm(0.15, 1).logpdf(actions)
    weighted = Samples(None, actions, actions, log_probs=then).reweighted(now, 2).advantages
    assert weighted.mean() == pytest.approx(0.15, abs=0.005)
    assert Samples(None, None, np.ones(1), log_probs=np.array([-500.0])).reweighted(np.zeros(1), 2).advantages == 2


def test_an_update_has_the_last_rollouts_as_they_were_played(monkeypatch):
    rig, played, given = Rig(Walk, reuse=3, learning_rate=0.01), [], []
    improve = ClippedUpdate.update
    monkeypatch.setattr(ClippedUpdate, "update", lambda *arguments: given.append(arguments[2]) or improve(*arguments))
    for _ in range(7):
        before = rig.state
        played.append((rig.update(), rig.learner.policy(before)))
    assert [len(samples.actions) for samples in given] == [64] * 6 + [192]
    view = rig.learner.evaluated(before, played[-1][0], before.history)
    for age, (rollout, policy) in enumerate(played[-3:]):
        part = slice(16 * age, 16 * age + 16)
        expected = before.critic.network(played[-1][1].inputs(rollout.next_observations, rollout.steps[1:]))
        np.testing.assert_allclose(view.experience(0.0).next_values()[part], expected, atol=1e-4)
        for name in ("observations", "steps", "actions", "rewards", "terminated", "truncated"):
            np.testing.assert_array_equal(getattr(view.rollout, name)[part], getattr(rollout, name)[:16])
        mean = policy.act(rollout.observations[:-1].reshape(64, -1), np.zeros(64))
        normal, actions = stats.norm(mean, np.exp(policy.parameters["log_std"])), rollout.actions.reshape(64, -1)
        drawn = np.select([actions < -1, actions > 1], [normal.cdf(-1), normal.sf(1)], normal.pdf(actions))
        np.testing.assert_allclose(np.exp(given[-1].log_probs[64 * age : 64 * age + 64]), drawn.prod(-1), atol=3e-4)
    finals = np.concatenate([rollout.next_observations for rollout, _ in played[-3:]])
    found = joined((*before.history[::-1], view.stored)).finals
    np.testing.assert_array_equal(found, finals[breaks(view.rollout.ended)])
    assert any(rollout.ended.any() for rollout, _ in played[-3:])


def test_an_episode_that_a_restart_lost_is_cut_off_at_its_last_observation():
    before, after = (Rig(Walk, seed=seed, reuse=2) for seed in (0, 1))
    old, new = before.collect(), after.collect()
    whole = joined([before.view(old).stored, after.view(new).stored])
    assert whole.rollout.ended[15].all() and not old.ended[15].all()
    following = np.concatenate([old.next_observations, new.next_observations])
    np.testing.assert_array_equal(whole.finals, following[breaks(whole.rollout.ended)])


def test_a_fixed_discount_counts_a_reused_rollout_once():
    rig = Rig(Walk, reuse=3, gamma=0.9)
    for _ in range(7):
        rig.update()
    counted = rig.state.discount.rewards, rig.state.discount.returns, rig.state.discount.weights, rig.state.observations
    assert [statistics.samples for statistics in counted] == [7 * 64] * 4


def test_reuse_takes_no_more_steps_and_spreads_them_evenly():
    indices = draw_minibatches(np.random.default_rng(0), 64, 32, epochs=10, rollouts=4)
    assert indices.shape == (20, 32)
    assert set(np.bincount(indices.ravel(), minlength=256)) == {2, 3}


@pytest.mark.acceptance
def test_a_run_that_reuses_masked_rollouts_resumes_exactly():
    options = {"env": "Taxi-v4", "reuse": 2, "updates": 6}
    train(out="whole", **options)
    train(out="cut", callback=lambda progress: progress.steps < 4 * 64, **options)
    taylorpg.resume("cut", progress=False)
    assert outcome("cut") == outcome("whole")


def test_the_default_follows_the_size_of_a_rollout():
    def used(**options):
        settings = Settings.from_mapping(options)
        with Task(Walk) as task:
            return rollouts_used(architecture_for(task, settings), settings)

    assert [used(), used(envs=17), used(envs=4096), used(envs=4096, reuse=3)] == [4, 4, 1, 3]
    assert used(learner="classic") == used(recurrent=True) == 1
    with pytest.raises(SettingError, match="Drop reuse"):
        used(recurrent=True, reuse=2)


@pytest.mark.acceptance
def test_trpo_keeps_to_its_region_on_all_that_it_reuses(monkeypatch):
    rig, kls, improve = Rig(Walk, algo="trpo", reuse=2, rollout=256), [], TrustRegionUpdate.update

    def update(trpo, actor, samples, *others):
        result = improve(trpo, actor, samples, *others)
        old, new = (trpo.distribution(own.network, samples) for own in (actor, result[0]))
        kls.append(float(old.kl(new).mean()))
        return result

    monkeypatch.setattr(TrustRegionUpdate, "update", update)
    for _ in range(5):
        rig.update()
    assert 0.003 < min(kls[3:]) <= max(kls[3:]) <= 0.01
