"""What the networks are given, and the arithmetic on it that is the same in NumPy and in JAX."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxtyping import Bool, Float, Shaped

from taylorpg.arrays import Array, library_of
from taylorpg.networks.statistics import CLIP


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


def convolve(
    image: Image, plan: Sequence[Convolution], layers: Sequence[Callable[[Array], Array]]
) -> Float[Array, "*batch features"]:
    """Each convolution is a linear layer on patches, followed by a ReLU."""
    xp = library_of(image.pixels).xp
    grid = xp.clip((image.pixels - image.mean) * image.inverse_std, -CLIP, CLIP)
    for convolution, layer in zip(plan, layers, strict=True):
        grid = xp.maximum(layer(_patches(grid, convolution)), 0)
    return grid.reshape(*grid.shape[:-3], -1)


def _patches(
    grid: Float[Array, "*batch height width channels"], convolution: Convolution
) -> Float[Array, "*batch rows columns patch"]:
    """A patch is ordered by its block's row and column, the row and column within the block, and the channel."""
    *batch, height, width, channels = grid.shape
    stride, blocks = convolution.stride, convolution.kernel // convolution.stride
    height, width = height // stride, width // stride
    cells = grid[..., : height * stride, : width * stride, :].reshape(*batch, height, stride, width, stride * channels)
    cells = cells.swapaxes(-3, -2).reshape(*batch, height, width, -1)
    rows, columns = height - blocks + 1, width - blocks + 1
    shifted = [cells[..., i : i + rows, j : j + columns, :] for i in range(blocks) for j in range(blocks)]
    return library_of(grid).xp.concatenate(shifted, axis=-1)


def activate(name: str, values: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    xp = library_of(values).xp
    return xp.tanh(values) if name == "tanh" else xp.maximum(values, 0)
