"""The actor and the critic as Equinox modules."""

import functools
import itertools
import math

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from taylorpg.networks.architecture import Architecture


class DenseEncoder(eqx.Module):
    layers: tuple[eqx.nn.Linear, ...]

    def __call__(self, features: Float[Array, " inputs"]) -> Float[Array, " units"]:
        for layer in self.layers:
            features = jnp.tanh(layer(features))
        return features


class Network(eqx.Module):
    """An encoder and a linear head. A Gaussian actor also has a `log_std`."""

    encoder: DenseEncoder
    head: eqx.nn.Linear
    log_std: Float[Array, " outputs"] | None = None

    def __call__(self, features: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        rows = jax.vmap(lambda row: self.head(self.encoder(row)))(features.reshape(-1, features.shape[-1]))
        return rows.reshape(*features.shape[:-1], -1)

    def encode(self, features: Float[Array, "batch inputs"]) -> Float[Array, "batch units"]:
        return jax.vmap(self.encoder)(features)

    def for_numpy(self) -> dict[str, np.ndarray]:
        """The parameters as a `Policy` takes them."""
        named = {} if self.log_std is None else {"log_std": np.asarray(self.log_std)}
        for place, layer in enumerate((*self.encoder.layers, self.head)):
            named |= {f"weight{place}": np.ascontiguousarray(layer.weight.T), f"bias{place}": np.asarray(layer.bias)}
        return named

    def ignoring(self, inputs: Bool[np.ndarray, " inputs"]) -> "Network":
        """With no weight on these inputs, until it learns some."""

        def first_weight(network: Network) -> Array:
            return (*network.encoder.layers, network.head)[0].weight

        return eqx.tree_at(first_weight, self, replace_fn=lambda weight: np.where(inputs, np.float32(0), weight))


def initial_actor(architecture: Architecture, log_std: float, rng: np.random.Generator) -> Network:
    # With a zero head the first policy ignores its input, so the first rollout needs no statistics.
    spread = None if architecture.choices else np.full(architecture.outputs, log_std, np.float32)
    return _initial(architecture, architecture.outputs, 0.0, rng, spread)


def initial_critic(architecture: Architecture, heads: int, rng: np.random.Generator) -> Network:
    return _initial(architecture, heads, 1.0, rng)


def _initial(
    architecture: Architecture,
    outputs: int,
    head_gain: float,
    rng: np.random.Generator,
    log_std: np.ndarray | None = None,
) -> Network:
    shapes = list(itertools.pairwise((architecture.inputs, *architecture.hidden, outputs)))
    encoder = DenseEncoder(tuple(_orthogonal(*shape, math.sqrt(2), rng) for shape in shapes[:-1]))
    return Network(encoder, _orthogonal(*shapes[-1], head_gain, rng), log_std)  # type: ignore[arg-type]


def _orthogonal(inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> eqx.nn.Linear:
    """Drawn by NumPy, since JAX would spend longer compiling its initialisers than a short run takes."""
    left, _, right = np.linalg.svd(rng.normal(size=(inputs, outputs)), full_matrices=False)
    arrays = np.ascontiguousarray((gain * left @ right).T, np.float32), np.zeros(outputs, np.float32)
    return eqx.tree_at(lambda layer: (layer.weight, layer.bias), _blank_layer(inputs, outputs), arrays)


@functools.cache
def _blank_layer(inputs: int, outputs: int) -> eqx.nn.Linear:
    return jax.eval_shape(lambda: eqx.nn.Linear(inputs, outputs, key=jax.random.key(0)))
