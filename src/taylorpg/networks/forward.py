"""The networks' forward pass, for NumPy and JAX alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Float

from taylorpg.arrays import Array, library_of
from taylorpg.networks.inputs import Convolution, Inputs, Layer, convolve

LEAST_MEAN_SQUARE = 1e-5

Features = Float[Array, "*batch features"]


class Gru(NamedTuple):
    """The gates lie side by side: reset, keep, and the new value."""

    weight_ih: Float[Array, "features 3*memory"]
    weight_hh: Float[Array, "memory 3*memory"]
    bias: Float[Array, " 3*memory"]
    bias_n: Float[Array, " memory"]

    def __call__(self, features: Features, memory: Float[Array, "*batch memory"]) -> Float[Array, "*batch memory"]:
        """One step (Cho and others, 2014)."""
        library = library_of(features)
        seen = library.xp.split(library.affine(features, self.weight_ih, self.bias), 3, axis=-1)
        held = library.xp.split(library.affine(memory, self.weight_hh, 0), 3, axis=-1)
        reset, keep = (library.sigmoid(seen[gate] + held[gate]) for gate in (0, 1))
        new = library.xp.tanh(seen[2] + reset * (held[2] + self.bias_n))
        return new + keep * (memory - new)


class Weights(NamedTuple):
    """Of what `Architecture` describes. An actor with continuous actions also has a `log_std`."""

    dense: tuple[Layer, ...]
    head: Layer
    log_std: Float[Array, " box_size"] | None = None
    images: tuple[tuple[Layer, ...], ...] = ()
    gru: Gru | None = None

    @classmethod
    def from_named(cls, named: Mapping[str, Array]) -> "Weights":
        def stack(prefix: str) -> tuple[Layer, ...]:
            count = sum(name.startswith(f"{prefix}weight") for name in named)
            return tuple(Layer(named[f"{prefix}weight{i}"], named[f"{prefix}bias{i}"]) for i in range(count))

        *dense, head = stack("")
        images = sum(name.startswith("image") and name.endswith("_weight0") for name in named)
        gru = Gru(*(named[f"gru_{name}"] for name in Gru._fields)) if "gru_bias" in named else None
        return cls(tuple(dense), head, named.get("log_std"), tuple(stack(f"image{i}_") for i in range(images)), gru)

    def named(self) -> dict[str, Array]:
        """As an agent's file names them."""
        named = {} if self.log_std is None else {"log_std": self.log_std}
        stacks = {"": (*self.dense, self.head)} | {f"image{i}_": layers for i, layers in enumerate(self.images)}
        for prefix, layers in stacks.items():
            for place, layer in enumerate(layers):
                named |= {f"{prefix}weight{place}": layer.weight, f"{prefix}bias{place}": layer.bias}
        return named | {f"gru_{name}": array for name, array in (self.gru._asdict() if self.gru else {}).items()}


@dataclass(frozen=True)
class Encoder:
    """From inputs to the last dense layer."""

    convolutions: tuple[tuple[Convolution, ...], ...]
    activation: str
    normalises: bool = False
    """Whether each dense layer's outputs are divided by their root mean square."""

    def __call__(self, weights: Weights, inputs: Inputs) -> Features:
        features = inputs.vector
        if inputs.images:
            seen = map(convolve, inputs.images, self.convolutions, weights.images)
            features = library_of(features).xp.concatenate([features, *seen], axis=-1)
        return self.dense(weights.dense, features)

    def dense(self, layers: Sequence[Layer], features: Features) -> Features:
        library = library_of(features)
        for weight, bias in layers:
            features = library.affine(features, weight, bias)
            if self.normalises:
                features *= library.rsqrt((features**2).mean(axis=-1, keepdims=True) + LEAST_MEAN_SQUARE)
            features = library.xp.tanh(features) if self.activation == "tanh" else library.xp.maximum(features, 0)
        return features
