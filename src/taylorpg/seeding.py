"""Every random number of a run, addressed by what it is for.

No generator outlives its use, so there is no random state to store, and nothing depends on which
process draws first.
"""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    NETWORKS = 0
    EPISODE = 1
    ACTIONS = 2
    MINIBATCHES = 3
    EVALUATION = 4
    HORIZON = 5

    def generator(self, seed: int, *address: int) -> np.random.Generator:
        return np.random.default_rng(self._sequence(seed, address))

    def task_seed(self, seed: int, *address: int) -> int:
        """A seed for `reset`, in the 31 bits that every task's generator accepts."""
        return int(self._sequence(seed, address).generate_state(1)[0] >> 1)

    def _sequence(self, seed: int, address: tuple[int, ...]) -> np.random.SeedSequence:
        return np.random.SeedSequence(seed, spawn_key=(int(self), *map(int, address)))
