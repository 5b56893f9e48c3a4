"""The environment of a drawn task: its family's dynamics, with an episode's length and a way of paying."""

import copy
import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from taylorpg.suite.drawn.dynamics import OBSERVATION_SIZE, Dynamics, Outline

BLOCK = 128
"""Steps whose random numbers are drawn together."""


class Payment(NamedTuple):
    """A step earns scale × (the dynamics' reward + offset + noise)."""

    scale: float
    offset: float
    noise: float
    """Its standard deviation."""
    noise_steps: float
    """How long the noise lasts: 1 if it is white."""
    period: int
    """Earnings are saved up and paid once in this many steps, and at the episode's end."""


class DrawnEnv(gym.Env):
    """`info["true_return"]` is what the episode has earned so far, without the reward's noise."""

    def __init__(self, dynamics: Dynamics, outline: Outline, payment: Payment, shows_clock: bool) -> None:
        self.observation_space = Box(-np.inf, np.inf, (OBSERVATION_SIZE,))
        self.action_space = copy.deepcopy(dynamics.action_space)
        # Only its methods, so that its tables are not taken for state that a checkpoint must hold.
        self._begin, self._chances = dynamics.begin, dynamics.chances
        self._move, self._observe = dynamics.move, dynamics.observe
        self._length, self._ends_itself, self._shows_clock = outline.length, outline.ending == "fixed", shows_clock
        self._scale, self._offset, self._noise_size, noise_steps, self._period = payment
        self._memory = 1 - 1 / noise_steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.t, self.state = 0, self._begin(self.np_random)
        self._noise = self._noise_size * self.np_random.normal()
        self._owed = self._true_return = 0.0
        self._block: list[tuple[Any, float]] = []
        return self._observe(self.state), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        chance, shock = (self._block or self._new_block()).pop()
        self.state, earned, has_ended = self._move(self.state, action, chance)
        self.t += 1
        self._noise = self._memory * self._noise + shock
        self._true_return += earned + self._offset
        self._owed += earned + self._offset + self._noise
        is_last, reward = self.t >= self._length, 0.0
        if has_ended or is_last or not self.t % self._period:
            reward, self._owed = self._scale * self._owed, 0.0
        observation = self._observe(self.state)
        if self._shows_clock:
            observation[-1] = self.t / self._length
        terminated = has_ended or (is_last and self._ends_itself)
        return observation, reward, terminated, False, {"true_return": self._scale * self._true_return}

    def _new_block(self) -> list[tuple[Any, float]]:
        steps = min(BLOCK, self._length)
        shocks = self.np_random.normal(0, self._noise_size * math.sqrt(1 - self._memory**2), steps)
        self._block = list(zip(self._chances(self.np_random, steps), shocks.tolist(), strict=True))
        return self._block
