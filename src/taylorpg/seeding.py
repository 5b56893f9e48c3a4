"""Every random number of a run, addressed by what it is for.

No generator outlives its use, so there is no random state to store, and nothing depends on which
process draws first.
"""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np


class Stream(IntEnum):
    NETWORKS = 0
    EPISODE = 1
    ACTIONS = 2
    MINIBATCHES = 3
    EVALUATION = 4
    HORIZON = 5
    TRIAL = 6
    IMITATION = 7

    def generator(self, seed: int, *address: int) -> np.random.Generator:
        return np.random.default_rng(self._sequence(seed, address))

    def task_seed(self, seed: int, *address: int) -> int:
        """A seed for `reset`, in the 31 bits that every task's generator accepts."""
        return int(self._sequence(seed, address).generate_state(1)[0] >> 1)

    def _sequence(self, seed: int, address: tuple[int, ...]) -> np.random.SeedSequence:
        return np.random.SeedSequence(seed, spawn_key=(int(self), *map(int, address)))


class Seating(NamedTuple):
    """Deals a run's episodes out to several players, a round at a time. In a trial round they all get one seed."""

    envs: int = 1
    seats: int = 1
    trial_every: int = 1

    def seat(self, env: Any, number: Any) -> Any:
        """Of the episode that `env` plays after `number` others."""
        return (number * self.envs + env) % self.seats

    def is_trial(self, env: Any, number: Any) -> Any:
        return (self.seats > 1) & ((self._round(env, number) + 1) % self.trial_every == 0)

    def episode_seed(self, seed: int, env: int, number: int) -> int:
        if self.is_trial(env, number):
            return Stream.TRIAL.task_seed(seed, self._round(env, number))
        return Stream.EPISODE.task_seed(seed, env, number)

    def _round(self, env: Any, number: Any) -> Any:
        return (number * self.envs + env) // self.seats


ONE_PLAYER = Seating()
