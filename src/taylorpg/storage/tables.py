"""CSV tables of numbers that only grow, and that can be cut back to a checkpoint."""

import csv
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from taylorpg.storage.files import DamagedFile, write_whole, writing


def column_for(kind: str, name: str) -> str:
    """For a number that the task names."""
    return f"{kind}_" + re.sub(r"\W+", "_", name)[:60]


class Table:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, columns: Mapping[str, Iterable[float]]) -> None:
        """Add rows, given by column, to the columns that the table has. NaN is written as an empty cell."""
        with writing(self.path), self.path.open("a+", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            file.seek(0)
            header = file.readline().lstrip("\ufeff").strip()
            if not header:
                writer.writerow(columns)
            names = header.split(",") if header else columns
            rows = zip(*(columns.get(name, [math.nan]) for name in names), strict=True)
            writer.writerows([("" if math.isnan(cell) else cell) for cell in row] for row in rows)

    def append_row(self, row: Mapping[str, float], widen_for: Iterable[str] = ()) -> None:
        """Any of the columns `widen_for` that the table lacks are first added before its last."""
        if widen_for and (first := next(self.rows(), None)) and (new := [n for n in widen_for if n not in first]):
            header, *lines = (line.rpartition(b",") for line in self.path.read_bytes().splitlines(keepends=True))
            widened = [header[0] + ",".join(["", *new, ""]).encode() + header[2]]
            write_whole(self.path, b"".join(widened + [line[0] + b"," * (len(new) + 1) + line[2] for line in lines]))
        self.append({name: [value] for name, value in row.items()})

    def sync(self) -> None:
        """Make sure that the rows reach the disk before a checkpoint that counts them does."""
        with writing(self.path), self.path.open("ab") as file:
            os.fsync(file.fileno())

    def cut_to(self, rows: int) -> None:
        """Drop every row after the first `rows`, or refuse if those are not all there."""
        found = sum(1 for _ in itertools.islice(self.rows(), rows))
        if found < rows:
            raise DamagedFile(f"{self.path} is damaged: it has {found} rows where {rows} were written.")
        with writing(self.path), self.path.open("a+b") as file:
            file.seek(0)
            file.truncate(sum(map(len, itertools.islice(file, rows + 1 if rows else 0))))

    def rows(self) -> Iterator[dict[str, float]]:
        """Each whole row. A last line without its end, as a live or killed run leaves, is skipped."""
        if not self.path.exists():
            return
        try:
            with self.path.open(newline="", encoding="utf-8-sig") as file:
                lines = csv.reader(line for line in file if line.endswith("\n"))
                columns = next(lines, [])
                if columns and "steps" not in columns:
                    raise ValueError("it has no column 'steps'")
                for cells in lines:
                    yield {name: float(cell or "nan") for name, cell in zip(columns, cells, strict=True)}
        except (ValueError, csv.Error) as error:
            raise DamagedFile(f"{self.path} is damaged ({error}).") from error
