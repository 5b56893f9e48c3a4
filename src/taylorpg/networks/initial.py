"""Untrained networks. NumPy draws them, since compiling JAX's initialisers takes longer than a short run."""

import dataclasses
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
from taylorpg.settings import CLASSIC_LOG_STD, Settings

# The most that the actions' first standard deviations add up to, and the least that each is.
TOTAL_NOISE, LEAST_NOISE = 2.4, 0.3
# How widely the input of each first unit varies, which so is the same with two observed numbers as with hundreds.
FIRST_SPREAD = 0.4
_GAIN = math.sqrt(2)
# The longest time for which a unit of memory at first keeps what it holds.
_LONGEST_MEMORY = 64


def initial_actor(architecture: Architecture, settings: Settings, rng: np.random.Generator) -> Network:
    size, log_std = architecture.box_size, settings.network.log_std
    if log_std is None:
        log_std = min(CLASSIC_LOG_STD, math.log(max(TOTAL_NOISE / max(size, 1), LEAST_NOISE)))
    # With a zero head the first policy ignores its input, so the first rollout needs no statistics.
    log_stds = np.full(size, log_std, np.float32) if size else None
    return _network(architecture, architecture.outputs, 0.0, settings.optimiser.is_adaptive, rng, log_stds)


def initial_critic(architecture: Architecture, settings: Settings, rng: np.random.Generator) -> Network:
    critic = _network(architecture, settings.discount.heads, 1.0, settings.optimiser.is_adaptive, rng, None)
    if not (settings.optimiser.is_adaptive and architecture.hidden):
        return critic
    # Without biases, normalising would hide how large the input is.
    biases = rng.normal(0, FIRST_SPREAD, architecture.hidden[0]).astype(np.float32)
    critic = critic.with_parameters(critic.for_numpy() | {"bias0": biases})
    return dataclasses.replace(critic, encoder=DenseEncoder(critic.encoder.layers, "relu", normalises=True))


def _network(
    architecture: Architecture, outputs: int, head_gain: float, adapts: bool, rng: np.random.Generator, log_std: Any
) -> Network:
    widths = architecture.widths
    gains = [_GAIN] * (len(widths) - 1)
    if adapts and gains and not architecture.convolutions:
        gains[0] = FIRST_SPREAD * math.sqrt(widths[1] / min(widths[:2]))
    layers = (_linear(*shape, gain, rng) for shape, gain in zip(itertools.pairwise(widths), gains, strict=True))
    dense = DenseEncoder(tuple(layers), architecture.activation)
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
