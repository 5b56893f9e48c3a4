"""The actor in NumPy, so that workers and saved agents need no JAX."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.arrays import Array, library_of
from taylorpg.envs.observations import Rows
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.distributions import Distribution
from taylorpg.networks.forward import Weights
from taylorpg.networks.inputs import Image, Inputs
from taylorpg.networks.statistics import Normaliser, RunningStatistics


@dataclass(frozen=True)
class Policy:
    architecture: Architecture
    parameters: Mapping[str, np.ndarray]
    """As docs/runs.md names them."""
    statistics: RunningStatistics
    """Of the observations."""
    masked: bool = False
    """Whether it learnt under action masks, and so knows nothing of which actions are allowed."""

    def inputs(self, observations: Rows, steps: Int[np.ndarray, "*batch"]) -> Inputs:
        """For observations that are seen at these steps of their episodes."""
        architecture = self.architecture
        vector, images = architecture.interface.observations.split(observations)
        vector = self.normalisers[0](vector)
        if architecture.observes_time:
            time_left = 1 - 2 * steps / architecture.interface.time_limit
            vector = library_of(vector).xp.concatenate([vector, time_left[..., None]], axis=-1, dtype=np.float32)
        if not (images or architecture.recurrent):
            return Inputs(vector)
        scaled = [
            Image(
                pixels,
                *(np.broadcast_to(x.astype("f"), (*steps.shape, 1, 1, x.size)) for x in (own.mean, own.inverse_std)),
            )
            for pixels, own in zip(images, self.normalisers[1:], strict=True)
        ]
        return Inputs(vector, tuple(scaled), steps == 0 if architecture.recurrent else None)

    def encode(self, inputs: Inputs) -> Float[np.ndarray, "*batch features"]:
        """The last dense layer."""
        return self.architecture.encoder(self.weights, inputs)

    def distribution(
        self, features: Float[np.ndarray, "*batch features"], masks: Bool[np.ndarray, "*batch choices"] | None = None
    ) -> Distribution:
        """From what the head reads."""
        return self.architecture.distribution(self.weights.head(features), self.weights.log_std, masks)

    def act(
        self,
        observations: Rows,
        steps: Int[np.ndarray, " batch"],
        noise: Float[np.ndarray, "batch draws"] | None = None,
        masks: Bool[np.ndarray, "batch choices"] | None = None,
        memory: Float[np.ndarray, "batch memory"] | None = None,
    ) -> Float[np.ndarray, "batch entries"]:
        """Flat actions; without `noise`, the likeliest. A recurrent policy updates `memory` in place."""
        # A product per row: in one product for all, a row's last bits depend on the rows beside it.
        masks = None if masks is None else masks[:, None]
        if self._is_plain:
            features = self.architecture.encoder.dense(self.weights.dense, self.normalisers[0](observations[:, None]))
            distribution = self.distribution(features, masks)
        else:
            rows = None if memory is None else memory[:, None]
            distribution, remembered = self.decide(observations[:, None], steps[:, None], masks, rows)
            if self.architecture.recurrent and rows is not None:
                rows[:] = remembered
        return distribution.sample(None if noise is None else noise[:, None])[:, 0]

    def for_envs(self, envs: Int[np.ndarray, " batch"], episodes: Int[np.ndarray, " batch"]) -> "Policy":
        """The same, to `act` on batches of just that size. On small arrays, broadcasting takes most of NumPy's time."""

        def tiled(array: np.ndarray) -> np.ndarray:
            return np.tile(array, (len(envs), 1, 1))

        first, *others = self.normalisers
        *dense, head = (layer._replace(bias=tiled(layer.bias)) for layer in (*self.weights.dense, self.weights.head))
        faster = replace(self)
        vars(faster).update(
            normalisers=[first._replace(mean=tiled(first.mean), inverse_std=tiled(first.inverse_std)), *others],
            weights=self.weights._replace(dense=tuple(dense), head=head),
        )
        return faster

    def decide(
        self,
        observations: Rows,
        steps: Int[Array, "*batch"],
        masks: Bool[Array, "*batch choices"] | None,
        memory: Float[Array, "*batch memory"],
    ) -> tuple[Distribution, Float[Array, "*batch memory"]]:
        """The distribution of the action, and the memory after it. Without images, this can be traced by JAX."""
        features = self.encode(self.inputs(observations, steps))
        if self.weights.gru:
            memory = self.weights.gru(features, memory).astype(np.float32)
            features = library_of(features).xp.concatenate([features, memory], axis=-1)
        return self.distribution(features, masks), memory

    @cached_property
    def normalisers(self) -> list[Normaliser]:
        """For the numbers, and then for the channels of each image."""
        codec = self.architecture.interface.observations
        edges = np.cumsum([codec.vector_size, *(part.image_shape[2] for part in codec.images)])[:-1]
        parts = zip(*(np.split(array, edges) for array in self.statistics[1:]), strict=True)
        return [Normaliser.of(RunningStatistics(self.statistics.samples, *part), codec.dtype) for part in parts]

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the observation goes straight to the dense layers, and those to the head."""
        return not (self.architecture.convolutions or self.architecture.observes_time or self.architecture.recurrent)

    @cached_property
    def weights(self) -> Weights:
        return Weights.from_named(self.parameters)
