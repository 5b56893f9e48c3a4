"""Writing a run as it goes: tables after every update, and checkpoints often."""

import logging
import math
import time

from taylorpg.collect.episodes import Ended
from taylorpg.errors import RunError
from taylorpg.networks.agent import Agent, write_agent
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tensorboard import TensorBoard
from taylorpg.system.interrupts import Interrupts
from taylorpg.training.progress import Progress
from taylorpg.training.state import TrainState, save_state

CHECKPOINT_SECONDS = 300

log = logging.getLogger("taylorpg")


class Recorder:
    """Holds the last whole update. As a context it saves that on the way out, and gives any exception its `agent`."""

    def __init__(
        self,
        run: RunFolder,
        task: str,
        architecture: Architecture,
        settings: Settings,
        start: TrainState,
        interrupts: Interrupts,
    ) -> None:
        self._run, self._task, self._architecture, self._settings = run, task, architecture, settings
        self._interrupts = interrupts
        self._saved = start
        self._hold(start)
        run.cut_tables(start.updates, start.episodes_ended)
        self._opened = time.monotonic() - start.seconds
        self._tensorboard = TensorBoard(run.path, self.steps) if settings.run.tensorboard else None

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None and self.state.updates:
            error.agent = self.agent  # type: ignore[attr-defined]
            error.add_note(f"The agent after {self.steps:,} steps is this exception's attribute `agent`.")
        try:
            self._save()
        except RunError as failure:
            if error is None:
                raise
            if not isinstance(error, RunError):
                log.warning("%s", failure)
        finally:
            if self._tensorboard:
                self._tensorboard.close()

    @property
    def steps(self) -> int:
        return self.state.updates * self._settings.run.batch

    @property
    def is_finished(self) -> bool:
        self._interrupts.check()
        return self.state.updates >= self._settings.run.updates

    def record(self, state: TrainState, ended: Ended, metrics: dict[str, float]) -> Progress:
        """Append one update to the tables, and save it if that is due."""
        state = state._replace(seconds=time.monotonic() - self._opened)
        count, seconds_taken = len(ended.returns), state.seconds - self.state.seconds
        episodes = {"steps": self.steps + ended.offsets, "return": ended.returns, "length": ended.lengths}
        self._run.episodes.append({name: column.tolist() for name, column in episodes.items()})
        row = {
            "update": state.updates,
            "steps": state.updates * self._settings.run.batch,
            "episodes": count,
            "mean_return": float(ended.returns.mean()) if count else math.nan,
            "mean_length": float(ended.lengths.mean()) if count else math.nan,
            **metrics,
            "seconds": round(state.seconds, 3),
        }
        self._run.metrics.append({name: [value] for name, value in row.items()})
        if self._tensorboard:
            self._tensorboard.write(row)
        self._hold(state)
        # One more update must not leave over a tenth of the run, or five minutes, unsaved.
        if (
            state.updates - self._saved.updates >= self._settings.run.updates // 10
            or state.seconds + seconds_taken - self._saved.seconds >= CHECKPOINT_SECONDS
        ):
            self._save()
        return Progress(self.steps, self._settings.run.total_steps, row, self.agent, ended.infos)

    def _hold(self, state: TrainState) -> None:
        self.state, self.agent = state, Agent(state.policy(self._architecture), self._task)

    def _save(self) -> None:
        """The checkpoint comes first, so that an agent without one is known to be all that is left of a run."""
        if not self.state.updates:
            return
        with self._interrupts.held():
            if self.state.updates > self._saved.updates:
                save_state(self._run, self.state, self._architecture, self._settings)
                self._saved = self.state
            write_agent(self.agent, self._run.path)
