"""Observations of any supported space as rows."""

import itertools
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from jaxtyping import Float, Shaped

from taylorpg.envs.nesting import Path, leaves, pick
from taylorpg.envs.sizes import require_few_enough
from taylorpg.errors import SettingError, TaskError

Rows = Shaped[np.ndarray, "*batch size"]
"""Numbers; or if there are images, the bytes of the numbers and then of each image, so that pixels stay small."""

PRIVILEGED = "privileged"
"""How the name starts of a part that only a simulator can know, in a task of Brax's form."""

# The shortest side of a grid of bytes, and of anything else that is taken for a picture.
_SMALLEST_GRID, _SMALLEST_PICTURE = 5, 16


@dataclass(frozen=True)
class Part:
    """One array inside an observation. It is one-hot encoded if it has `choices`."""

    path: Path
    shape: tuple[int, ...]
    choices: tuple[int, ...] = ()
    start: tuple[int, ...] = ()
    pixel_type: str | None = field(default=None, compare=False)
    """Set if it is an image."""

    @property
    def size(self) -> int:
        return sum(self.choices) or math.prod(self.shape)

    @property
    def label(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    @property
    def image_shape(self) -> tuple[int, int, int]:
        """Height, width and channels, with any stacked frames among the channels."""
        height, width = (self.shape[axis] for axis in _spatial_axes(self.shape))
        return height, width, self.size // height // width

    @property
    def image_axes(self) -> tuple[int, ...]:
        """The order of axes that puts height and width first."""
        spatial = _spatial_axes(self.shape)
        return *spatial, *(axis for axis in range(len(self.shape)) if axis not in spatial)

    def pick(self, observation: Any) -> Any:
        try:
            return pick(observation, self.path)
        except (LookupError, TypeError) as error:
            raise SettingError(
                f"{self.label} is missing from {_shown(observation)}, though its space has it."
            ) from error

    def numbers(self, values: Any, dtype: str) -> np.ndarray:
        try:
            return np.asarray(values, dtype=np.float64 if self.choices else self.pixel_type or dtype)
        except (ValueError, TypeError, OverflowError) as error:
            raise SettingError(f"{self.label} must be numbers of shape {self.shape}, not {_shown(values)}.") from error

    def encode(self, batch: Any, dtype: str) -> Shaped[np.ndarray, "batch size"]:
        try:
            values = self.numbers(batch, dtype)
        except SettingError:
            self._refuse_first_misfit(batch, dtype)
            raise
        if values.shape[1:] != self.shape or not values.ndim:
            self._refuse_first_misfit(batch, dtype)
            raise SettingError(f"{self.label} is {_shown(batch)}, not a batch of arrays of shape {self.shape}.")
        if self.pixel_type:
            values = values.transpose(0, *(axis + 1 for axis in self.image_axes))
        if not self.choices:
            return values.reshape(len(values), -1)
        chosen = values.reshape(len(values), -1) - self.start
        valid = (chosen >= 0) & (chosen < self.choices) & (chosen == np.floor(chosen))
        if not valid.all():
            self._refuse_first_misfit(batch, dtype)
            raise SettingError(f"{self.label} holds {values.ravel()[~valid.ravel()][0]:g}, outside its space.")
        rows = np.zeros((len(values), self.size), dtype)
        np.put_along_axis(rows, chosen.astype(int) + np.cumsum((0, *self.choices[:-1])), 1, axis=1)
        return rows

    def _refuse_first_misfit(self, batch: Any, dtype: str) -> None:
        """NumPy speaks only of the whole batch, and reads None as NaN."""
        for value in batch if np.iterable(batch) else ():
            if value is None:
                raise SettingError(
                    f"{self.label} is None, but its space has numbers of shape {self.shape}. "
                    "Give an observation on every step, an episode's last one too."
                )
            if (shape := self.numbers(value, dtype).shape) != self.shape:
                raise SettingError(
                    f"{self.label} has shape {shape}, but its space has {self.shape}. It is {_shown(value)}."
                )


@dataclass(frozen=True)
class ObservationCodec:
    """Flattens observations. `dtype` is wide enough to keep every digit the space can hold."""

    parts: tuple[Part, ...]
    """Images come last."""
    dtype: str

    @classmethod
    def of(cls, space: Space) -> "ObservationCodec":
        found = list(leaves(space))
        parts = tuple(
            sorted((_part(path, leaf, space) for path, leaf in found), key=lambda part: bool(part.pixel_type))
        )
        if not sum(part.size for part in parts):
            raise TaskError(f"The observation space {space} is empty. Give the task something to observe.")
        for part in parts:
            require_few_enough(part.label, part.choices)
        box_types = [leaf.dtype for _, leaf in found if isinstance(leaf, spaces.Box)]
        return cls(parts, "float32" if np.result_type(np.float32, *box_types) == np.float32 else "float64")

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ObservationCodec":
        parts: Any = (
            {key: tuple(v) if isinstance(v, list) else v for key, v in part.items()} for part in stored["parts"]
        )
        return cls(tuple(Part(**part) for part in parts), stored["dtype"])

    @cached_property
    def images(self) -> tuple[Part, ...]:
        return tuple(part for part in self.parts if part.pixel_type)

    @cached_property
    def vector_size(self) -> int:
        """How many numbers there are outside the images."""
        return sum(part.size for part in self.parts if not part.pixel_type)

    @property
    def entries(self) -> int:
        """How many things have statistics of their own: each of those numbers, and each channel of an image."""
        return self.vector_size + sum(part.image_shape[2] for part in self.images)

    def empty(self, *batch: int) -> Rows:
        return (
            np.zeros((*batch, self._edges[-1]), np.uint8)
            if self.images
            else np.zeros((*batch, self.vector_size), self.dtype)
        )

    def split(self, rows: Rows) -> tuple[Float[np.ndarray, "*batch numbers"], list[Shaped[np.ndarray, "*batch h w c"]]]:
        """The numbers and the images, as views."""
        if not self.images:
            return rows, []
        vector, *pieces = (rows[..., start:stop] for start, stop in itertools.pairwise((0, *self._edges)))
        return vector.view(self.dtype), [
            piece.view(np.dtype(part.pixel_type)).reshape(*rows.shape[:-1], *part.image_shape)
            for part, piece in zip(self.images, pieces, strict=True)
        ]

    def samples(self, rows: Rows) -> Float[np.ndarray, "samples entries"]:
        """What statistics are taken of: the numbers, and one pixel of each image, from a place that moves on."""
        vector, images = self.split(rows.reshape(-1, rows.shape[-1]))
        count = np.arange(len(vector))
        # A prime stride, so that every place has its turn.
        pixels = [image[count, *np.divmod(count * 7919 % image[0, ..., 0].size, image.shape[2])] for image in images]
        return np.hstack([vector, *pixels], dtype=self.dtype) if images else vector

    def encode_each(self, observations: Sequence[Any]) -> Rows:
        """A list of observations to a new array."""
        batches = ([part.pick(one) for one in observations] if part.path else observations for part in self.parts)
        return self._joined([part.encode(batch, self.dtype) for part, batch in zip(self.parts, batches, strict=True)])

    def encode_batch(self, observations: Any) -> Rows:
        """From a leading axis on every array, as in Gymnasium's vector environments, to a new array."""
        columns = [part.encode(part.pick(observations), self.dtype).copy() for part in self.parts]
        if len({len(column) for column in columns}) > 1:
            raise SettingError("The parts of this batch of observations differ in length.")
        return self._joined(columns)

    def encode(self, observation: Any) -> tuple[Rows, bool]:
        """One observation or either kind of batch to rows, and whether it was a batch."""
        first = self.parts[0]
        if first.path and isinstance(observation, list) and all(isinstance(x, tuple | Mapping) for x in observation):
            return self.encode_each(observation), True
        if first.numbers(first.pick(observation), self.dtype).ndim != len(first.shape) + 1:
            return self.encode_each([observation]), False
        return self.encode_batch(observation), True

    def _joined(self, columns: list[np.ndarray]) -> Rows:
        if self.images:
            # Once they are bytes, nothing else can tell.
            if not all(np.isfinite(column).all() for column in columns if column.dtype.kind == "f"):
                raise SettingError("The observation holds NaN or infinity, where it must hold finite numbers.")
            columns = [np.ascontiguousarray(column).view(np.uint8) for column in columns]
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    @cached_property
    def _edges(self) -> list[int]:
        """Where the numbers' bytes end, and each image's."""
        sizes = (part.size * np.dtype(part.pixel_type).itemsize for part in self.images)
        return list(itertools.accumulate(sizes, initial=self.vector_size * np.dtype(self.dtype).itemsize))


def _shown(value: Any) -> str:
    with np.printoptions(threshold=12, edgeitems=2, precision=4):
        return textwrap.shorten(repr(value), 200, placeholder=" ...")


def _spatial_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    """Of the neighbouring axes, those that are alike or else largest."""

    def likeness(axis: int) -> tuple[bool, int]:
        return shape[axis] == shape[axis + 1] >= _SMALLEST_GRID, min(shape[axis : axis + 2])

    first = max(range(len(shape) - 1), key=likeness)
    return first, first + 1


def _pixel_type(space: spaces.Box | spaces.MultiBinary) -> str | None:
    shape, is_bytes = space.shape, np.dtype(space.dtype).itemsize == 1
    if not 2 + (not is_bytes) <= len(shape) <= 4:
        return None
    side = min(shape[axis] for axis in _spatial_axes(shape))
    if side < (_SMALLEST_GRID if is_bytes and len(shape) > 2 else _SMALLEST_PICTURE):
        return None
    return np.dtype(space.dtype).name.replace("bool", "uint8") if is_bytes else "float32"


def _part(path: Path, space: Space, whole: Space) -> Part:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return Part(path, tuple(map(int, space.shape)), pixel_type=_pixel_type(space))
    if isinstance(space, spaces.Discrete):
        return Part(path, (), (int(space.n),), (int(space.start),))
    if isinstance(space, spaces.MultiDiscrete):
        return Part(path, space.shape, tuple(space.nvec.ravel().tolist()), tuple(space.start.ravel().tolist()))
    cure = "Wrap the task so that it gives Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
    if isinstance(whole, spaces.Dict) and (others := [key for key in whole if key != path[0]]):
        cure += (
            f' To leave it out: --wrappers "FilterObservation(filter_keys={others})", or the same in wrappers=[...].'
        )
    raise TaskError(f"{Part(path, ()).label} has the unsupported space {type(space).__name__}. {cure}")
