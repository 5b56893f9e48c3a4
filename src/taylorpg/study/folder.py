"""One study's folder. docs/studies.md defines its format."""

import json
import re
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from taylorpg.errors import RunError
from taylorpg.runs.files import FORMAT, DamagedFile, check_format, write_whole
from taylorpg.runs.folder import RunFolder
from taylorpg.runs.settings import Settings
from taylorpg.study.plan import Plan
from taylorpg.study.results import FAILED, FINISHED, Result, learning_curve
from taylorpg.study.tidy import write_csv


@dataclass(frozen=True)
class Entry:
    """One planned run, and what has come of it."""

    task: str
    method: str
    key: str
    settings: dict[str, Any]
    total_steps: int
    result: Result


@dataclass(frozen=True)
class Study:
    name: str
    baseline: str
    entries: list[Entry]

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

    def run(self, key: str) -> RunFolder:
        return RunFolder(self.path / "runs" / key)

    def refuse_if_foreign(self) -> None:
        for name in ("results.csv", "report.html", "plots", "settings.toml"):
            if (self.path / name).exists() and not self.plan_file.exists():
                raise RunError(f"{self.path} is no study, yet it holds {name}. Choose another --out.")

    def write_plan(self, plan: Plan) -> None:
        runs = [
            {
                "task": cell.task,
                "method": cell.method,
                "key": cell.key,
                "total_steps": cell.settings.total_steps,
                "settings": cell.settings.to_mapping(),
            }
            for cell in plan.cells
        ]
        stored = {"format": FORMAT, "name": plan.name, "baseline": plan.baseline, "runs": runs}
        write_whole(self.plan_file, json.dumps(stored, default=str).encode())

    def record(self, key: str, settings: Settings, error: str = "") -> Result:
        """Store the result of a run that has just finished, or failed with `error`."""
        run, steps = self.run(key), settings.total_steps
        result = (
            Result(FAILED, error=error)
            if error
            else Result(FINISHED, run.final_return(steps), learning_curve(run, steps))
        )
        write_whole(self._result_file(key), json.dumps(asdict(result)).encode())
        return result

    def result(self, key: str) -> Result:
        file = self._result_file(key)
        try:
            return Result(**json.loads(file.read_bytes())) if file.exists() else Result()
        except (ValueError, TypeError) as error:
            raise DamagedFile(f"{file} is damaged ({error}). Delete it and run the study again.") from error

    def read(self) -> Study:
        try:
            stored = json.loads(self.plan_file.read_bytes())
            check_format(self.plan_file, stored["format"])
            entries = [Entry(**run, result=Result()) for run in stored["runs"]]
            if not all(re.fullmatch(r"[\w-]+", entry.key) for entry in entries):
                raise ValueError("a key is not a plain name")
        except (ValueError, TypeError, KeyError) as error:
            raise DamagedFile(f"{self.plan_file} is damaged ({error}). Run the study again to rewrite it.") from error
        return Study(stored["name"], stored["baseline"], [replace(e, result=self._so_far(e)) for e in entries])

    def write_table(self, study: Study) -> None:
        rows = []
        for entry in study.entries:
            result, settings = entry.result, entry.settings
            row = {"task": entry.task, "method": entry.method, "seed": settings["seed"], "status": result.status}
            row |= {"final_return": result.final_return, "error": result.error, "run": f"runs/{entry.key}"}
            rows.append(row | {k: json.dumps(v) if isinstance(v, list | dict) else v for k, v in settings.items()})
        write_csv(self.table_file, rows)

    def _so_far(self, entry: Entry) -> Result:
        result = self.result(entry.key)
        if result.status in (FINISHED, FAILED):
            return result
        return replace(result, curve=learning_curve(self.run(entry.key), entry.total_steps))

    def _result_file(self, key: str) -> Path:
        return self.path / "results" / f"{key}.json"
