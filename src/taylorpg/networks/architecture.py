"""Everything about an agent except its numbers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import Array
from taylorpg.envs.interface import Interface
from taylorpg.networks.distributions import Categorical, Distribution, Gaussian, Mixed, Squashed
from taylorpg.networks.forward import Encoder
from taylorpg.networks.inputs import Convolution, convolutions_for

MEMORY_UNITS = 64
GAUSSIAN, SQUASHED = "gaussian", "squashed"


@dataclass(frozen=True)
class Architecture:
    """Convolutions for each image; dense layers on those and the other inputs; perhaps a GRU; and a linear head."""

    interface: Interface
    hidden: tuple[int, ...]
    observes_time: bool
    activation: str = "tanh"
    recurrent: bool = False
    head: str = GAUSSIAN
    """How continuous entries are drawn. A squashed head, which is SAC's, also reads normalised layers."""

    @property
    def numbers(self) -> int:
        """The inputs that are no image."""
        return self.interface.observations.vector_size + self.observes_time

    @cached_property
    def convolutions(self) -> tuple[tuple[Convolution, ...], ...]:
        return tuple(tuple(convolutions_for(*part.image_shape[:2])) for part in self.interface.observations.images)

    @cached_property
    def encoder(self) -> Encoder:
        return Encoder(self.convolutions, self.activation, normalises=self.head == SQUASHED)

    @cached_property
    def grids(self) -> list[list[tuple[int, int, int]]]:
        """For each image, its shape before the first convolution and after each."""
        grids = [[part.image_shape] for part in self.interface.observations.images]
        for shapes, plan in zip(grids, self.convolutions, strict=True):
            for layer in plan:
                shapes.append((layer.side_after(shapes[-1][0]), layer.side_after(shapes[-1][1]), layer.filters))
        return grids

    @property
    def widths(self) -> tuple[int, ...]:
        """Of the dense layers' input, and then of each."""
        return self.numbers + sum(int(np.prod(shapes[-1])) for shapes in self.grids), *self.hidden

    @property
    def memory_units(self) -> int:
        return MEMORY_UNITS * self.recurrent

    @cached_property
    def choices(self) -> tuple[int, ...]:
        """How many values each discrete entry of an action has."""
        return self.interface.actions.choices

    @cached_property
    def box_size(self) -> int:
        return self.interface.actions.box_size

    @property
    def outputs(self) -> int:
        """The actor's: a mean for each continuous entry, and then a logit for each choice.

        A squashed head has more after those: one for each continuous entry's standard deviation.
        """
        return self.box_size + sum(self.choices)

    def distribution(
        self,
        outputs: Float[Array, "*batch outputs"],
        log_std: Float[Array, " box_size"] | None,
        masks: Bool[Array, "*batch choices"] | None,
    ) -> Distribution:
        if not self.box_size:
            return Categorical.of(outputs, self.choices, masks)
        if self.head == SQUASHED:
            box: Any = Squashed.of(outputs[..., : self.box_size], outputs[..., self.outputs :])
        else:
            box = Gaussian(outputs[..., : self.box_size] if self.choices else outputs, log_std)
        if not self.choices:
            return box
        return Mixed(box, Categorical.of(outputs[..., self.box_size : self.outputs], self.choices, masks))

    def noise(self, rng: np.random.Generator, count: int) -> Float[np.ndarray, "count draws"]:
        """The randomness for `count` actions: normal for the continuous entries, and Gumbel for the choices."""
        normal = rng.standard_normal((count, self.box_size), dtype=np.float32)
        if not self.choices:
            return normal
        return np.hstack([normal, rng.gumbel(size=(count, len(self.choices) * max(self.choices)))])
