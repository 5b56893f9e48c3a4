"""One run's folder. docs/runs.md defines its format."""

import contextlib
import json
import logging
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import numpy as np
import tomli_w

from taylorpg.errors import RunError, SettingError
from taylorpg.settings import Settings
from taylorpg.settings.files import read_toml, setting_keys
from taylorpg.storage.files import DamagedFile, read_json, read_tensors, write_tensors, write_whole, writing
from taylorpg.storage.migrations import migrate_settings
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.tables import Table

AGENT_JSON, AGENT_TENSORS = "agent.json", "agent.safetensors"
LOCK = ".lock"
CHECKPOINTS_KEPT = 2
# Any other file in checkpoints/ is the user's.
_CHECKPOINT = "[0-9]" * 13 + ".safetensors"

log = logging.getLogger("taylorpg")


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold `folder` for writing. Without `flock` the lock is the file itself, which a killed process leaves behind."""
    file = folder / LOCK
    lock = filelock.FileLock(file, timeout=0)
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    with writing(file):
        try:
            lock.acquire()
        except filelock.Timeout:
            raise RunError(
                f"Another process is writing {folder}, or has left its lock behind. Wait for it or stop it. "
                f"If none is running on any machine, delete {file} and try again."
            ) from None
    try:
        yield
    finally:
        lock.release()


class Checkpoint(NamedTuple):
    steps: int
    tensors: dict[str, np.ndarray]
    info: dict[str, Any]


class RunFolder:
    def __init__(self, path: PathLike) -> None:
        self.path = user_path(path)
        self.settings_file = self.path / "settings.toml"
        self.checkpoints = self.path / "checkpoints"
        self.replay = self.checkpoints / "replay"
        self.metrics = Table(self.path / "metrics.csv")
        self.episodes = Table(self.path / "episodes.csv")
        self.evaluations = Table(self.path / "eval.csv")
        self.best, self.start = self.path / "best", self.path / "start"
        self.trace, self.baseline_trace = self.path / "trace.csv", self.path / "baseline_trace.csv"
        self._baseline, self._review = self.path / "baseline.json", self.path / "review.json"

    @classmethod
    def that_holds(cls, agent: Path) -> "RunFolder":
        """The run that an agent's folder is, or whose best or first agent it is."""
        own, outer = cls(agent), cls(agent.resolve().parent)
        is_best = (
            agent.resolve() in (outer.best, outer.start)
            and outer.settings_file.exists()
            and not own.settings_file.exists()
        )
        return outer if is_best else own

    def refuse_if_used(self) -> None:
        if self.settings_file.exists():
            raise RunError(
                f"{self.path} already holds a run. Choose another --out, "
                f"or carry that run on with: taylorpg resume {self.path}"
            )
        agent = (self.path / AGENT_JSON, self.path / AGENT_TENSORS)
        judged = (self.best, self.start, self.trace, self.baseline_trace, self._baseline, self._review)
        for path in (self.checkpoints, self.metrics.path, self.episodes.path, self.evaluations.path, *judged, *agent):
            if path.exists():
                raise RunError(f"A run in {self.path} would overwrite its {path.name}. Choose another --out.")

    def write_settings(self, settings: Settings) -> None:
        write_whole(self.settings_file, tomli_w.dumps(settings.to_mapping()).encode())

    def read_settings(self) -> Settings:
        if not self.settings_file.is_file():
            raise RunError(
                f"{self.path} holds no run: it has no settings.toml. Check the path, or start one with taylorpg train."
            )
        try:
            return Settings.from_mapping(migrate_settings(setting_keys(read_toml(self.settings_file))))
        except SettingError as error:
            raise DamagedFile(f"{self.settings_file} is damaged. {error}") from error

    def write_baseline(self, returns: list[float]) -> None:
        write_whole(self._baseline, json.dumps({"returns": returns}).encode())

    def read_baseline(self) -> list[float]:
        """Its return in each of the evaluation's episodes; none if the run has no baseline."""
        return read_json(self._baseline).get("returns", [])

    def baseline_return(self) -> float | None:
        return float(np.mean(returns)) if (returns := self.read_baseline()) else None

    def write_review(self, steps: int, review: Mapping[str, Any]) -> None:
        write_whole(self._review, json.dumps({"steps": steps, **review}).encode())

    def read_review(self, steps: int) -> dict[str, Any]:
        """Empty unless the agent was reviewed after just so many steps."""
        review = read_json(self._review)
        return review if review.get("steps") == steps else {}

    def write_checkpoint(self, steps: int, tensors: Mapping[str, np.ndarray], info: Mapping[str, Any]) -> None:
        self.metrics.sync()
        self.episodes.sync()
        newest = self.checkpoints / f"{steps:013d}.safetensors"
        write_tensors(newest, tensors, info)
        # A later one is a damaged file that this run has fallen back from.
        kept = [path for path in self.checkpoint_files() if path <= newest][:CHECKPOINTS_KEPT]
        for path in (*self.checkpoint_files(), *self.checkpoints.glob(f".{_CHECKPOINT}.partial")):
            if path not in kept:
                path.unlink()

    def read_checkpoint(self) -> Checkpoint | None:
        """The newest checkpoint that is whole, or None if none was ever written."""
        damage: list[str] = []
        for path in self.checkpoint_files():
            try:
                checkpoint = Checkpoint(int(path.stem), *read_tensors(path))
            except DamagedFile as error:
                damage.append(str(error))
                continue
            if damage:
                log.warning("%s Going back to %s.", " ".join(damage), path.name)
            return checkpoint
        if damage:
            raise DamagedFile(f"{' '.join(damage)} {self.cure_for_loss()}")
        return None

    def cut_tables(self, updates: int, episodes: int, steps: int) -> None:
        """Drop what was logged after the checkpoint that training carries on from."""
        try:
            self.metrics.cut_to(updates)
            self.episodes.cut_to(episodes)
            if self.evaluations.path.exists():
                self.evaluations.cut_to(sum(row["steps"] <= steps for row in self.evaluations.rows()))
        except DamagedFile as error:
            raise DamagedFile(f"{error} {self.cure_for_loss()}") from error

    def final_return(self, steps: int) -> float | None:
        """The mean return of the episodes that ended in the last tenth of `steps`; None if no episode ever ended.

        If none ended there, that tenth moves back to finish where the last episode did.
        """
        if (score := self._mean_return(0.9 * steps, steps)) is not None:
            return score
        last = max((episode["steps"] for episode in self.episodes.rows() if episode["steps"] <= steps), default=0)
        return self._mean_return(last - 0.1 * steps, last)

    def _mean_return(self, after: float, until: float) -> float | None:
        total, count = 0.0, 0
        for episode in self.episodes.rows():
            if after < episode["steps"] <= until:
                total, count = total + episode["return"], count + 1
        return total / count if count else None

    def checkpoint_files(self) -> list[Path]:
        """Newest first."""
        return sorted(self.checkpoints.glob(_CHECKPOINT), reverse=True)

    def cure_for_loss(self) -> str:
        config = shlex.quote(str(self.settings_file))
        return f"Restore it from a copy, or redo the run in a new folder with: taylorpg train --config {config}"
