"""One study's folder. docs/studies.md defines its format."""

import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from taylorpg.errors import RunError, SettingError, suggest
from taylorpg.storage.files import FORMAT, DamagedFile, check_format, read_json, write_whole
from taylorpg.storage.records import Records
from taylorpg.storage.results import FAILED, FINAL_RETURN, FINISHED, Result, learning_curve
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tidy import write_csv


@dataclass(frozen=True)
class Entry:
    """One run of a study, and what has come of it."""

    task: str
    method: str
    key: str
    settings: dict[str, Any]
    total_steps: int
    revision: int = 1
    """Of the learning algorithm. Format 1 did not store it."""
    result: Result = field(default_factory=Result)
    test: dict[str, Any] | None = None
    """The task and the episodes that it is evaluated on."""

    @property
    def test_key(self) -> str:
        return f"{self.key} {json.dumps(self.test, sort_keys=True, default=str)}"


@dataclass(frozen=True)
class Study:
    name: str
    baseline: str
    entries: list[Entry]
    score: str = FINAL_RETURN

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(entry.task for entry in self.entries))

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(entry.method for entry in self.entries))


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan_file = path / "study.json"
        self.table_file = path / "results.csv"
        self.records = Records(path)
        self._evaluations = path / "evaluations.json"

    def run(self, key: str) -> RunFolder:
        return RunFolder(self.path / "runs" / key)

    def refuse_if_foreign(self) -> None:
        for name in ("results.csv", "curves.csv", "report.html", "plots", "settings.toml"):
            if (self.path / name).exists() and not self.plan_file.exists():
                raise RunError(f"{self.path} is no study, yet it holds {name}. Choose another --out.")

    def write_plan(self, name: str, baseline: str, entries: Sequence[Entry], score: str = FINAL_RETURN) -> None:
        runs = [{name: value for name, value in vars(entry).items() if name != "result"} for entry in entries]
        stored = {"format": FORMAT, "name": name, "baseline": baseline, "score": score, "runs": runs}
        write_whole(self.plan_file, json.dumps(stored, default=str).encode())
        self.records.drop_torn_row()

    def record(self, entry: Entry, error: str = "") -> Result:
        """Store the result of a run that has just finished, or failed with `error`."""
        run, steps = self.run(entry.key), entry.total_steps
        result = (
            Result(FAILED, error=error)
            if error
            else Result(FINISHED, run.final_return(steps), learning_curve(run, steps))
        )
        self.records.append(entry.key, result)
        return result

    def read_evaluations(self) -> dict[str, dict[str, float]]:
        """By `Entry.test_key`."""
        return read_json(self._evaluations)

    def write_evaluations(self, evaluations: Mapping[str, Mapping[str, float]]) -> None:
        write_whole(self._evaluations, json.dumps(evaluations, indent=0).encode())

    def read_plan(self) -> Study:
        """With each method under the name that its file gave it, and no results."""
        try:
            stored = json.loads(self.plan_file.read_bytes())
            check_format(self.plan_file, stored["format"])
            entries = [Entry(**run) for run in stored["runs"]]
            if not all(re.fullmatch(r"[\w-]+", entry.key) for entry in entries):
                raise ValueError("a key is not a plain name")
            return Study(stored["name"], stored["baseline"], entries, stored.get("score", FINAL_RETURN))
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedFile(f"{self.plan_file} is damaged ({error}). Run the study again to rewrite it.") from error

    def read(self) -> Study:
        """With results so far. Runs of an older revision than the rest are a method of their own."""
        study, results, evaluations = self.read_plan(), self.records.read(), self.read_evaluations()
        newest = max(entry.revision for entry in study.entries)

        def label(entry: Entry) -> str:
            return entry.method if entry.revision == newest else f"{entry.method} (revision {entry.revision})"

        def result(entry: Entry) -> Result:
            return replace(self._result(entry, results.get(entry.key)), evaluation=evaluations.get(entry.test_key, {}))

        entries = [replace(entry, method=label(entry), result=result(entry)) for entry in study.entries]
        return replace(
            study, baseline=next(label(e) for e in study.entries if e.method == study.baseline), entries=entries
        )

    def write_table(self, study: Study) -> None:
        rows = []
        for entry in study.entries:
            result, settings = entry.result, entry.settings
            row = {"task": entry.task, "method": entry.method, "seed": settings["seed"], "status": result.status}
            row |= {"final_return": result.final_return, "error": result.error, "run": f"runs/{entry.key}"}
            row |= {"revision": entry.revision} | result.evaluation
            rows.append(row | {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in settings.items()})
        write_csv(self.table_file, rows)

    def _result(self, entry: Entry, stored: Result | None) -> Result:
        if stored is None:
            return self._so_far(entry)
        points = [point for point in stored.curve if point is not None]
        if stored.final_return is not None or not points:
            return stored
        # Formats 1 and 2 stored no score if no episode ended in the last tenth, and runs/ may have been deleted.
        return replace(stored, final_return=points[-1])

    def _so_far(self, entry: Entry) -> Result:
        try:
            return Result(curve=learning_curve(self.run(entry.key), entry.total_steps))
        except DamagedFile as error:
            return Result(error=f"{error} Delete its folder, and the study will run it anew.")


def checked_baseline(name: Any, methods: list[str]) -> str:
    # An accented letter can be typed as one character or as two.
    for method in methods:
        if unicodedata.normalize("NFC", method) == unicodedata.normalize("NFC", str(name)):
            return method
    raise SettingError(f"The baseline {name!r} is none of the methods. {suggest(str(name), methods)}")
