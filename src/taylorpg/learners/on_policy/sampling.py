"""A rollout as the samples that minibatches are drawn from: single steps, or for a network with memory, sequences."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jaxtyping import Float


@dataclass(frozen=True)
class Sampling:
    time: int
    envs: int
    sequence: int | None
    """The steps that a gradient flows back through; None for a network without memory."""

    def samples(self, tree: Any) -> Any:
        """From arrays [time, envs, ...]."""
        return jax.tree.map(self._samples, tree)

    def first_of_each(self, memories: Float[np.ndarray, "time+1 envs memory"]) -> Float[np.ndarray, "sequences memory"]:
        return memories[: -1 : self.sequence].reshape(-1, memories.shape[-1])

    def count(self, steps: int) -> int:
        """How many samples hold about that many steps."""
        return max(1, steps // (self.sequence or 1))

    def _samples(self, array: np.ndarray) -> np.ndarray:
        rest, count = array.shape[2:], self.count(self.time * self.envs)
        if self.sequence is None:
            return array.reshape(count, *rest)
        pieces = array.reshape(self.time // self.sequence, self.sequence, self.envs, *rest)
        return pieces.swapaxes(1, 2).reshape(count, self.sequence, *rest)
