"""The policy: from flat observations to flat actions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from taylorpg.arrays import Array
from taylorpg.envs.task import Interface
from taylorpg.learn.distributions import Categorical, Gaussian
from taylorpg.learn.moments import Moments
from taylorpg.learn.network import Network


@dataclass(frozen=True)
class Architecture:
    """Everything about an agent except its numbers."""

    interface: Interface
    hidden: tuple[int, ...]
    observes_time: bool

    @property
    def inputs(self) -> int:
        return self.interface.observations.size + self.observes_time

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """Empty for continuous actions."""
        actions = self.interface.actions
        return () if actions.continuous else actions.choices

    @cached_property
    def actor(self) -> Network:
        outputs = sum(self.choices) or self.interface.actions.size
        return Network((self.inputs, *self.hidden, outputs), has_log_std=not self.choices)

    def critic(self, heads: int) -> Network:
        return Network((self.inputs, *self.hidden, heads))

    def distribution(self, named: Mapping[str, Array], features: Array) -> Gaussian | Categorical:
        outputs = self.actor.outputs(named, features)
        return Categorical.of(outputs, self.choices) if self.choices else Gaussian(outputs, named["log_std"])

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """The randomness for `count` actions."""
        if self.choices:
            return rng.gumbel(size=(count, len(self.choices), max(self.choices)))
        return rng.standard_normal((count, self.interface.actions.size), dtype=np.float32)


@dataclass(frozen=True)
class Policy:
    architecture: Architecture
    parameters: np.ndarray
    observations: Moments

    def features(self, observations: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The networks' input for `observations` [..., size], seen at episode `steps` [...]."""
        features = self.observations.standardise(observations)
        if not self.architecture.observes_time:
            return features
        time_left = 1 - 2 * steps / self.architecture.interface.time_limit
        return np.concatenate([features, time_left[..., None]], axis=-1, dtype=np.float32)

    def act(self, observations: np.ndarray, steps: np.ndarray, noise: np.ndarray | None = None) -> np.ndarray:
        """Flat actions [B, size]; without `noise`, the likeliest."""
        # A product per row: in one product for all, a row's last bits depend on the rows beside it.
        rows = self.features(observations, steps)[:, None]
        distribution = self.architecture.distribution(self.named, rows)
        return distribution.sample(np.zeros((), np.float32) if noise is None else noise[:, None])[:, 0]

    @cached_property
    def named(self) -> dict[str, np.ndarray]:
        return self.architecture.actor.unpack(self.parameters)
