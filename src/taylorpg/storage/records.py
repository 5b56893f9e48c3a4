"""A study's results as one table that only grows. Of two rows with one key, the later counts."""

import csv
import json
import os
from pathlib import Path

from taylorpg.storage.files import DamagedFile, writing
from taylorpg.storage.results import CURVE_POINTS, Result
from taylorpg.storage.tidy import safe_cell

_COLUMNS = ["key", "status", "final_return", "error", *(f"curve_{point}" for point in range(CURVE_POINTS))]


class Records:
    def __init__(self, folder: Path) -> None:
        self.path = folder / "curves.csv"
        self._format_1 = folder / "results"

    def append(self, key: str, result: Result) -> None:
        curve = result.curve or [None] * CURVE_POINTS
        row = [key, result.status, result.final_return, " ".join(result.error.split()), *curve]
        with writing(self.path), self.path.open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows([_COLUMNS] * (not file.tell()) + [list(map(safe_cell, row))])
            file.flush()
            os.fsync(file.fileno())

    def drop_torn_row(self) -> None:
        """A kill may have left the last line without its end."""
        if self.path.exists():
            with writing(self.path):
                os.truncate(self.path, self.path.read_bytes().rfind(b"\n") + 1)

    def read(self) -> dict[str, Result]:
        results, file = {}, self.path
        try:
            for file in self._format_1.glob("*-seed*.json"):
                results[file.stem] = Result(**json.loads(file.read_bytes()))
            file = self.path
            lines = file.read_text("utf-8-sig").split("\n")[1:-1] if file.exists() else []
            for key, status, final_return, error, *curve in csv.reader(lines):
                score, *points = (float(cell) if cell else None for cell in (final_return, *curve))
                results[key.removeprefix("'")] = Result(status, score, points, error)
        except (ValueError, TypeError, csv.Error) as error:
            raise DamagedFile(
                f"{file} is damaged ({error}). Restore it, or delete what is damaged and run the study again."
            ) from error
        return results
