"""Writing a run as it goes: tables after every update, and checkpoints often."""

import logging
import math
import time
from collections.abc import Callable, Mapping

import numpy as np

from taylorpg.collect.episodes import Ended, Episodes
from taylorpg.errors import RunError
from taylorpg.evaluation.playing import Evaluation, info_means
from taylorpg.findings import keeps
from taylorpg.networks.agent import Agent, write_agent
from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tables import column_for
from taylorpg.storage.tensorboard import TensorBoard
from taylorpg.system.interrupts import Interrupts
from taylorpg.training.state import TrainState, save_state

CHECKPOINT_SECONDS = 300
MAX_INFO_COLUMNS = 32

log = logging.getLogger("taylorpg")


class Recorder:
    """Holds the last whole update. As a context it saves that on the way out, and gives any exception its `agent`."""

    def __init__(
        self,
        run: RunFolder,
        settings: Settings,
        start: TrainState,
        agent_of: Callable[[TrainState], Agent],
        interrupts: Interrupts,
    ) -> None:
        self._run, self._settings, self._agent_of, self._interrupts = run, settings, agent_of, interrupts
        self.state, self.agent, self._saved = start, agent_of(start), start
        self.total_steps = settings.run.total_steps
        run.cut_tables(start.updates, start.episodes_ended, self.steps)
        self._best = max(map(self._merit, run.evaluations.rows()), default=-math.inf)
        self._info_columns = {name for name in next(run.metrics.rows(), ()) if name.startswith("info_")}
        self._opened, self._seconds_taken = time.monotonic() - start.seconds, 0.0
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
        return self.steps >= self.total_steps

    def record(
        self, state: TrainState, ended: Ended, metrics: dict[str, float], evaluation: Evaluation | None
    ) -> dict[str, float]:
        """Append one update to the tables, and return its row of metrics."""
        if not (np.isfinite(state.episodes.returns).all() and np.isfinite(ended.returns).all()):
            raise RunError(
                f"An episode's return is not finite in update {state.updates}. Scale the task's rewards down."
            )
        count, seconds = len(ended.returns), time.monotonic() - self._opened
        state = state._replace(seconds=seconds, episodes_ended=state.episodes_ended + count)
        steps, agent = state.updates * self._settings.run.batch, self._agent_of(state)
        episodes = {"steps": self.steps + ended.offsets, "return": ended.returns, "length": ended.lengths}
        self._run.episodes.append({name: column.tolist() for name, column in episodes.items()})
        from_infos = self._columns(*info_means(ended.infos))
        row = {
            "update": state.updates,
            "steps": steps,
            "episodes": count,
            "mean_return": float(ended.returns.mean()) if count else math.nan,
            "mean_length": float(ended.lengths.mean()) if count else math.nan,
            **{name: float(f"{float(value):.6g}") for name, value in metrics.items()},
            **from_infos,
            "seconds": round(seconds, 3),
        }
        self._run.metrics.append_row(row, widen_for=from_infos)
        if self._tensorboard:
            self._tensorboard.write(row)
        if evaluation:
            self._record_evaluation(steps, agent, evaluation)
        self._seconds_taken, self.state, self.agent = seconds - self.state.seconds, state, agent
        return row

    def save_if_due(self, episodes: Episodes) -> None:
        """One more update must not leave over a tenth of the run, or five minutes, unsaved."""
        state = self.state = self.state._replace(episodes=episodes)
        if (
            state.updates - self._saved.updates >= self._settings.run.updates // 10
            or state.seconds + self._seconds_taken - self._saved.seconds >= CHECKPOINT_SECONDS
        ):
            self._save()

    def _record_evaluation(self, steps: int, agent: Agent, result: Evaluation) -> None:
        from_infos = self._columns(result.success_rate, result.info)
        sums = {column_for("sum", name): result.info_sums.get(name, 0.0) for name in self._settings.task.limits}
        row = {
            "steps": steps,
            "mean_return": result.mean_return,
            **sums,
            **from_infos,
            "mean_length": result.mean_length,
        }
        if self._merit(row) > self._best:
            with self._interrupts.held():
                write_agent(agent, self._run.best)
            self._best = self._merit(row)
        self._run.evaluations.append_row(row, widen_for=from_infos)
        self._run.evaluations.sync()
        if self._tensorboard:
            self._tensorboard.write(row, prefix="eval/")

    def _merit(self, evaluation: Mapping[str, float]) -> float:
        """An agent that breaks a limit is never the best."""
        is_kept = all(keeps(x, evaluation[column_for("sum", name)]) for name, x in self._settings.task.limits.items())
        return evaluation["mean_return"] if is_kept else -math.inf

    def _columns(self, success_rate: float | None, means: Mapping[str, float]) -> dict[str, float]:
        columns = {} if success_rate is None else {"success_rate": success_rate}
        for key, value in means.items():
            name = column_for("info", key)
            if name in self._info_columns or len(self._info_columns) < MAX_INFO_COLUMNS:
                self._info_columns.add(name)
                columns[name] = value
        return columns

    def _save(self) -> None:
        """The checkpoint comes first, so that an agent without one is known to be all that is left of a run."""
        if not self.state.updates:
            return
        with self._interrupts.held():
            if self.state.updates > self._saved.updates:
                save_state(self._run, self.state, self.agent.policy.architecture, self._settings)
                self._saved = self.state
            write_agent(self.agent, self._run.path)
