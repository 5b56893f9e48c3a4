"""Finished runs, one to a row of a CSV file that is only ever appended to."""

import csv
import json
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock

from taylorpg.errors import SettingError

FOLDER = Path(__file__).resolve().parents[2] / "studies" / "proving"


class Run(NamedTuple):
    task: str
    budget: int
    seed: int
    arm: str


class Result(NamedTuple):
    """A run that failed has an error and no scores."""

    final_return: float | None
    evaluation: float | None
    horizon: float | None
    seconds: float
    error: str = ""


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.results: dict[Run, Result] = {}
        self._settings: dict[str, str] = {}
        for task, budget, seed, arm, *numbers, error, settings in read_rows(path, _COLUMNS):
            scores: Any = (float(number) if number else None for number in numbers)
            self.results[Run(task, int(budget), int(seed), arm)] = Result(*scores, error)
            self._settings[arm] = settings

    def declare(self, arm: str, settings: dict[str, Any]) -> None:
        """Say what an arm's name stands for, which must be what it stood for before."""
        text = " ".join(f"{name}={json.dumps(settings[name])}" for name in sorted(settings))
        if self._settings.setdefault(arm, text) != text:
            raise SettingError(
                f"In {self.path}, {arm!r} was run with {self._settings[arm] or 'the defaults'}, "
                f"not {text or 'the defaults'}. Give another --label, or another --store."
            )

    def add(self, run: Run, result: Result) -> None:
        self.results[run] = result
        numbers = ("" if number is None else f"{number:.7g}" for number in result[:-1])
        append_row(self.path, _COLUMNS, [*run, *numbers, " ".join(result.error.split()), self._settings[run.arm]])


_COLUMNS = [*Run._fields, *Result._fields, "settings"]


def read_rows(path: Path, columns: list[str]) -> list[list[str]]:
    """A last line that a kill cut short is left out."""
    header, *rows = [*csv.reader(_whole_lines(path).decode().splitlines())] or [columns]
    if header != columns:
        raise SettingError(f"{path} is some other file: its columns are not {', '.join(columns)}. Name a new file.")
    return [row for row in rows if row]


def append_row(path: Path, columns: list[str], row: list[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")), path.open("a", encoding="utf-8", newline="") as file:
        file.truncate(size := len(_whole_lines(path)))
        csv.writer(file, lineterminator="\n").writerows([row] if size else [columns, row])


def _whole_lines(path: Path) -> bytes:
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1] or content
