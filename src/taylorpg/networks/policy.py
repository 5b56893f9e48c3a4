"""The actor in NumPy, so that workers and saved agents need no JAX."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.networks.architecture import Architecture
from taylorpg.networks.distributions import Categorical, Gaussian
from taylorpg.networks.statistics import Normaliser, RunningStatistics


@dataclass(frozen=True)
class Policy:
    architecture: Architecture
    parameters: Mapping[str, np.ndarray]
    """`weight0` [inputs, outputs], `bias0`, and so on for each layer; and for a Box, `log_std`."""
    statistics: RunningStatistics
    """Of the observations."""
    masked: bool = False
    """Whether it learnt under action masks, and so knows nothing of which actions are allowed."""

    def features(
        self, observations: Float[np.ndarray, "*batch size"], steps: Int[np.ndarray, "*batch"]
    ) -> Float[np.ndarray, "*batch inputs"]:
        """The networks' input, for observations seen at these steps of their episodes."""
        features = self._normaliser(observations)
        if not self.architecture.observes_time:
            return features
        time_left = 1 - 2 * steps / self.architecture.interface.time_limit
        return np.concatenate([features, time_left[..., None]], axis=-1, dtype=np.float32)

    def encode(self, features: Float[np.ndarray, "*batch inputs"]) -> Float[np.ndarray, "*batch units"]:
        """The last hidden layer."""
        for weight, bias in self._layers[:-1]:
            features = np.tanh(features @ weight + bias)
        return features

    def distribution(
        self, features: Float[np.ndarray, "*batch inputs"], masks: Bool[np.ndarray, "*batch outputs"] | None = None
    ) -> Gaussian | Categorical:
        weight, bias = self._layers[-1]
        return self.architecture.distribution(
            self.encode(features) @ weight + bias, self.parameters.get("log_std"), masks
        )

    def act(
        self,
        observations: Float[np.ndarray, "batch size"],
        steps: Int[np.ndarray, " batch"],
        noise: Float[np.ndarray, "batch entries *choices"] | None = None,
        masks: Bool[np.ndarray, "batch outputs"] | None = None,
    ) -> Float[np.ndarray, "batch entries"]:
        """Flat actions; without `noise`, the likeliest."""
        # A product per row: in one product for all, a row's last bits depend on the rows beside it.
        rows = self.features(observations, steps)[:, None]
        distribution = self.distribution(rows, None if masks is None else masks[:, None])
        return distribution.sample(np.zeros((), np.float32) if noise is None else noise[:, None])[:, 0]

    @cached_property
    def _normaliser(self) -> Normaliser:
        return Normaliser(self.statistics, self.architecture.interface.observations.dtype)

    @cached_property
    def _layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        count = len(self.architecture.hidden) + 1
        return [(self.parameters[f"weight{layer}"], self.parameters[f"bias{layer}"]) for layer in range(count)]
