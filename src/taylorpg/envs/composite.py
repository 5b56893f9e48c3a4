"""Dict and Tuple actions. A flat action holds the entries of all Box parts, and then those of all other parts."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from jaxtyping import Float

from taylorpg.envs.actions import ActionCodec
from taylorpg.envs.nesting import Path, leaves, nest
from taylorpg.errors import TaskError


@dataclass(frozen=True)
class ActionBatch:
    """Actions by part, which can also be taken one environment at a time as an array's can."""

    arrays: Mapping[Path, np.ndarray]
    codecs: Mapping[Path, ActionCodec]

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, row: int) -> Any:
        return nest({path: self.codecs[path].single(array[row:]) for path, array in self.arrays.items()})


@dataclass(frozen=True)
class CompositeCodec:
    paths: tuple[Path, ...]
    codecs: tuple[ActionCodec, ...]

    @classmethod
    def of(cls, space: Space, scale: float | None) -> "CompositeCodec":
        parts = sorted(
            ((path, ActionCodec.of(leaf, scale)) for path, leaf in leaves(space)), key=lambda p: not p[1].continuous
        )
        if not parts:
            raise TaskError(f"The action space {space} is empty. Give the task something to decide.")
        return cls(*zip(*parts, strict=True))

    @cached_property
    def parts(self) -> dict[Path, ActionCodec]:
        return dict(zip(self.paths, self.codecs, strict=True))

    @cached_property
    def size(self) -> int:
        return sum(codec.size for codec in self.codecs)

    @cached_property
    def box_size(self) -> int:
        return sum(codec.box_size for codec in self.codecs)

    @cached_property
    def choices(self) -> tuple[int, ...]:
        return tuple(itertools.chain(*(codec.choices for codec in self.codecs)))

    @property
    def flat_bounds(self) -> Float[np.ndarray, "2 box_size"]:
        return np.hstack([codec.flat_bounds for codec in self.codecs if codec.continuous])

    def decode(self, flat: Float[np.ndarray, "batch size"]) -> ActionBatch:
        pieces = np.split(flat, np.cumsum([codec.size for codec in self.codecs])[:-1], axis=1)
        arrays = {path: codec.decode(piece) for (path, codec), piece in zip(self.parts.items(), pieces, strict=True)}
        return ActionBatch(arrays, self.parts)

    def single(self, actions: ActionBatch) -> Any:
        return actions[0]

    def batched(self, actions: ActionBatch) -> Any:
        return nest(actions.arrays)


Actions = ActionCodec | CompositeCodec


def action_codec(space: Space, scale: float | str | None) -> Actions:
    """`scale` is the setting action_scale."""
    kind = CompositeCodec if isinstance(space, spaces.Dict | spaces.Tuple) else ActionCodec
    return kind.of(space, None if isinstance(scale, str) else scale)


def action_codec_from_json(stored: Mapping[str, Any]) -> Actions:
    if "paths" not in stored:
        return ActionCodec.from_json(stored)
    return CompositeCodec(tuple(map(tuple, stored["paths"])), tuple(map(ActionCodec.from_json, stored["codecs"])))
