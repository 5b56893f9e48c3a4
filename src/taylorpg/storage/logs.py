"""Reading a table of numbers that a person saved, from a logger, pandas or a spreadsheet."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from taylorpg.errors import SettingError

MAX_BYTES = 2**30
_WORDS = {"true": "1", "false": "0"}
# Either 1234 or 1.234.
_COMMA_OF_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def plain_name(name: Any) -> str:
    """Alike for `Observation 0`, `observation[0]` and `observation_0`."""
    return re.sub(r"[\W_]+", "_", str(name).casefold()).strip("_")


class Log:
    """Named columns, of which only those that are asked for need to hold numbers."""

    def __init__(self, label: str, names: Sequence[Any], columns: Sequence[Any], rows: Sequence[int]) -> None:
        self.label, self.names, self._rows = label, Counter(map(plain_name, names)), rows
        self._columns = dict(zip(map(plain_name, names), columns, strict=True))
        self._has_decimal_comma = self._may_have_decimal_comma = False

    @classmethod
    def of(cls, table: Mapping[Any, Any]) -> "Log":
        """From a dict of columns, or a DataFrame."""
        names = [*table.keys()]
        columns = [np.asarray(table[name]) for name in names]
        if len({len(column) if column.ndim else -1 for column in columns}) != 1 or not columns[0].ndim:
            raise SettingError("The table needs columns of equal length, with a row for each step.")
        return cls("the table", names, columns, range(1, len(columns[0]) + 1))

    @classmethod
    def read(cls, path: Path) -> "Log":
        if path.stat().st_size > MAX_BYTES:
            raise SettingError(f"{path} is over 1 GiB. Give fewer steps: some tens of thousands are enough.")
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content), "replace")
        if "\0" in text[:4096]:
            raise SettingError(f"{path} is not text. Save it as CSV, or open it with pandas and pass the DataFrame.")
        lines = io.StringIO(text, newline=None).readlines()
        start = next(
            (place for place, line in enumerate(lines) if "observation" in line.casefold() and line[0] != "#"), 0
        )
        separator = max(",;\t|", key="".join(lines[start : start + 1]).count)
        reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
        try:
            header = next(reader, [])
            rows = {row: cells for row, cells in enumerate(reader, start + 2) if "".join(cells).strip()}
        except csv.Error as error:
            raise SettingError(f"Row {start + reader.line_num} of {path} cannot be read ({error}).") from error
        width = max((place for place, name in enumerate(header, 1) if name.strip()), default=0)
        for row, cells in rows.items():
            if len(cells) < width or "".join(cells[max(width, len(header)) :]).strip():
                raise SettingError(
                    f"Row {row} of {path} has {len(cells)} cells, and its header {width}. Mend or delete that row."
                )
        log = cls(
            str(path), header[:width], [[cells[place] for cells in rows.values()] for place in range(width)], [*rows]
        )
        log._may_have_decimal_comma = separator == ";"
        return log

    def numbers(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """These columns. A decimal comma is accepted if it is clear from all of them together that it is one."""
        found = {name: self._column(name) for name in names}
        if not self._rows:
            raise SettingError(f"{self.label} has no rows.")
        texts = [cell for cells in found.values() if _is_text(cells) for cell in map(str, cells)]
        commas = [cell.strip() for cell in texts if "," in cell]
        is_clear = self._may_have_decimal_comma or not all(map(_COMMA_OF_THOUSANDS.fullmatch, commas))
        self._has_decimal_comma = is_clear and not any("." in cell for cell in texts)
        return {name: self._parsed(name, cells) for name, cells in found.items()}

    def refuse(self, name: str, place: int, problem: str) -> SettingError:
        cell = str(self._column(name)[place])
        return SettingError(f"In row {self._rows[place]} of {self.label}, {name} is {cell!r}, {problem}")

    def _column(self, name: str) -> Any:
        if (count := self.names[plain_name(name)]) != 1:
            raise SettingError(
                f"{self.label} has {count or 'no'} column{'s' * bool(count)} named {name}. Name the columns as "
                "taylorpg eval --trace does, such as observation_0 and action_0."
            )
        return self._columns[plain_name(name)]

    def _parsed(self, name: str, cells: Any) -> np.ndarray:
        values = np.array([self._number(str(cell)) for cell in cells] if _is_text(cells) else cells, float)
        if (bad := np.flatnonzero(~np.isfinite(values))).size:
            raise self.refuse(
                name, bad[0], "which is no plain number. Use one decimal mark throughout, and none for thousands."
            )
        return values

    def _number(self, cell: str) -> float:
        cell = cell.strip().replace("\N{MINUS SIGN}", "-")
        try:
            return float(_WORDS.get(cell.casefold(), cell.replace(",", ".") if self._has_decimal_comma else cell))
        except ValueError:
            return np.nan


def _is_text(cells: Any) -> bool:
    return isinstance(cells, list) or cells.dtype.kind not in "biuf"
