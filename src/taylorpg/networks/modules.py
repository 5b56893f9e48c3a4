"""The actor and the critic as JAX trains them, on whole rollouts and sequences."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import Array
from taylorpg.compiling import compiled
from taylorpg.networks.forward import Encoder, Features, Weights
from taylorpg.networks.inputs import Inputs, Layer


def _transposed(tree: Any) -> Any:
    return jax.tree.map(operator.attrgetter("T"), tree)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Network:
    transposed: Weights
    """Each matrix is [outputs, inputs]."""
    encoder: Encoder = field(metadata={"static": True})

    @classmethod
    def of(cls, weights: Weights, encoder: Encoder) -> "Network":
        return cls(jax.tree.map(lambda array: np.ascontiguousarray(array.T, np.float32), weights), encoder)

    @property
    def weights(self) -> Weights:
        return _transposed(self.transposed)

    @property
    def head(self) -> Layer:
        return _transposed(self.transposed.head)

    @property
    def log_std(self) -> Float[Array, " box_size"] | None:
        return self.transposed.log_std

    def __call__(self, inputs: Inputs) -> Float[Array, "*batch outputs"]:
        """With memory, the batch is [sequences, time]."""
        features = self.encode(inputs)
        if self.transposed.gru:
            assert inputs.starts is not None
            memories = self.remember(features.swapaxes(0, 1), inputs.starts.T, inputs.memory)
            features = jnp.concatenate([features, memories.swapaxes(0, 1)], axis=-1)
        return self.head(features)

    def encode(self, inputs: Inputs) -> Features:
        return self.encoder(self.weights, inputs)

    def remember(
        self,
        features: Float[Array, "time batch features"],
        starts: Bool[Array, "time batch"],
        first: Float[Array, "batch memory"],
    ) -> Float[Array, "time batch memory"]:
        """The memory after each step. It is cleared where an episode starts."""

        def step(memory: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            gru = jax.vmap(_transposed(self.transposed.gru).__call__)
            return (gru(row[0], jnp.where(row[1][:, None], 0, memory)),) * 2

        return jax.lax.scan(step, first, (features, starts))[1]

    def for_numpy(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(array) for name, array in self.weights.named().items()}

    def with_parameters(self, parameters: Mapping[str, np.ndarray]) -> "Network":
        """The inverse of `for_numpy`."""
        return self.of(Weights.from_named(parameters), self.encoder)

    def with_head(
        self, weights: Float[np.ndarray, "features outputs"], biases: Float[np.ndarray, " outputs"]
    ) -> "Network":
        head = Layer(np.ascontiguousarray(weights.T, np.float32), biases.astype(np.float32))
        return replace(self, transposed=self.transposed._replace(head=head))

    def reading(self, scale: Float[np.ndarray, " inputs"], shift: Float[np.ndarray, " inputs"]) -> "Network":
        """The network that gives for x what this one gives for scale · x + shift, on the first dense layer's inputs."""
        parameters, first = self.for_numpy(), slice(len(scale))
        weight = parameters["weight0"].copy()
        bias = parameters["bias0"] + shift @ weight[first]
        weight[first] *= scale[:, None]
        return self.with_parameters(parameters | {"weight0": weight, "bias0": bias})


class Reading(NamedTuple):
    """What a network makes of a whole rollout."""

    features: Float[np.ndarray, "time envs features"]
    """What its head reads."""
    outputs: Float[np.ndarray, "time envs outputs"]
    memories: Float[Array, "time+1 envs memory"]
    """Before each step, and after the last."""


@compiled
def read_rollout(network: Network, inputs: Inputs, memory: Float[Array, "envs memory"]) -> Reading:
    # A step at a time, since a rollout's images would not fit in memory as floats.
    features = jax.lax.map(lambda step: network.encode(step), inputs) if inputs.images else network.encode(inputs)
    memories = jnp.zeros((len(features), *memory.shape))
    if network.transposed.gru:
        memories = network.remember(features, inputs.starts, memory)
        features = jnp.concatenate([features, memories], axis=-1)
    return Reading(features, network.head(features), jnp.concatenate([memory[None], memories]))


def read_steps(
    network: Network, inputs: Inputs, memories: Float[np.ndarray, "steps memory"], size: int
) -> Float[np.ndarray, "steps features"]:
    """What the head reads at separate steps. However many there are, they go `size` at a time, which compiles once."""
    count, size = len(memories), min(size, inputs.rows_at_once)
    parts = np.resize(np.arange(count), (-(-count // size), size))
    readings = (
        read_rollout(network, jax.tree.map(operator.itemgetter(part[None]), inputs), memories[part]) for part in parts
    )
    return np.concatenate([reading.features[0] for reading in readings])[:count]
