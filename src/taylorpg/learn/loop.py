"""The training loop, which PPO and TRPO share."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from taylorpg.envs.task import Task
from taylorpg.errors import RunError
from taylorpg.learn.agent import Agent, Summary
from taylorpg.learn.collect import Collector
from taylorpg.learn.interrupts import Interrupts
from taylorpg.learn.limits import worker_count
from taylorpg.learn.policy import Architecture
from taylorpg.learn.pool import Pool
from taylorpg.learn.record import Recorder
from taylorpg.learn.state import TrainState
from taylorpg.runs.folder import RunFolder
from taylorpg.runs.settings import Settings

log = logging.getLogger("taylorpg")


@dataclass(frozen=True)
class Progress:
    """What a callback gets after each update."""

    steps: int
    total_steps: int
    metrics: dict[str, float]
    """The update's row of metrics.csv, with NaN for an empty cell."""
    agent: Agent


Callback = Callable[[Progress], bool | None]
"""Returns False to save and stop."""


class Training:
    """Takes `state` to the end of the run. However that stops, the last whole update is saved."""

    def __init__(
        self, run: RunFolder, task: Task, architecture: Architecture, settings: Settings, state: TrainState
    ) -> None:
        self._run, self._task, self._architecture, self._settings = run, task, architecture, settings
        self._state = state
        self._restarted = 0
        self._interrupts = Interrupts()
        self._recorder = Recorder(run, task.name, architecture, settings, state)

    def finish(self, callbacks: Sequence[Callback]) -> Agent:
        settings, resumed_from = self._settings, self._steps
        with self._interrupts.caught(), contextlib.closing(self._recorder):
            try:
                if self._state.updates < settings.updates:
                    pool = Pool(self._task, settings.seed, settings.envs, worker_count(settings))
                    with contextlib.closing(pool):
                        self._train(pool, callbacks)
            except BaseException as error:
                self._save_after(error)
                raise
            self._save()
            self._interrupts.check()
        speed = self._steps / self._state.seconds
        return self._agent(
            Summary(self._steps, self._run.final_return(self._steps), speed, resumed_from, self._restarted)
        )

    def _train(self, collector: Collector, callbacks: Sequence[Callback]) -> None:
        # JAX loads here, while the workers start.
        from taylorpg.learn.update.learner import Learner

        settings = self._settings
        self._restore(collector)
        with ThreadPoolExecutor(1) as second_thread:
            learner = Learner(self._architecture, settings, second_thread if worker_count(settings) > 1 else None)
            while self._state.updates < settings.updates:
                self._interrupts.check()
                rollout = collector.collect(
                    self._state.policy(self._architecture), self._state.updates, settings.rollout
                )
                state, ended, metrics = learner.update(self._state, rollout)
                state = replace(state, seconds=self._recorder.seconds)
                row = self._recorder.log(state, ended, metrics)
                self._state = state
                if self._recorder.is_due(state):
                    self._save()
                progress = Progress(self._steps, settings.total_steps, row, self._agent())
                answers = [callback(progress) for callback in callbacks]
                if any(answer is False or answer is np.False_ for answer in answers):
                    return

    def _restore(self, collector: Collector) -> None:
        lost, observations = collector.restore(self._state.episodes)
        self._state = replace(self._state, episodes=self._state.episodes.restarting(lost, observations))
        self._restarted = int(lost.sum())
        if self._restarted:
            log.warning(
                "%d of %d episodes could not be replayed, so new episodes start in their place and the run will "
                "differ from one never stopped. The task ignores its seed, or its episodes are too long to store.",
                self._restarted,
                len(lost),
            )

    def _save(self) -> None:
        with self._interrupts.held():
            self._recorder.save(self._state)

    def _save_after(self, error: BaseException) -> None:
        try:
            self._save()
        except RunError as failure:
            if not isinstance(error, RunError):
                log.warning("%s", failure)

    def _agent(self, summary: Summary | None = None) -> Agent:
        return Agent(self._state.policy(self._architecture), self._task.name, summary)

    @property
    def _steps(self) -> int:
        return self._state.updates * self._settings.batch
