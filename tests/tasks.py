"""Small tasks whose right answers are known."""

import os
import signal
import time

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Observes 0, 1, 2, ... and ends after `length` steps of the same reward, whatever the action."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def __init__(self, length=3, reward=1.0, truncate=False):
        self.length, self.reward, self.truncate = length, reward, truncate

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return np.zeros(1), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.t += 1
        end = self.t == self.length
        return np.array([float(self.t)]), self.reward, end and not self.truncate, end and self.truncate, {}


class Constant(Counter):
    """Looks the same at every step, and never ends by itself."""

    def step(self, action):
        return np.zeros(1), self.reward, False, False, {}


class Walk(gym.Env):
    """A noisy point to steer to the origin. Its episodes vary in length and follow their seed."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, seeded=True, pause=0.0, noisy=False):
        self.seeded, self.pause, self.noisy = seeded, pause, noisy

    def process(self):
        return os.getpid()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        self.x = self.np_random.normal(size=2)
        return self.x, {}

    def step(self, action):
        if self.pause:
            time.sleep(self.pause)
        if self.noisy:
            print("stepping")
            os.write(1, b"stepping in compiled code\n")
        # In place, as many tasks do it: whoever keeps an observation must copy it.
        self.x += 0.3 * action + 0.1 * self.np_random.normal(size=2)
        return self.x, -float(self.x @ self.x), bool(self.np_random.random() < 0.04), False, {}


class Faulty(Walk):
    """Goes wrong on step `at` of its life, unless it lives in the process with the id `spare`."""

    def __init__(self, fault, at, spare=None):
        super().__init__()
        self.fault, self.at, self.spare, self.age = fault, at, spare, 0

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.age += 1
        if self.age == self.at and os.getpid() != self.spare:
            if self.fault == "raise":
                raise ZeroDivisionError("the pump is dry")
            if self.fault == "exit":
                raise SystemExit(0)
            if self.fault == "vanish":
                os._exit(0)
            if self.fault == "die":
                os.kill(os.getpid(), signal.SIGKILL)
            observation = {"observation": np.array([0.0, np.inf]), "shape": np.zeros(3)}.get(self.fault, observation)
            reward = np.nan if self.fault == "reward" else reward
        return observation, reward, *rest


class Delayed(gym.Env):
    """At the start, take 1 now (action 0) or `prize` after `delay` more steps (action 1)."""

    action_space = spaces.Discrete(2)

    def __init__(self, delay=10, prize=2.0):
        self.delay, self.prize = delay, prize
        self.observation_space = spaces.Discrete(delay + 1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = 0
        return 0, {}

    def step(self, action):
        if self.state == 0 and action == 0:
            return 0, 1.0, True, False, {}
        if self.state == self.delay:
            return self.state, self.prize, True, False, {}
        self.state += 1
        return self.state, 0.0, False, False, {}


class Match(gym.Env):
    """One step: see one of two observations, and be paid for nearing the action that goes with it."""

    def __init__(self, observation_space, observations, action_space, answers, pay=1.0):
        self.observation_space, self.action_space = observation_space, action_space
        self.observations, self.answers, self.pay = observations, answers, pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        return self.observations[self.cue], {}

    def miss(self, action, cue):
        first, second = np.asarray(self.answers, float)
        return float(np.abs((action - np.asarray(self.answers[cue], float)) / (first - second)).mean())

    def step(self, action):
        assert self.action_space.contains(action), action
        assert action.dtype == self.action_space.dtype
        return self.observations[self.cue], -self.pay * self.miss(action, self.cue), True, False, {}


class Sign(gym.Env):
    """Pays 1 for naming the sign of its first entry, 20 times. `tamper(age, observation, reward)` may change both."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (2,), np.float64), spaces.Discrete(2)

    def __init__(self, tamper=lambda age, observation, reward: (observation, reward)):
        self.tamper, self.age = tamper, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.draw(0.0)[0], {}

    def draw(self, reward):
        self.x = self.np_random.normal()
        return self.tamper(self.age, np.array([self.x, 0.0]), reward)

    def step(self, action):
        self.t, self.age = self.t + 1, self.age + 1
        return *self.draw(float(action == (self.x > 0))), self.t == 20, False, {}


gym.register("Walk-v0", Walk, max_episode_steps=50)
gym.register("Faulty-v0", Faulty, max_episode_steps=50)
gym.register("Delayed-v0", Delayed)


def home(observation):
    """A good rule for `Walk`."""
    return -3 * observation


def rest(observation):
    return [0, 0]
