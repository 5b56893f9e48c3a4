"""Observations of any supported space as rows of numbers."""

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from jaxtyping import Float

from taylorpg.errors import SettingError, TaskError


@dataclass(frozen=True)
class Part:
    """One array inside an observation. It is one-hot encoded if it has `choices`."""

    path: tuple[str | int, ...]
    shape: tuple[int, ...]
    choices: tuple[int, ...] = ()
    start: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return sum(self.choices) or int(np.prod(self.shape))

    @property
    def label(self) -> str:
        return "observation" + "".join(f"[{key!r}]" for key in self.path)

    def pick(self, observation: Any) -> Any:
        try:
            return functools.reduce(operator.getitem, self.path, observation)
        except (LookupError, TypeError) as error:
            raise SettingError(f"{self.label} is missing, though the observation space has it.") from error

    def numbers(self, values: Any, dtype: str) -> np.ndarray:
        try:
            return np.asarray(values, dtype=np.float64 if self.choices else dtype)
        except (ValueError, TypeError) as error:
            raise SettingError(f"{self.label} must be numbers of shape {self.shape}: {error}") from error

    def encode(self, batch: Any, dtype: str) -> Float[np.ndarray, "batch size"]:
        values = self.numbers(batch, dtype)
        if values.shape[1:] != self.shape:
            raise SettingError(f"{self.label} has shape {values.shape[1:]}, but its space has {self.shape}.")
        if not self.choices:
            return values.reshape(len(values), -1)
        chosen = values.reshape(len(values), -1) - self.start
        valid = (chosen >= 0) & (chosen < self.choices) & (chosen == np.floor(chosen))
        if not valid.all():
            raise SettingError(f"{self.label} holds {values.ravel()[~valid.ravel()][0]:g}, outside its space.")
        rows = np.zeros((len(values), self.size), dtype)
        np.put_along_axis(rows, chosen.astype(int) + np.cumsum((0, *self.choices[:-1])), 1, axis=1)
        return rows


@dataclass(frozen=True)
class ObservationCodec:
    """Flattens observations. `dtype` is wide enough to keep every digit the space can hold."""

    parts: tuple[Part, ...]
    dtype: str

    @classmethod
    def of(cls, space: Space) -> "ObservationCodec":
        leaves = list(_leaves(space, ()))
        parts = tuple(_part(path, leaf) for path, leaf in leaves)
        if not sum(part.size for part in parts):
            raise TaskError(f"The observation space {space} is empty. Give the task something to observe.")
        box_types = [leaf.dtype for _, leaf in leaves if isinstance(leaf, spaces.Box)]
        return cls(parts, "float32" if np.result_type(np.float32, *box_types) == np.float32 else "float64")

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ObservationCodec":
        parts = (Part(**{key: tuple(value) for key, value in part.items()}) for part in stored["parts"])
        return cls(tuple(parts), stored["dtype"])

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def encode_each(self, observations: Sequence[Any]) -> Float[np.ndarray, "batch size"]:
        """A list of observations to a new array."""
        columns = [
            part.encode([part.pick(one) for one in observations] if part.path else observations, self.dtype)
            for part in self.parts
        ]
        return columns[0] if len(columns) == 1 else np.concatenate(columns, axis=1)

    def encode(self, observation: Any) -> tuple[Float[np.ndarray, "batch size"], bool]:
        """One observation or a batch to rows, and whether it was a batch.

        A batch is a list of observations, or has a leading axis on every array as in Gymnasium's
        vector environments.
        """
        first = self.parts[0]
        if first.path and isinstance(observation, list) and _all_composite(observation):
            return self.encode_each(observation), True
        if first.numbers(first.pick(observation), self.dtype).ndim != len(first.shape) + 1:
            return self.encode_each([observation]), False
        columns = [part.encode(part.pick(observation), self.dtype) for part in self.parts]
        if len({len(column) for column in columns}) > 1:
            raise SettingError("The parts of this batch of observations differ in length.")
        return np.concatenate(columns, axis=1), True


def _all_composite(items: list[Any]) -> bool:
    return all(isinstance(item, tuple | Mapping) for item in items)


def _leaves(space: Space, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            if not isinstance(key, str | int):
                raise TaskError(f"The observation space has the key {key!r}. Use strings as keys.")
            yield from _leaves(inner, (*path, key))
    else:
        yield path, space


def _part(path: tuple[Any, ...], space: Space) -> Part:
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return Part(path, tuple(map(int, space.shape)))
    if isinstance(space, spaces.Discrete):
        return Part(path, (), (int(space.n),), (int(space.start),))
    if isinstance(space, spaces.MultiDiscrete):
        return Part(path, space.shape, tuple(space.nvec.ravel().tolist()), tuple(space.start.ravel().tolist()))
    raise TaskError(
        f"{Part(path, ()).label} has the unsupported space {type(space).__name__}. Wrap the task so that it "
        "gives Box, Discrete, MultiDiscrete or MultiBinary, or a Dict or Tuple of those."
    )
