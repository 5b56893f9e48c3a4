"""The actor and the critic as Equinox modules."""

import operator
from collections.abc import Callable, Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from taylorpg.arrays import Array
from taylorpg.compiling import compiled
from taylorpg.networks.inputs import Convolution, Image, Inputs, activate, convolve

_GRU_ARRAYS = ("weight_ih", "weight_hh", "bias", "bias_n")


def _batched(layer: Callable[..., Array], *inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
    rows = jax.vmap(layer)(*(array.reshape(-1, array.shape[-1]) for array in inputs))
    return rows.reshape(*inputs[0].shape[:-1], -1)


class DenseEncoder(eqx.Module):
    layers: tuple[eqx.nn.Linear, ...]
    activation: str = eqx.field(static=True)
    normalises: bool = eqx.field(static=True, default=False)
    """Whether each layer's outputs are divided by their root mean square."""

    def __call__(self, features: Float[Array, "*batch inputs"]) -> Float[Array, "*batch units"]:
        for layer in self.layers:
            features = _batched(layer, features)
            if self.normalises:
                features *= jax.lax.rsqrt(jnp.mean(features**2, axis=-1, keepdims=True) + 1e-5)
            features = activate(self.activation, features)
        return features


class ImageEncoder(eqx.Module):
    layers: tuple[eqx.nn.Linear, ...]
    plan: tuple[Convolution, ...] = eqx.field(static=True)

    def __call__(self, image: Image) -> Float[Array, "*batch features"]:
        return convolve(image, self.plan, [(layer.weight.T, layer.bias) for layer in self.layers])


class Network(eqx.Module):
    """What `Architecture` describes. An actor with continuous actions also has a `log_std`."""

    encoder: DenseEncoder
    head: eqx.nn.Linear
    log_std: Float[Array, " box_size"] | None = None
    images: tuple[ImageEncoder, ...] = ()
    cell: eqx.nn.GRUCell | None = None

    def __call__(self, inputs: Inputs) -> Float[Array, "*batch outputs"]:
        """With a cell, the batch is [sequences, time]."""
        units = self.encode(inputs)
        if self.cell is not None:
            assert inputs.starts is not None
            memories = self.remember(units.swapaxes(0, 1), inputs.starts.T, inputs.memory)
            units = jnp.concatenate([units, memories.swapaxes(0, 1)], axis=-1)
        return _batched(self.head, units)

    def encode(self, inputs: Inputs) -> Float[Array, "*batch units"]:
        seen = [encoder(image) for encoder, image in zip(self.images, inputs.images, strict=True)]
        return self.encoder(jnp.concatenate([inputs.vector, *seen], axis=-1))

    def remember(
        self,
        units: Float[Array, "time batch units"],
        starts: Bool[Array, "time batch"],
        first: Float[Array, "batch memory"],
    ) -> Float[Array, "time batch memory"]:
        """The memory after each step. It is cleared where an episode starts."""
        cell = self.cell
        assert cell is not None

        def step(memory: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
            return (_batched(cell, row[0], jnp.where(row[1][:, None], 0, memory)),) * 2

        return jax.lax.scan(step, first, (units, starts))[1]

    def named_arrays(self) -> dict[str, Array]:
        """Under the names that a `Policy` knows, but with weights as [outputs, inputs]."""
        named = {} if self.log_std is None else {"log_std": self.log_std}
        stacks = {"": (*self.encoder.layers, self.head)} | {
            f"image{i}_": own.layers for i, own in enumerate(self.images)
        }
        for prefix, layers in stacks.items():
            for place, layer in enumerate(layers):
                named |= {f"{prefix}weight{place}": layer.weight, f"{prefix}bias{place}": layer.bias}
        return named | ({} if self.cell is None else {f"gru_{name}": getattr(self.cell, name) for name in _GRU_ARRAYS})

    def for_numpy(self) -> dict[str, np.ndarray]:
        return {name: np.ascontiguousarray(array.T) for name, array in self.named_arrays().items()}

    def with_parameters(self, parameters: Mapping[str, np.ndarray]) -> "Network":
        """The inverse of `for_numpy`."""
        names = {id(array): name for name, array in self.named_arrays().items()}
        return jax.tree.map(lambda array: np.ascontiguousarray(parameters[names[id(array)]].T), self)

    def with_head(
        self, weights: Float[np.ndarray, "units outputs"], biases: Float[np.ndarray, " outputs"]
    ) -> "Network":
        last = len(self.encoder.layers)
        new = {f"weight{last}": weights.astype(np.float32), f"bias{last}": biases.astype(np.float32)}
        return self.with_parameters(self.for_numpy() | new)

    def ignoring(self, inputs: Bool[np.ndarray, " inputs"]) -> "Network":
        """With no weight on these of the first dense layer's inputs, until it learns some."""
        parameters = self.for_numpy()
        parameters["weight0"] = parameters["weight0"].copy()
        parameters["weight0"][: len(inputs)][inputs] = 0
        return self.with_parameters(parameters)


class Reading(NamedTuple):
    """What a network makes of a whole rollout."""

    units: Float[np.ndarray, "time envs units"]
    """What its head reads."""
    outputs: Float[np.ndarray, "time envs outputs"]
    memories: Float[Array, "time+1 envs memory"]
    """Before each step, and after the last."""


@compiled
def read_rollout(network: Network, inputs: Inputs, memory: Float[Array, "envs memory"]) -> Reading:
    # A step at a time, since a rollout's images would not fit in memory as floats.
    units = jax.lax.map(network.encode, inputs) if inputs.images else network.encode(inputs)
    memories = jnp.zeros((len(units), *memory.shape))
    if network.cell is not None:
        memories = network.remember(units, inputs.starts, memory)
        units = jnp.concatenate([units, memories], axis=-1)
    return Reading(units, _batched(network.head, units), jnp.concatenate([memory[None], memories]))


def read_steps(
    network: Network, inputs: Inputs, memories: Float[np.ndarray, "steps memory"], size: int
) -> Float[np.ndarray, "steps units"]:
    """What the head reads at separate steps. However many there are, they go `size` at a time, which compiles once."""
    count, size = len(memories), min(size, inputs.rows_at_once)
    parts = np.resize(np.arange(count), (-(-count // size), size))
    readings = (
        read_rollout(network, jax.tree.map(operator.itemgetter(part[None]), inputs), memories[part]) for part in parts
    )
    return np.concatenate([reading.units[0] for reading in readings])[:count]
