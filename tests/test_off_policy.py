"""The parts of SAC, each against an independent account."""

from pathlib import Path

import numpy as np
import pytest
from driving import Rig
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from tasks import Counter, Walk

from taylorpg import Expansion
from taylorpg.collect.episodes import Ended, Episodes
from taylorpg.collect.pool import Pool
from taylorpg.learners.off_policy.race import Race, discounts_for, lams_for
from taylorpg.learners.off_policy.replay import Sequences, draw_sequences, with_rollout
from taylorpg.learners.off_policy.targets import Scale, q_lambda
from taylorpg.networks.distributions import Squashed
from taylorpg.networks.inputs import Inputs
from taylorpg.seeding import Seating
from taylorpg.settings import SacConstants, Settings
from taylorpg.storage.journal import Journal

SAC = {"algo": "sac", "epochs": 10, "reuse": None, "envs": 3, "hidden": [8], "steps": 2000}


def sequences(**given):
    return Sequences(**dict.fromkeys(Sequences._fields) | given)


@given(st.integers(0, 999), st.floats(0, 1))
def test_targets_are_pengs(seed, lam):
    rng = np.random.default_rng(seed)
    rewards, later = rng.normal(size=(2, 9, 1))
    terminated, cut = rng.random((2, 9, 1)) < 0.2
    wanted, following = [], None
    for t in reversed(range(9)):
        onward = later[t] if cut[t] or t == 8 else later[t] + lam * (following - later[t])
        wanted.insert(0, following := rewards[t] + 0.9 * onward * ~terminated[t])
    drawn = sequences(rewards=rewards, terminated=terminated, is_cut=cut)
    assert q_lambda(Expansion(0.9, 0.9, 0), lam, drawn, later[..., None])[..., 0] == pytest.approx(np.array(wanted))


def test_the_first_level_is_the_value_of_a_constant_reward():
    drawn = sequences(rewards=np.full(4, 100.0), terminated=np.zeros(4, bool))
    assert Scale.first(Expansion(0.99, 0.99, 0), drawn).level == pytest.approx([10_000])


def test_a_new_scale_leaves_the_values_as_they_were():
    rng, rig = np.random.default_rng(0), Rig(Counter, **SAC, gamma=0.9, order=1)
    critic, fitter = rig.state.entrants[0].critics[0], rig.learner.action_values
    network = critic.network.with_head(*(rng.normal(size=x.shape) for x in critic.network.head))
    old, new = Scale(np.array([3.0, 1]), np.array([2.0, 5])), Scale(np.array([-4.0, 7]), np.array([0.5, 9]))
    converted = new.converted(critic._replace(network=network, average=network), old)
    inputs = Inputs(rng.normal(size=(5, fitter.inputs)).astype("f"))

    def values(scale, network):
        outputs = network(inputs).reshape(5, 2, -1)
        return scale.values(outputs[..., 0] + outputs[..., 1:].sum(-1))

    assert values(new, converted.network) == pytest.approx(values(old, network), abs=1e-3)
    assert values(new, converted.average) == pytest.approx(values(old, network), abs=1e-3)


def test_the_squashed_entropy_is_the_integral():
    def surprise(action):
        density = stats.norm(0.7, 0.5).pdf(np.arctanh(action)) / (1 - action**2)
        return -density * np.log(density + 1e-300)

    noise = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    estimate = Squashed(np.array([0.7]), np.log([0.5])).entropy_at(noise).mean()
    assert estimate == pytest.approx(integrate.quad(surprise, -1, 1)[0], abs=2e-3)


def test_a_drawn_sequence_runs_on_only_within_an_episode():
    rig = Rig(lambda: TimeLimit(Walk(), 9), **SAC, replay=150)
    for _ in range(7):
        rollout = rig.update() if not rig.updates else rig.collect()
        rig.state = rig.state._replace(replay=with_rollout(rig.state.replay, rollout, rollout.terminated))
    drawn = draw_sequences(rig.state.replay, rig.policy, np.random.default_rng(0), 3200, 1.0, np.zeros(0))
    follows = (drawn.next_observations[:-1] == drawn.observations[1:]).all(axis=-1)
    assert np.array_equal(follows, ~drawn.is_cut[:-1]) and 0.7 < follows.mean() < 0.9


@given(st.integers(1, 9), st.integers(1, 5), st.lists(st.booleans(), min_size=1, max_size=12))
def test_a_journal_reads_back_its_last_rows(tmp_path_factory, capacity, size, saves):
    folder = Path(tmp_path_factory.mktemp("journal"))
    journal = Journal.like({"x": np.zeros(size, int)}, capacity)
    for is_saved in [*saves, True]:
        before, journal = journal, journal.appended({"x": journal.count + np.arange(size)})
        assert before.take("x", rows := np.arange(before.first, before.count)).tolist() == rows.tolist()
        if is_saved:
            journal.write(folder)
    again = Journal(Journal.like({"x": np.zeros(size, int)}, capacity).columns, capacity, journal.count)
    again.read(folder)
    assert again.take("x", rows := np.arange(again.first, again.count)).tolist() == rows.tolist()


@pytest.mark.parametrize("envs", [1, 3, 4])
def test_each_seat_meets_each_trial_once_and_other_episodes_differ(envs):
    seating, met = Seating(envs, 3, 3), {}
    for number, env in np.ndindex(36 // envs, envs):
        met.setdefault(seating.episode_seed(0, env, number), []).append(seating.seat(env, number))
    assert sorted(map(len, met.values())) == [1] * 24 + [3] * 4
    assert all(sorted(seats) == [0, 1, 2] for seats in met.values() if len(seats) == 3)


def test_equal_policies_play_equal_trials_and_unequal_other_episodes():
    rig = Rig(lambda: TimeLimit(Walk(), 5), **SAC)
    pool = Pool(rig.task, rig.settings.run, seating=rig.learner.seating)
    pool.start(Episodes.first(3, rig.architecture))
    ended = pool.collect(rig.learner.controller(rig.state), 0)[1]
    assert [len({*ended.returns[ended.numbers == number]}) for number in range(3)] == [3, 3, 1]


def test_the_usual_horizon_reaches_the_final_and_recent_trials_decide():
    def after(race, returns, number=2):
        ended = Ended(None, np.array(returns, float), None, None, np.arange(3), np.full(3, number), None)
        return race.after(ended, Seating(3, 3, 3), fading=0.2)[0]

    constants, race = SacConstants(), Race.of(3)
    assert race.cut(0.5, constants).entrants == [0, 1, 2] and race.cut(1, constants).entrants == [0]
    race = after(after(race, [1, 2, 3]), [0, 99, 0], number=1)
    assert race.cut(0.1, constants).entrants == [0, 1, 2] and race.leader == 2
    race = after(race.cut(0.5, constants), [5, 99, 4])
    assert race.entrants == [0, 2] and race.cut(0.8, constants).entrants == [0]


@pytest.mark.parametrize(
    ("limit", "options", "lams"),
    [(1000, {}, [0.3, 0.92, 0.3]), (50, {}, [0.3, 0.9, 0.3]), (50, {"gamma": 0.98}, [0.3]), (50, {"lam": 0}, [0] * 3)],
)
def test_the_races_long_horizon_has_a_long_trace_however_short_the_episodes(limit, options, lams):
    settings = Settings.from_mapping({"algo": "sac"} | options)
    assert lams_for(settings, discounts_for(settings, limit)) == pytest.approx(lams)
