"""What is trained must not depend on `workers`, whatever the task shares with the script."""

import itertools
import os
import random
import types

import gymnasium as gym
import numpy as np
import psutil
import pytest
from driving import outcome, train
from gymnasium.envs.box2d import lunar_lander
from tasks import Counter

BONUS = 0.0
CONFIG = types.SimpleNamespace(table=np.zeros(3))


def bonus():
    return 0.0


class Late(Counter):
    """Ten steps. Only the last, and only after `after` of its life, pays what `pay` gives."""

    level = 0.0

    def __init__(self, pay=lambda: 0.0, on_reset=lambda seed: None, after=0):
        super().__init__(length=10, reward=0.0)
        self.pay, self.on_reset, self.after, self.age = pay, on_reset, after, 0

    def reset(self, *, seed=None, options=None):
        self.on_reset(seed)
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, ended, *rest = super().step(action)
        self.age += 1
        pays = ended and self.age > self.after
        return observation, BONUS + self.level + bonus() + CONFIG.table[1] + self.pay() if pays else 0.0, ended, *rest


CHANGES = {
    "a module's variable": lambda patch: patch.setitem(globals(), "BONUS", 100.0),
    "a class attribute": lambda patch: patch.setattr(Late, "level", 100.0),
    "a function": lambda patch: patch.setitem(globals(), "bonus", lambda: 100.0),
    "an object's array": lambda patch: patch.setattr(CONFIG, "table", np.full(3, 100.0)),
}


@pytest.mark.parametrize("name", CHANGES)
def test_what_the_script_changed_reaches_every_environment(name, monkeypatch):
    CHANGES[name](monkeypatch)
    assert train(Late, workers=2).summary.final_return == 100


def test_a_change_to_an_installed_tasks_constant_reaches_every_environment(monkeypatch):
    monkeypatch.setattr(lunar_lander, "SIDE_ENGINE_POWER", 3.0)
    for workers in (1, 2):
        train("LunarLander-v3", workers=workers, out=str(workers))
    assert outcome("1") == outcome("2")


@pytest.mark.parametrize("place", ["closure", "array", "environment", "module"])
def test_what_a_callback_changes_reaches_every_environment(place, monkeypatch, caplog):
    config, array = {"level": 0}, np.zeros(1)
    monkeypatch.setenv("LEVEL", "0")
    pay, change = {
        "closure": (lambda: config["level"], lambda: config.update(level=100)),
        "array": (lambda: array[0], lambda: array.fill(100)),
        "environment": (lambda: float(os.environ["LEVEL"]), lambda: monkeypatch.setenv("LEVEL", "100")),
        "module": (lambda: 0, lambda: CHANGES["a module's variable"](monkeypatch)),
    }[place]
    returns, workers = [], []

    def callback(progress):
        returns.append(progress.metrics["mean_return"])
        workers.append(len(psutil.Process().children()))
        change()

    agent = train(lambda: Late(pay), workers=2, callback=callback)
    assert (returns, agent.summary.restarted_episodes) == ([0, 100, 100, 100], 0)
    assert workers[0] == workers[1] + 1
    assert "one process" in caplog.text


def seeds_numpy():
    return lambda: Late(lambda: np.random.rand(), lambda seed: np.random.seed(seed))


def draws_from_python_late():
    random.seed(0)
    return lambda: Late(lambda: random.random(), after=25)


def shares_a_generator_late():
    rng = np.random.default_rng(0)
    return lambda: Late(lambda: rng.random(), after=25)


def shares_a_log_late():
    log = []
    return lambda: Late(lambda: log.append(0) or len(log), after=25)


def numbers_its_environments():
    numbers = itertools.count()
    return lambda: Counter(reward=float(next(numbers)))


@pytest.mark.parametrize(
    "case", [seeds_numpy, draws_from_python_late, shares_a_generator_late, shares_a_log_late, numbers_its_environments]
)
def test_environments_that_share_something_train_the_same_with_any_workers(case):
    for workers in (1, 2):
        train(case(), workers=workers, out=str(workers))
    assert outcome("1") == outcome("2")


@pytest.mark.parametrize(
    "env", ["BipedalWalker-v3", "Reacher-v5", lambda: gym.wrappers.RecordEpisodeStatistics(Late())]
)
def test_a_task_that_shares_nothing_keeps_its_workers(env, caplog):
    log = []
    train(env, workers=2, callback=lambda progress: log.append(np.random.rand()))
    assert not caplog.text
