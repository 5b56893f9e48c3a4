"""Untrained networks. NumPy draws them, since compiling JAX's initialisers takes longer than a short run."""

import functools
import itertools
import math
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from taylorpg.networks.architecture import Architecture
from taylorpg.networks.modules import DenseEncoder, ImageEncoder, Network

_GAIN = math.sqrt(2)
# The longest time for which a unit of memory at first keeps what it holds.
_LONGEST_MEMORY = 64


def initial_actor(architecture: Architecture, log_std: float, rng: np.random.Generator) -> Network:
    # With a zero head the first policy ignores its input, so the first rollout needs no statistics.
    log_stds = np.full(architecture.box_size, log_std, np.float32) if architecture.box_size else None
    return _network(architecture, architecture.outputs, 0.0, rng, log_stds)


def initial_critic(architecture: Architecture, heads: int, rng: np.random.Generator) -> Network:
    return _network(architecture, heads, 1.0, rng, None)


def _network(
    architecture: Architecture, outputs: int, head_gain: float, rng: np.random.Generator, log_std: Any
) -> Network:
    widths = architecture.widths
    dense = DenseEncoder(
        tuple(_linear(*shape, _GAIN, rng) for shape in itertools.pairwise(widths)), architecture.activation
    )
    head = _linear(widths[-1] + architecture.memory_units, outputs, head_gain, rng)
    images = tuple(
        ImageEncoder(
            tuple(
                _linear(layer.kernel**2 * grid[2], layer.filters, _GAIN, rng)
                for layer, grid in zip(plan, grids, strict=False)
            ),
            plan,
        )
        for plan, grids in zip(architecture.convolutions, architecture.grids, strict=True)
    )
    cell = _gru(widths[-1], architecture.memory_units, rng) if architecture.recurrent else None
    return Network(dense, head, log_std, images, cell)


def _linear(inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> eqx.nn.Linear:
    arrays = _orthogonal(inputs, outputs, gain, rng), np.zeros(outputs, np.float32)
    return eqx.tree_at(lambda layer: (layer.weight, layer.bias), _blank(eqx.nn.Linear, inputs, outputs), arrays)


def _gru(inputs: int, units: int, rng: np.random.Generator) -> eqx.nn.GRUCell:
    weights = [np.vstack([_orthogonal(size, units, 1.0, rng) for _ in range(3)]) for size in (inputs, units)]
    bias = np.zeros((3, units), np.float32)
    # Units start out keeping their contents for all lengths of time, so that a distant cue has a gradient.
    bias[1] = np.linspace(0, math.log(_LONGEST_MEMORY), units)
    arrays = *weights, bias.ravel(), np.zeros(units, np.float32)
    return eqx.tree_at(
        lambda c: (c.weight_ih, c.weight_hh, c.bias, c.bias_n), _blank(eqx.nn.GRUCell, inputs, units), arrays
    )


def _orthogonal(
    inputs: int, outputs: int, gain: float, rng: np.random.Generator
) -> Float[np.ndarray, "outputs inputs"]:
    left, _, right = np.linalg.svd(rng.normal(size=(inputs, outputs)), full_matrices=False)
    return np.ascontiguousarray((gain * left @ right).T, np.float32)


@functools.cache
def _blank(kind: Any, inputs: int, outputs: int) -> Any:
    return jax.eval_shape(lambda: kind(inputs, outputs, key=jax.random.key(0)))
