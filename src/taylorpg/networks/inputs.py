"""What the networks are given, and the arithmetic on it that is the same in NumPy and in JAX."""

import math
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Shaped

from taylorpg.arrays import Array, library_of
from taylorpg.networks.statistics import CLIP

# As floats, about this many pixels and what is computed from them stay in a core's cache.
_PIXELS_AT_ONCE = 2**19


class Layer(NamedTuple):
    weight: Float[Array, "inputs outputs"]
    bias: Float[Array, " outputs"]

    def __call__(self, inputs: Float[Array, "*batch inputs"]) -> Float[Array, "*batch outputs"]:
        return library_of(inputs).affine(inputs, self.weight, self.bias)


class Image(NamedTuple):
    """Pixels as they are stored, with each channel's statistics. They become floats only inside a network."""

    pixels: Shaped[Array, "*batch height width channels"]
    mean: Float[Array, "*batch 1 1 channels"]
    inverse_std: Float[Array, "*batch 1 1 channels"]


class Inputs(NamedTuple):
    vector: Float[Array, "*batch numbers"]
    """Standard scores."""
    images: tuple[Image, ...] = ()
    starts: Bool[Array, "*batch"] | None = None
    """For a network with memory: where an episode begins."""
    memory: Float[Array, "sequences units"] | None = None
    """And in a minibatch of sequences, what it remembers as each begins."""

    @property
    def rows_at_once(self) -> int:
        """How many of the batch's first axis a network should be given at a time."""
        pixels = sum(math.prod(image.pixels.shape[1:]) for image in self.images)
        return max(1, _PIXELS_AT_ONCE // pixels) if pixels else sys.maxsize


class Convolution(NamedTuple):
    filters: int
    kernel: int
    stride: int
    """It divides `kernel`."""

    def side_after(self, side: int) -> int:
        return (side - self.kernel) // self.stride + 1


def convolutions_for(height: int, width: int) -> list[Convolution]:
    """Strided layers for a picture, and one of stride 1 for a small grid in which every cell matters."""
    side = min(height, width)
    if side <= 16:
        return [Convolution(16, 3, 1)]
    plan = [Convolution(16, 8, 4) if side >= 48 else Convolution(16, 4, 2)]
    while len(plan) == 1 or side > 12:
        side = plan[0].side_after(side) if len(plan) == 1 else side
        plan.append(Convolution(32, 4, 2))
        side = plan[-1].side_after(side)
    return plan


def convolve(image: Image, plan: Sequence[Convolution], layers: Sequence[Layer]) -> Float[Array, "*batch features"]:
    """Each convolution is a linear layer on patches, followed by a ReLU."""
    xp, grid = library_of(image.pixels).xp, image.pixels
    for place, (convolution, (weight, bias)) in enumerate(zip(plan, layers, strict=True)):
        cells = _cells(grid, convolution.stride)
        if place == 0:
            # Only now, since moving bytes is cheap, and arithmetic along a few channels is slow.
            mean, inverse_std = (xp.tile(x, convolution.stride**2) for x in (image.mean, image.inverse_std))
            cells = xp.clip((cells - mean) * inverse_std, -CLIP, CLIP)
        grid = xp.maximum(_over_patches(cells, weight, convolution.kernel // convolution.stride) + bias, 0)
    return grid.reshape(*grid.shape[:-3], -1)


def _cells(
    grid: Shaped[Array, "*batch height width channels"], stride: int
) -> Shaped[Array, "*batch rows columns cell"]:
    """A cell is a square of one stride, ordered by row, column and channel."""
    *batch, height, width, channels = grid.shape
    rows, columns = height // stride, width // stride
    cells = grid[..., : rows * stride, : columns * stride, :].reshape(*batch, rows, stride, columns, stride * channels)
    return cells.swapaxes(-3, -2).reshape(*batch, rows, columns, -1)


def _over_patches(
    cells: Float[Array, "*batch rows columns cell"], weight: Float[Array, "patch filters"], side: int
) -> Float[Array, "*batch fewer_rows fewer_columns filters"]:
    """A patch is a square of `side` cells, row by row."""
    rows, columns, size = cells.shape[-3] - side + 1, cells.shape[-2] - side + 1, cells.shape[-1]
    windows = [(..., slice(i, i + rows), slice(j, j + columns), slice(None)) for i in range(side) for j in range(side)]
    # Copying takes most of the time, so whichever is narrower is shifted: the cells, or their products.
    if size <= weight.shape[1]:
        return _product(library_of(cells).xp.concatenate([cells[window] for window in windows], axis=-1), weight)
    products = _product(cells, weight.reshape(side**2, size, -1).swapaxes(0, 1).reshape(size, -1))
    parts = library_of(cells).xp.split(products, side**2, axis=-1)
    return sum(part[window] for part, window in zip(parts, windows, strict=True))


def _product(
    inputs: Float[Array, "batch *places inputs"], weight: Float[Array, "inputs outputs"]
) -> Float[Array, "batch *places outputs"]:
    """NumPy takes one for each row of each image, so that its last bits do not depend on the other images.

    Those are also too small for BLAS's threads, which on a busy machine would wait for each other.
    """
    if isinstance(inputs, np.ndarray):
        return inputs @ weight
    return (inputs.reshape(-1, inputs.shape[-1]) @ weight).reshape(*inputs.shape[:-1], -1)
