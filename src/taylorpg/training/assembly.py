"""Putting the loop's parts together for one call of `train` or `resume`."""

import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from taylorpg.collect.pool import worker_count
from taylorpg.collect.sources import open_pool
from taylorpg.envs.task import Task
from taylorpg.envs.user_vector import VectorTask
from taylorpg.networks.agent import Agent, Origin, Summary
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.storage.run import Checkpoint, RunFolder
from taylorpg.system.interrupts import Interrupts
from taylorpg.training.display import progress_bar
from taylorpg.training.progress import Callback
from taylorpg.training.setup import architecture_for

if TYPE_CHECKING:
    from taylorpg.training.state import TrainState

log = logging.getLogger("taylorpg")


@dataclass(frozen=True)
class Assembly:
    run: RunFolder
    task: Task | VectorTask
    settings: Settings
    evaluated: Task | None
    interrupts: Interrupts

    def carry_on(self, checkpoint: Checkpoint | None, callbacks: list[Callback], progress: bool) -> Agent:
        settings, done = self.settings, checkpoint.steps if checkpoint else 0
        architecture, is_unfinished = self._architecture, done < settings.run.total_steps
        with contextlib.ExitStack() as stack:
            # Workers have one BLAS thread, and the same arithmetic here keeps a seed's result the same.
            stack.enter_context(threadpool_limits(1, user_api="blas"))
            if progress:
                callbacks = [stack.enter_context(progress_bar(self.task.name, settings, done)), *callbacks]
            pool = (
                stack.enter_context(contextlib.closing(open_pool(self.task, settings.run))) if is_unfinished else None
            )
            # JAX loads here, while the workers start.
            from taylorpg.training.learner import Learner
            from taylorpg.training.loop import train_to_the_end
            from taylorpg.training.periodic import PeriodicEvaluation
            from taylorpg.training.record import Recorder
            from taylorpg.training.state import load_state
            from taylorpg.training.transfer import transferred

            state = load_state(self.run, checkpoint, architecture, settings)
            if checkpoint is None and settings.network.init_from:
                state = transferred(state, architecture, settings)
            unsaved = _say_what_is_unsaved(state) if is_unfinished else ()
            recorder = stack.enter_context(Recorder(self.run, settings, state, self._agent, self.interrupts))
            if pool:
                thread = stack.enter_context(ThreadPoolExecutor(1)) if worker_count(settings.run) > 1 else None
                evaluation = PeriodicEvaluation(self.evaluated, settings.run, self._agent)
                train_to_the_end(pool, Learner(architecture, settings, thread), recorder, evaluation, callbacks)
        self.interrupts.check()
        agent, steps, lost = recorder.agent, recorder.steps, pool.lost_episodes if pool else 0
        agent.summary = Summary(
            steps,
            self.run.final_return(steps),
            steps / recorder.state.seconds,
            done,
            lost,
            unsaved,
            pool.stepping if pool else None,
            bool(pool and pool.is_isolated),
        )
        return agent

    @cached_property
    def _architecture(self) -> Architecture:
        return architecture_for(self.task, self.settings)

    def _agent(self, state: "TrainState") -> Agent:
        origin = Origin(None, self.settings.task, state.episodes.anchor_attributes[0].tobytes())
        return Agent(state.policy(self._architecture), self.task.name, origin=origin)


def _say_what_is_unsaved(state: "TrainState") -> tuple[str, ...]:
    if unsaved := tuple(state.episodes.unsaved_state()):
        log.warning(
            "The checkpoint cannot hold %s, which outlives the task's reset. The run carries on, but may not be "
            "exactly the same as one never stopped.",
            " or ".join(unsaved),
        )
    return unsaved
