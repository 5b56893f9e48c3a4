"""What every family of drawn tasks gives."""

import collections
import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import gymnasium as gym
import numpy as np

# Every observation is padded to this size, so that all the draws share compiled code. The last entry is the clock.
OBSERVATION_SIZE = 12

Ending = Literal["limit", "fixed", "failure", "goal"]
Item = TypeVar("Item")


class Outline(NamedTuple):
    """What is drawn before a family draws its own numbers."""

    length: int
    ending: Ending
    time_constant: float


class Returns(NamedTuple):
    """Expected returns of whole episodes."""

    optimum: float
    constant: float
    """Of the best constant action."""
    random: float
    """Of uniformly random actions."""
    best_constant_action: Any


class Dynamics(Protocol):
    """A task's rules, with rewards of about 1 a step. It holds no episode's state, so environments can share it."""

    description: str
    action_space: gym.Space
    is_exact: bool
    """False where the optimum ignores the actions' bounds."""

    def begin(self, rng: np.random.Generator) -> Any:
        """The first state."""

    def chances(self, rng: np.random.Generator, steps: int) -> list[Any]:
        """The random numbers for that many calls of `move`."""

    def move(self, state: Any, action: Any, chance: Any) -> tuple[Any, float, bool]:
        """The next state, the reward, and whether a failure or a goal has ended the episode."""

    def observe(self, state: Any) -> np.ndarray:
        """A new array."""

    def returns(self, length: int) -> Returns: ...


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def last(items: Iterable[Item]) -> Item:
    return collections.deque(items, maxlen=1)[0]
