"""Writing a run as it goes: tables after every update, and checkpoints often."""

import math
import time

from taylorpg.errors import import_extra
from taylorpg.learn.agent import Agent, write_agent
from taylorpg.learn.episodes import Ended
from taylorpg.learn.policy import Architecture
from taylorpg.learn.state import TrainState, save_state
from taylorpg.runs.files import writing
from taylorpg.runs.folder import RunFolder
from taylorpg.runs.settings import Settings

CHECKPOINT_SECONDS = 300


def tensorboard_writer_class() -> type:
    return import_extra("tensorboardX", "TensorBoard output", "tensorboardX").SummaryWriter


class Recorder:
    def __init__(
        self, run: RunFolder, task: str, architecture: Architecture, settings: Settings, start: TrainState
    ) -> None:
        self._run, self._task, self._architecture, self._settings = run, task, architecture, settings
        self._saved = start
        run.cut_tables(start.updates, start.episodes_ended)
        self._opened = time.monotonic() - start.seconds
        self._seconds_before = start.seconds
        self._tensorboard = None
        if settings.tensorboard:
            with writing(run.path / "tensorboard"):
                first_new = start.updates * settings.batch + 1
                self._tensorboard = tensorboard_writer_class()(str(run.path / "tensorboard"), purge_step=first_new)

    @property
    def seconds(self) -> float:
        """Time spent on the run, earlier parts included."""
        return time.monotonic() - self._opened

    def log(self, state: TrainState, ended: Ended, metrics: dict[str, float]) -> dict[str, float]:
        """Append one update to the tables, and return its row of metrics."""
        steps, count = state.updates * self._settings.batch, len(ended.returns)
        ends = steps - self._settings.batch + ended.offsets
        episodes = zip(ends.tolist(), ended.returns.tolist(), ended.lengths.tolist(), strict=True)
        self._run.episodes.append(("steps", "return", "length"), episodes)
        row = {
            "update": state.updates,
            "steps": steps,
            "episodes": count,
            "mean_return": float(ended.returns.mean()) if count else math.nan,
            "mean_length": float(ended.lengths.mean()) if count else math.nan,
            **metrics,
            "seconds": round(state.seconds, 3),
        }
        self._run.metrics.append(list(row), [list(row.values())])
        if self._tensorboard:
            for name, value in row.items():
                if name not in ("update", "steps") and not math.isnan(value):
                    self._tensorboard.add_scalar(name, value, steps)
        return row

    def is_due(self, state: TrainState) -> bool:
        """Whether one more update would leave over a tenth of the run, or five minutes, unsaved."""
        next_ends = 2 * state.seconds - self._seconds_before
        self._seconds_before = state.seconds
        return (
            state.updates - self._saved.updates >= self._settings.updates // 10
            or next_ends - self._saved.seconds >= CHECKPOINT_SECONDS
        )

    def save(self, state: TrainState) -> None:
        """Write the agent and then the checkpoint, so that a finished run always has its final agent."""
        if not state.updates:
            return
        write_agent(Agent(state.policy(self._architecture), self._task), self._run.path)
        if state.updates > self._saved.updates:
            save_state(self._run, state, self._architecture, self._settings)
            self._saved = state

    def close(self) -> None:
        if self._tensorboard:
            self._tensorboard.close()
