"""Writing rows as a CSV file that is safe to open in a spreadsheet."""

import csv
import io
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from taylorpg.storage.files import write_whole

Row = Mapping[str, Any]


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    _write(path, columns, ([safe_cell(row.get(name)) for name in columns] for row in rows))


def write_columns(path: Path, columns: Mapping[str, np.ndarray]) -> None:
    # A float32 is written with its own few digits, and NaN as an empty cell.
    texts = (np.where(column == column, column.astype(str), "").tolist() for column in columns.values())
    _write(path, columns, zip(*texts, strict=True))


def _write(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(safe_cell, header))
    writer.writerows(rows)
    write_whole(path, text.getvalue().encode())


def safe_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        # A spreadsheet would run this as a formula.
        return f"'{value}"
    return None if isinstance(value, float) and math.isnan(value) else value
