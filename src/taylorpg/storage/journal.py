"""A long table in memory that only grows at its end, so that each row is saved once."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Int

from taylorpg.storage.files import DamagedFile, read_tensors, write_tensors

_CHUNK = "-".join(["[0-9]" * 13] * 2) + ".safetensors"


@dataclass(frozen=True)
class Journal:
    """The last `capacity` of `count` rows.

    The columns are rings that every version of the journal shares. They have room for one more `appended`, so the
    version before the latest is still whole.
    """

    columns: Mapping[str, np.ndarray]
    capacity: int
    count: int = 0

    @classmethod
    def like(cls, rows: Mapping[str, np.ndarray], capacity: int) -> "Journal":
        """An empty one, to which as many `rows` as these are appended at a time."""
        return cls({name: np.zeros((capacity + len(x), *x.shape[1:]), x.dtype) for name, x in rows.items()}, capacity)

    @property
    def first(self) -> int:
        return max(self.count - self.capacity, 0)

    def appended(self, rows: Mapping[str, np.ndarray]) -> "Journal":
        return replace(self, count=self._put(rows, self.count))

    def take(self, name: str, rows: Int[np.ndarray, "*batch"], *within: Int[np.ndarray, "*batch"]) -> np.ndarray:
        column = self.columns[name]
        return column[rows % len(column), *within]

    def write(self, folder: Path) -> None:
        """Add a chunk of the rows that `folder` lacks, and delete those that no kept checkpoint needs."""
        chunks = _chunks(folder)
        saved = max((span.stop for span in chunks.values()), default=0)
        if len(rows := np.arange(max(saved, self.first), self.count)):
            tensors = {name: self.take(name, rows) for name in self.columns}
            write_tensors(folder / f"{rows[0]:013d}-{self.count:013d}.safetensors", tensors, {})
        for path, span in chunks.items():
            if span.stop <= saved - self.capacity:
                path.unlink()

    def read(self, folder: Path) -> None:
        """Fill the columns from `folder`, and delete the chunks that were written after this version."""
        chunks, filled = _chunks(folder), self.first
        for path, span in chunks.items():
            if span.start <= filled < span.stop <= self.count:
                filled = self._put(
                    {name: x[filled - span.start :] for name, x in read_tensors(path)[0].items()}, filled
                )
        if filled < self.count:
            raise DamagedFile(f"{folder} lacks part of the replay, without which the run cannot carry on.")
        for path, span in chunks.items():
            if span.stop > self.count:
                path.unlink()

    def _put(self, rows: Mapping[str, np.ndarray], start: int) -> int:
        for name, column in self.columns.items():
            column[np.arange(start, stop := start + len(rows[name])) % len(column)] = rows[name]
        return stop


def _chunks(folder: Path) -> dict[Path, range]:
    """In order, with the rows that each holds."""
    return {path: range(*map(int, path.stem.split("-"))) for path in sorted(folder.glob(_CHUNK))}
