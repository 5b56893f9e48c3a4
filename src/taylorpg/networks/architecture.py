"""Everything about an agent except its numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import Array
from taylorpg.envs.interface import Interface
from taylorpg.networks.distributions import Categorical, Gaussian


@dataclass(frozen=True)
class Architecture:
    interface: Interface
    hidden: tuple[int, ...]
    observes_time: bool

    @property
    def inputs(self) -> int:
        return self.interface.observations.size + self.observes_time

    @property
    def outputs(self) -> int:
        """The actor's: a logit for each choice, or a mean for each entry."""
        return sum(self.choices) or self.interface.actions.size

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """Empty for continuous actions."""
        actions = self.interface.actions
        return () if actions.continuous else actions.choices

    def distribution(
        self,
        outputs: Float[Array, "*batch outputs"],
        log_std: Float[Array, " outputs"] | None,
        masks: Bool[Array, "*batch outputs"] | None,
    ) -> Gaussian | Categorical:
        return Categorical.of(outputs, self.choices, masks) if self.choices else Gaussian(outputs, log_std)

    def noise(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "count entries *choices"]:
        """The randomness for `count` actions."""
        if self.choices:
            return rng.gumbel(size=(count, len(self.choices), max(self.choices)))
        return rng.standard_normal((count, self.interface.actions.size), dtype=np.float32)
