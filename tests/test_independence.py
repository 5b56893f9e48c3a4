"""Environments that share a world are refused, and sound ones train as if they had never been tried."""

import functools
import itertools
import os
import random
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pytest
from driving import outcome, train
from tasks import Counter, Sign, Walk

from taylorpg import TaskError
from taylorpg.collect import pool
from taylorpg.collect.independence import _Experiment
from taylorpg.storage.run import RunFolder

WORLD = {}
RNG = None


class Remote(Sign):
    """Sign, with its number and its clock kept by `read` and `write`."""

    def __init__(self, read, write, draw=lambda env: env.np_random.normal()):
        super().__init__()
        self.read, self.write, self.next = read, write, draw

    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        return self.show(0), {}

    def show(self, t):
        self.write(x := self.next(self), t)
        return np.array([x, t])

    def step(self, action):
        x, t = self.read()
        return self.show(t + 1), float(action == (x > 0)), t + 1 >= 20, False, {}


def in_a_module(**options):
    return lambda: Remote(lambda: WORLD["now"], lambda *now: WORLD.update(now=now), **options)


def in_a_data_frame():
    frame = pd.DataFrame({"x": [0.0], "t": [0.0]})
    return lambda: Remote(lambda: frame.loc[0], lambda *now: frame.loc.__setitem__(0, now))


def in_a_file(**options):
    return lambda: Remote(lambda: np.fromfile("rig"), lambda *now: np.array(now).tofile("rig"), **options)


def noise(env):
    return int.from_bytes(os.urandom(4), signed=True) / 2**31


def with_its_own_generator():
    def factory():
        env = in_a_file(draw=lambda env: env.rng.normal())()
        env.rng, env.show = np.random.default_rng(), lambda t: Remote.show(env, 0)
        return env

    return factory


class Windy(Counter):
    """Only its reset writes to the world, and only its last step reads it."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        WORLD["wind"] = self.np_random.integers(2)
        return result

    def step(self, action):
        observation, _, ended, *rest = super().step(action)
        return observation, float(ended and WORLD["wind"]), ended, *rest


ONE_WORLD = {
    "a module": in_a_module,
    "a DataFrame": in_a_data_frame,
    "a file": in_a_file,
    "a module, with np.random": lambda: in_a_module(draw=lambda env: np.random.normal()),
    "a file, with noise": lambda: in_a_file(draw=noise),
    "a file, with no seed or clock": with_its_own_generator,
    "through reset alone": lambda: Windy,
}


@pytest.mark.parametrize(("world", "workers"), [*((name, 1) for name in ONE_WORLD), ("a module", 2)])
def test_environments_that_share_a_world_are_refused(world, workers):
    with pytest.raises(TaskError, match=r"disturb each other.*envs=1"):
        train(ONE_WORLD[world](), workers=workers)


def test_noise_that_looks_like_a_disturbance_for_a_while_does_not_hide_a_real_one(monkeypatch):
    """The first observation is high in company and low alone for seven rounds, as one task in some hundreds has it."""
    rounds = {"_alone": itertools.count(), "_in_company": itertools.count()}

    def with_luck(name, sign, play):
        def trial(*arguments):
            rows = np.array([*play(*arguments)])
            rows[0, 0] = sign * (next(rounds[name]) < 8)
            return rows

        return trial

    for name, sign in zip(rounds, (-1, 1), strict=True):
        monkeypatch.setattr(_Experiment, name, with_luck(name, sign, getattr(_Experiment, name)))
    with pytest.raises(TaskError, match="disturb each other"):
        train(in_a_file(draw=noise))


class Paying(Counter):
    def __init__(self, pay, on_reset=lambda seed: None):
        super().__init__(length=5)
        self.pay, self.on_reset = pay, on_reset

    def reset(self, *, seed=None, options=None):
        self.on_reset(seed)
        return super().reset(seed=seed)

    def step(self, action):
        self.reward = float(self.pay())
        return super().step(action)


def reseed_the_modules_generator(seed):
    global RNG
    RNG = np.random.default_rng(seed)


def takes_turns(levels):
    turns = itertools.cycle(range(levels))

    def factory():
        env = Paying(lambda: env.level, lambda seed: setattr(env, "level", next(turns)))
        return env

    return factory


def against_the_clock():
    env = Paying(lambda: env.began - time.perf_counter(), lambda seed: setattr(env, "began", time.perf_counter()))
    return env


SOUND = {
    "the clock": lambda: against_the_clock,
    "np.random": lambda: lambda: Paying(lambda: np.random.rand()),
    "random, seeded": lambda: lambda: Paying(lambda: random.random(), lambda seed: random.seed(seed)),
    "a module's generator": lambda: lambda: Paying(lambda: RNG.random(), reseed_the_modules_generator),
    "no seed": lambda: lambda: Walk(seeded=False),
    "noise": lambda: lambda: Paying(lambda: noise(None) > 0),
    "a count of steps": lambda: functools.partial(Paying, itertools.count().__next__),
    "two levels in turn": lambda: takes_turns(2),
    "three levels in turn": lambda: takes_turns(3),
}


@pytest.mark.parametrize("kind", SOUND)
def test_a_sound_task_is_not_refused(kind, caplog):
    assert train(SOUND[kind](), updates=1).summary.steps == 64
    assert not caplog.text


def test_the_trials_are_short_and_leave_no_trace(monkeypatch):
    log = []

    def factory():
        env = Paying(lambda: note() or env.age, lambda seed: age(env))
        env.age = 0
        return env

    def note():
        log.append(0)
        # A file is beyond what the trainer can put back.
        with Path("steps").open("a") as file:
            file.write("x")

    def age(env):
        env.age += 1

    train(factory, out="tried")
    assert len(log) == 256 < Path("steps").stat().st_size < 256 + 200
    monkeypatch.setattr(pool, "is_known_to_be_independent", lambda task: True)
    train(factory, out="untried")
    assert outcome("tried") == outcome("untried")


def test_a_factory_with_one_port_for_each_environment_is_not_asked_for_more():
    ports, found = iter(range(4)), []
    train(lambda: Counter(reward=next(ports)), callback=lambda progress: found.append(progress.envs.get_attr("reward")))
    assert found[0] == (0, 1, 2, 3)


@pytest.mark.parametrize("options", [{}, {"draw": noise}], ids=["repeatable", "noisy"])
def test_evaluation_on_the_one_rig_leaves_every_training_episode_whole(options, caplog):
    sizes = {"envs": 1, "rollout": 32, "updates": 6, "eval_episodes": 1}
    train(in_a_file(**options), out="run", eval_every=32, **sizes)
    lengths = [row["length"] for row in RunFolder("run").episodes.rows()]
    assert (set(lengths), len(lengths)) == ({20}, 6 if options else 9)
    assert caplog.text.count("episode under way is dropped") == len(options)
    if not options:
        train(in_a_file(), out="plain", **sizes)
        assert outcome("run")[:2] == outcome("plain")[:2]


def test_evaluation_on_another_task_leaves_a_noisy_rig_alone(caplog):
    sizes = {"envs": 1, "rollout": 32, "updates": 6, "eval_episodes": 1}
    train(in_a_file(draw=noise), out="run", eval_every=32, eval_env=Sign, **sizes)
    assert [row["length"] for row in RunFolder("run").episodes.rows()] == [20] * 9
    assert "dropped" not in caplog.text


@functools.cache
def rows():
    return list(range(50))


class Shuffled(Counter):
    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.np_random.shuffle(rows())
        self.reward = float(rows()[0])
        return result


def test_rows_behind_a_cache_train_the_same_with_any_workers_and_mark_the_process():
    for workers in (1, 2):
        rows.cache_clear()
        assert not train(Shuffled, workers=workers, out=str(workers)).summary.isolated
    assert outcome("1") == outcome("2")
    assert train(Walk).summary.isolated


def test_a_noisy_task_keeps_its_workers(caplog):
    children = []
    train(lambda: Walk(seeded=False), workers=2, callback=lambda _: children.append(len(psutil.Process().children())))
    assert (children, caplog.text) == ([1] * 4, "")


class Fixed(Counter):
    def __init__(self, when):
        super().__init__()
        self.when, self.rng = when, np.random.default_rng(42)

    def reset(self, *, seed=None, options=None):
        if self.when == "each reset":
            self.rng = np.random.default_rng(42)
        if self.when == "np.random":
            np.random.seed(42)
        self.reward = {"np.random": np.random.rand, "never": lambda: 1.0}.get(self.when, self.rng.random)()
        return super().reset(seed=seed)


@pytest.mark.parametrize("when", ["once", "each reset", "np.random", "never"])
def test_the_user_is_told_of_a_seed_that_is_fixed(when, caplog):
    train(lambda: Fixed(when), updates=1)
    assert ("ignores its seed" in caplog.text) == (when != "never")
