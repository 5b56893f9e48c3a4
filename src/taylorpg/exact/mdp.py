"""A finite MDP, checked once so that nothing after it needs to."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from taylorpg.errors import SettingError

MAX_ENTRIES = 2**28
"""Transitions are dense, and this many take 2 GiB."""


class MDP:
    """States 0..S−1 and actions 0..A−1.

    Args:
        transitions: [S, A, S]. What a row lacks of summing to 1 is the chance that the episode ends.
        rewards: [S, A], the mean reward.
        start: The first state or its distribution [S], for gradients, visitations and trajectories.
    """

    def __init__(self, transitions: ArrayLike, rewards: ArrayLike, start: int | ArrayLike = 0) -> None:
        self.transitions, self.termination = _probabilities("transitions", transitions, None)
        self.states, self.actions = self.transitions.shape[:2]
        self.rewards = finite_array("rewards", rewards, (self.states, self.actions))
        if isinstance(start, Integral):
            if not 0 <= int(start) < self.states:
                raise SettingError(f"start must be a state from 0 to {self.states - 1}, not {start}.")
            start = np.arange(self.states) == start
        self.start = distribution("start", start, (self.states,))
        for array in (self.transitions, self.termination, self.rewards, self.start):
            array.flags.writeable = False

    def __repr__(self) -> str:
        return f"MDP(states={self.states}, actions={self.actions})"

    @classmethod
    def from_table(cls, table: Mapping[int, Mapping[int, Sequence[Any]]], start: int | ArrayLike = 0) -> "MDP":
        """From a toy-text task's `env.unwrapped.P`, whose start is `env.unwrapped.initial_state_distrib`."""
        try:
            transitions, rewards = blank(len(table), len(table[0]))
            total = np.zeros(rewards.shape)
            for state, action in np.ndindex(rewards.shape):
                for chance, following, reward, terminated in table[state][action]:
                    if chance < 0 or following < 0:
                        raise ValueError(f"table[{state}][{action}] has a negative entry")
                    total[state, action] += chance
                    rewards[state, action] += chance * reward
                    transitions[state, action, following] += 0 if terminated else chance
        except SettingError:
            raise
        except (TypeError, LookupError, ValueError) as error:
            raise SettingError(
                "table[state][action] must list (probability, next state, reward, terminated), "
                f"as env.unwrapped.P does ({error!r})."
            ) from error
        distribution("table", total[..., None], (*total.shape, 1))
        return cls(transitions, rewards, start)

    def uniform_policy(self) -> Float[np.ndarray, "states actions"]:
        return np.full((self.states, self.actions), 1 / self.actions)


def blank(states: int, actions: int) -> tuple[np.ndarray, np.ndarray]:
    """Zero transitions and rewards to fill in."""
    _check_size(states, actions)
    return np.zeros((states, actions, states)), np.zeros((states, actions))


def finite_array(name: str, values: Any, shape: tuple[int, ...] | None) -> np.ndarray:
    """A float64 copy. A `shape` of None stands for [S, A, S]."""
    try:
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise SettingError(f"{name} must be a rectangular array of numbers: {error}") from error
    if shape is None:
        if array.ndim != 3 or array.shape[0] != array.shape[2]:
            raise SettingError(f"{name} has shape {array.shape}; expected (states, actions, states).")
        _check_size(*array.shape[:2])
    elif array.shape != shape:
        raise SettingError(f"{name} has shape {array.shape}; expected {shape}.")
    _refuse(name, ~np.isfinite(array), array, "is {}; every entry must be finite")
    return array.copy()


def distribution(name: str, values: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Probabilities that sum to 1 over the last axis."""
    array, missing = _probabilities(name, values, shape)
    _refuse(name, missing > 0, 1 - missing, "sums to {}; it must sum to 1")
    return array


def _probabilities(name: str, values: Any, shape: tuple[int, ...] | None) -> tuple[np.ndarray, np.ndarray]:
    """The checked array, and what each row lacks of 1."""
    array = finite_array(name, values, shape)
    _refuse(name, array < 0, array, "is {}; a probability cannot be negative")
    sums = array.sum(axis=-1)
    # Rounding must not pass for a chance of ending, which would make an infinite value look finite.
    rounding = 1e-6 if np.asarray(values).dtype == np.float32 else 1e-12
    _refuse(name, sums > 1 + rounding, sums, "sums to {}, which is more than 1")
    whole = sums >= 1 - rounding
    array /= np.where(whole, sums, 1)[..., None]
    return array, np.where(whole, 0, 1 - sums)


def _refuse(name: str, wrong: np.ndarray, values: np.ndarray, complaint: str) -> None:
    if wrong.any():
        place = np.argwhere(wrong)[0].tolist()
        raise SettingError(f"{name}{place or ''} {complaint.format(values[tuple(place)])}.")


def _check_size(states: int, actions: int) -> None:
    if min(states, actions) < 1 or states * actions * states > MAX_ENTRIES:
        raise SettingError(
            f"An MDP of {states} states and {actions} actions is out of range: "
            f"states × actions × states must be from 1 to {MAX_ENTRIES:,}."
        )
