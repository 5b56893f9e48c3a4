"""Tasks with few enough states for dynamic programming."""

import bisect
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete
from jaxtyping import Float

from taylorpg.suite.drawn.dynamics import OBSERVATION_SIZE, Returns, last

ACTIONS = 4
END = None
"""The next state, where a failure or a goal ends the episode."""

Outcomes = Iterable[tuple[float, Any, float]]
"""Each outcome's probability, next state and reward."""


class Tabular:
    """The tables of a task, over the states that can be reached from `starts`, which are equally likely.

    Args:
        outcomes: Of a state and an action from 0 to 3.
        features: What is seen of a state.
        is_box: Whether the action is a real number, which the task rounds.
    """

    is_exact = True

    def __init__(
        self,
        description: str,
        starts: Sequence[Hashable],
        outcomes: Callable[[Any, int], Outcomes],
        features: Callable[[Any], Sequence[float]],
        is_box: bool = False,
    ) -> None:
        self.description, self.starts, self.is_box = description, len(starts), is_box
        self.action_space: gym.Space = Box(0, ACTIONS - 1, (1,)) if is_box else Discrete(ACTIONS)
        states = list(starts)
        numbers = {END: -1} | {state: number for number, state in enumerate(states)}
        rows = []
        for number, state in enumerate(states):
            for action in range(ACTIONS):
                probabilities, moves = [], []
                for probability, following, reward in outcomes(state, action):
                    if probability > 0:
                        if following not in numbers:
                            numbers[following] = len(states)
                            states.append(following)
                        probabilities.append(probability)
                        moves.append((number if following is END else numbers[following], reward, following is END))
                rows.append(((*itertools.accumulate(probabilities[:-1]), 1.0), tuple(moves)))
        self.rows = tuple(rows)
        """For each state and action: the outcomes' cumulative probabilities, and what `move` returns for each."""
        self.observations = np.zeros((len(states), OBSERVATION_SIZE), np.float32)
        seen = np.array([features(state) for state in states])
        self.observations[:, : seen.shape[1]] = seen

    def begin(self, rng: np.random.Generator) -> int:
        return int(rng.integers(self.starts))

    def chances(self, rng: np.random.Generator, steps: int) -> list[Any]:
        return rng.random(steps).tolist()

    def move(self, state: Any, action: Any, chance: Any) -> tuple[Any, float, bool]:
        choice = min(max(round(float(action[0])), 0), ACTIONS - 1) if self.is_box else int(action)
        cumulative, moves = self.rows[ACTIONS * state + choice]
        return moves[bisect.bisect(cumulative, chance)]

    def observe(self, state: Any) -> np.ndarray:
        return self.observations[state].copy()

    def returns(self, length: int) -> Returns:
        from scipy.sparse import block_diag

        transition, rewards = self._matrices()
        action_values = last(_backups(transition, rewards, length))
        # The four constant actions and the random policy, as one chain with five separate parts.
        count = len(self.observations)
        chains = [transition[action * count : (action + 1) * count] for action in range(ACTIONS)]
        joined = block_diag([*chains, sum(chains) / ACTIONS], "csr")
        paid = np.append(rewards, rewards.mean(axis=0))
        values = np.zeros_like(paid)
        for _ in range(length):
            values = paid + joined @ values
        *constants, random = values.reshape(-1, count)[:, : self.starts].mean(axis=1).tolist()
        best = int(np.argmax(constants))
        optimum = float(action_values.max(axis=0)[: self.starts].mean())
        return Returns(optimum, constants[best], random, np.array([best]) if self.is_box else best)

    def action_values(self, length: int) -> Iterator[Float[np.ndarray, "actions states"]]:
        """The optimal Q, from the last step to the first."""
        return _backups(*self._matrices(), length)

    def _matrices(self) -> tuple[Any, Float[np.ndarray, "actions states"]]:
        """The sparse transition matrix, with all the states of one action together; and the mean rewards."""
        from scipy.sparse import csr_array

        count = len(self.observations)
        state, action = np.divmod(np.arange(len(self.rows)), ACTIONS)
        row = np.repeat(action * count + state, [len(moves) for _, moves in self.rows])
        probability = np.array([b - a for sums, _ in self.rows for a, b in itertools.pairwise([0.0, *sums])])
        following, reward, ends = np.array([move for _, moves in self.rows for move in moves]).T
        transition = csr_array((probability * (1 - ends), (row, following.astype(int))), (len(self.rows), count))
        return transition, np.bincount(row, probability * reward).reshape(ACTIONS, count)


def _backups(transition: Any, rewards: np.ndarray, length: int) -> Iterator[np.ndarray]:
    action_values = np.zeros_like(rewards)
    for _ in range(length):
        action_values = rewards + (transition @ action_values.max(axis=0)).reshape(rewards.shape)
        yield action_values
