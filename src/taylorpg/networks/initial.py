"""Untrained networks. NumPy draws them, since compiling JAX's initialisers takes longer than a short run."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from taylorpg.networks.architecture import Architecture
from taylorpg.networks.forward import Encoder, Gru, Weights
from taylorpg.networks.inputs import Layer
from taylorpg.networks.modules import Network
from taylorpg.settings import USUAL_LOG_STD, Settings

_GAIN = math.sqrt(2)
# The longest time for which a unit of memory at first keeps what it holds.
_LONGEST_MEMORY = 64


def initial_actor(architecture: Architecture, settings: Settings, rng: np.random.Generator) -> Network:
    size, log_std, constants = architecture.box_size, settings.network.log_std, settings.constants.learner
    if log_std is None:
        log_std = min(USUAL_LOG_STD, math.log(max(constants.total_std / max(size, 1), constants.least_std)))
    # With a zero head the first policy ignores its input, so the first rollout needs no statistics.
    weights = _weights(architecture, architecture.outputs, 0.0, constants.first_spread, rng)
    return Network.of(weights._replace(log_std=np.full(size, log_std) if size else None), architecture.encoder)


def initial_critic(architecture: Architecture, settings: Settings, rng: np.random.Generator) -> Network:
    constants = settings.constants.learner
    weights = _weights(architecture, settings.discount.heads, 1.0, constants.first_spread, rng)
    if not (constants.normalises_critic and architecture.hidden):
        return Network.of(weights, architecture.encoder)
    # Without biases, normalising would hide how large the input is.
    first = weights.dense[0]._replace(bias=rng.normal(0, constants.first_spread, architecture.hidden[0]))
    encoder = Encoder(architecture.convolutions, "relu", normalises=True)
    return Network.of(weights._replace(dense=(first, *weights.dense[1:])), encoder)


def normalised_network(widths: Sequence[int], outputs: int, activation: str, rng: np.random.Generator) -> Network:
    """Dense layers that are each normalised, and a head of zeros. `widths` starts with the inputs."""
    # Without biases, normalising would hide how large the input is.
    dense = tuple(
        Layer(rng.normal(0, inputs**-0.5, (inputs, units)), rng.normal(0, 0.5 * (place == 0), units))
        for place, (inputs, units) in enumerate(itertools.pairwise(widths))
    )
    head = Layer(np.zeros((widths[-1], outputs)), np.zeros(outputs))
    return Network.of(Weights(dense, head), Encoder((), activation, normalises=True))


def _weights(
    architecture: Architecture, outputs: int, head_gain: float, first_spread: float, rng: np.random.Generator
) -> Weights:
    widths = architecture.widths
    gains = [_GAIN] * (len(widths) - 1)
    if first_spread and gains and not architecture.convolutions:
        gains[0] = first_spread * math.sqrt(widths[1] / min(widths[:2]))
    dense = tuple(_linear(*shape, gain, rng) for shape, gain in zip(itertools.pairwise(widths), gains, strict=True))
    head = _linear(widths[-1] + architecture.memory_units, outputs, head_gain, rng)
    images = tuple(
        tuple(
            _linear(layer.kernel**2 * grid[2], layer.filters, _GAIN, rng)
            for layer, grid in zip(plan, grids, strict=False)
        )
        for plan, grids in zip(architecture.convolutions, architecture.grids, strict=True)
    )
    gru = _gru(widths[-1], architecture.memory_units, rng) if architecture.recurrent else None
    return Weights(dense, head, None, images, gru)


def _linear(inputs: int, outputs: int, gain: float, rng: np.random.Generator) -> Layer:
    return Layer(_orthogonal(inputs, outputs, gain, rng), np.zeros(outputs))


def _gru(inputs: int, units: int, rng: np.random.Generator) -> Gru:
    seen, held = (np.hstack([_orthogonal(size, units, 1.0, rng) for _ in range(3)]) for size in (inputs, units))
    bias = np.zeros((3, units))
    # Units start out keeping their contents for all lengths of time, so that a distant cue has a gradient.
    bias[1] = np.linspace(0, math.log(_LONGEST_MEMORY), units)
    return Gru(seen, held, bias.ravel(), np.zeros(units))


def _orthogonal(
    inputs: int, outputs: int, gain: float, rng: np.random.Generator
) -> Float[np.ndarray, "inputs outputs"]:
    left, _, right = np.linalg.svd(rng.normal(size=(inputs, outputs)), full_matrices=False)
    return gain * left @ right
