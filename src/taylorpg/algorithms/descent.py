"""Minibatch gradient descent as one compiled loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from taylorpg.networks.modules import Network

Minibatches = Int[Array, "steps minibatch"]


class Trainable(NamedTuple):
    network: Network
    adam: optax.ScaleByAdamState

    @classmethod
    def of(cls, network: Network) -> "Trainable":
        zeros = jax.tree.map(np.zeros_like, network)
        return cls(network, optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros))


def draw_minibatches(rng: np.random.Generator, samples: int, size: int, epochs: int) -> Minibatches:
    """Each epoch's last minibatch is filled up from its first."""
    per_epoch = -(-samples // size) * size
    indices: Any = np.array([np.resize(rng.permutation(samples), per_epoch) for _ in range(epochs)], np.int32)
    return indices.reshape(-1, size)


class StepSize(NamedTuple):
    rate: Float[Array, ""]
    first_layer: Float[Array, ""]
    """The weights of the first dense layer move at this many times the rate."""

    def by_parameter(self, network: Network) -> Float[Array, " parameters"]:
        first = network.named_arrays()["weight0"]
        paces = jax.tree.map(lambda array: jnp.full_like(array, self.first_layer if array is first else 1), network)
        return self.rate * ravel_pytree(paces)[0]


def descend(
    loss: Callable[[Network, Any], Float[Array, ""]],
    start: Trainable,
    data: Any,
    minibatches: Minibatches,
    step_size: StepSize,
    max_grad_norm: float,
) -> Trainable:
    """One Adam step on `loss(network, rows of data)` for each row of `minibatches`."""
    clip, adam = optax.clip_by_global_norm(max_grad_norm), optax.scale_by_adam(eps=1e-5)
    # On one vector, clipping and Adam are a few large operations where a tree makes dozens of small ones.
    (parameters, unravel), (mu, _), (nu, _) = map(ravel_pytree, (start.network, start.adam.mu, start.adam.nu))
    rates = step_size.by_parameter(start.network)

    def step(carried: tuple[Array, Any], indices: Array) -> tuple[tuple[Array, Any], None]:
        parameters, moments = carried
        rows = jax.tree.map(lambda column: column.at[indices].get(mode="promise_in_bounds"), data)
        gradient = jax.grad(lambda flat: loss(unravel(flat), rows))(parameters)
        direction, moments = adam.update(clip.update(gradient, optax.EmptyState())[0], moments)
        return (parameters - rates * direction, moments), None

    (parameters, moments), _ = jax.lax.scan(step, (parameters, start.adam._replace(mu=mu, nu=nu)), minibatches)
    return Trainable(unravel(parameters), moments._replace(mu=unravel(moments.mu), nu=unravel(moments.nu)))
