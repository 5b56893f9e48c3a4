"""Minibatch gradient descent as one compiled loop."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from taylorpg.networks.modules import Network

SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: 1 - progress,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1.0,
}

Minibatches = Int[Array, "steps minibatch"]


class Trainable(NamedTuple):
    network: Network
    adam: optax.ScaleByAdamState
    average: Network | None = None

    @classmethod
    def of(cls, network: Network) -> "Trainable":
        zeros = jax.tree.map(np.zeros_like, network)
        return cls(network, optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros))


def draw_minibatches(rng: np.random.Generator, samples: int, size: int, epochs: int, rollouts: int = 1) -> Minibatches:
    """As many as `epochs` of one rollout take, from all. Each pass's last minibatch is filled up from its first."""
    per_epoch = -(-samples // size)
    passes = [
        np.resize(rng.permutation(samples * rollouts), (per_epoch * rollouts, size)) for _ in range(0, epochs, rollouts)
    ]
    indices: Any = np.concatenate(passes, dtype=np.int32)
    return indices[: per_epoch * epochs]


class StepSize(NamedTuple):
    rate: Float[Array, ""]
    first_layer: Float[Array, ""]
    """The rate for the weights of the first dense layer."""
    log_std: Float[Array, ""]

    @classmethod
    def uniform(cls, rate: float) -> "StepSize":
        return cls(*np.full(3, rate, np.float32))

    def by_parameter(self, network: Network) -> Float[Array, " parameters"]:
        special = {id(network.transposed.named()["weight0"]): self.first_layer, id(network.log_std): self.log_std}
        return ravel_pytree(jax.tree.map(lambda x: jnp.full_like(x, special.get(id(x), self.rate)), network))[0]


def descend(
    loss: Callable[[Network, Any], Float[Array, ""]],
    start: Trainable,
    data: Any,
    rows_at_once: int,
    minibatches: Minibatches,
    step_size: StepSize,
    max_grad_norm: float,
    averaging: float = 0.0,
) -> Trainable:
    """One Adam step on `loss(network, rows of data)`, a mean over those rows, for each row of `minibatches`.

    If `start` has an average, each step moves that a part `averaging` of the way to the network (Polyak averaging).
    """
    clip, adam = optax.clip_by_global_norm(max_grad_norm), optax.scale_by_adam(eps=1e-5)
    # On one vector, clipping and Adam are a few large operations where a tree makes dozens of small ones.
    (parameters, unravel), (mu, _), (nu, _) = map(ravel_pytree, (start.network, start.adam.mu, start.adam.nu))
    rates = step_size.by_parameter(start.network)

    def step(carried: tuple[Array, Any, Any], indices: Array) -> tuple[tuple[Array, Any, Any], None]:
        parameters, moments, average = carried
        network = unravel(parameters)

        def gradient_on(part: Array) -> Network:
            rows = jax.tree.map(lambda column: column.at[part].get(mode="promise_in_bounds"), data)
            return jax.grad(loss)(network, rows)

        gradient = ravel_pytree(_mean_over_parts(gradient_on, indices, rows_at_once, network))[0]
        direction, moments = adam.update(clip.update(gradient, optax.EmptyState())[0], moments)
        parameters = parameters - rates * direction
        return (parameters, moments, None if average is None else average + averaging * (parameters - average)), None

    first = (parameters, start.adam._replace(mu=mu, nu=nu), ravel_pytree(start.average)[0] if start.average else None)
    (parameters, moments, average), _ = jax.lax.scan(step, first, minibatches)
    moments = moments._replace(mu=unravel(moments.mu), nu=unravel(moments.nu))
    return Trainable(unravel(parameters), moments, None if average is None else unravel(average))


def _mean_over_parts(
    gradient_on: Callable[[Array], Network], indices: Int[Array, " minibatch"], most: int, like: Network
) -> Network:
    """On a processor, a minibatch of images goes faster in equal parts of at most `most`, which stay in cache."""
    if len(indices) <= most or jax.default_backend() != "cpu":
        return gradient_on(indices)
    parts = indices.reshape(-1, max(size for size in range(1, most + 1) if len(indices) % size == 0))

    def add(mean: Network, part: Array) -> tuple[Network, None]:
        return jax.tree.map(lambda old, new: old + new / len(parts), mean, gradient_on(part)), None

    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, like), parts)[0]
