"""A tanh network whose parameters are one flat vector, in NumPy or JAX.

One vector makes Adam and clipping a few large operations where a tree makes dozens of small ones.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from taylorpg.arrays import Array, library_of


@dataclass(frozen=True)
class Network:
    sizes: tuple[int, ...]
    """Inputs, hidden widths, outputs."""
    has_log_std: bool = False

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Each parameter's name and shape, in the order of the flat vector."""
        shapes: dict[str, tuple[int, ...]] = {}
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(self.sizes)):
            shapes |= {f"weight{layer}": (inputs, outputs), f"bias{layer}": (outputs,)}
        return shapes | ({"log_std": (self.sizes[-1],)} if self.has_log_std else {})

    @property
    def size(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def unpack(self, flat: Array) -> dict[str, Array]:
        ends = list(itertools.accumulate(map(math.prod, self.shapes.values())))
        pieces = library_of(flat).xp.split(flat, ends[:-1])
        return {name: piece.reshape(shape) for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)}

    def pack(self, named: Mapping[str, np.ndarray]) -> np.ndarray:
        return np.concatenate([named[name].reshape(shape).ravel() for name, shape in self.shapes.items()])

    def initial(self, rng: np.random.Generator, output_gain: float, log_std: float = 0.0) -> np.ndarray:
        """Orthogonal weights and zero biases."""
        named = {name: np.zeros(shape) for name, shape in self.shapes.items()}
        gains = [math.sqrt(2)] * (len(self.sizes) - 2) + [output_gain]
        for layer, gain in enumerate(gains):
            left, _, right = np.linalg.svd(rng.normal(size=self.sizes[layer : layer + 2]), full_matrices=False)
            named[f"weight{layer}"] = gain * left @ right
        named["log_std"] = np.full(self.sizes[-1], log_std)
        return self.pack(named).astype(np.float32)

    def outputs(self, named: Mapping[str, Array], inputs: Array) -> Array:
        tanh = library_of(named["weight0"]).xp.tanh
        last = len(self.sizes) - 2
        for layer in range(last):
            inputs = tanh(inputs @ named[f"weight{layer}"] + named[f"bias{layer}"])
        return inputs @ named[f"weight{last}"] + named[f"bias{last}"]
