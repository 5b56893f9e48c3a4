"""Putting the loop's parts together for one call of `train` or `resume`."""

import contextlib
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from threadpoolctl import threadpool_limits

from taylorpg.collect.sources import open_pool
from taylorpg.envs.task import Task
from taylorpg.envs.user_vector import VectorTask
from taylorpg.errors import SettingError
from taylorpg.evaluation.demonstrations import is_log
from taylorpg.findings import findings_of
from taylorpg.learners import Learner, advice_on_a_slow_task, describe, make_learner, seating_for
from taylorpg.networks.agent import Agent, Origin, Summary, write_agent
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.storage.migrations import learnt_by_another_rule
from taylorpg.storage.run import AGENT_TENSORS, Checkpoint, RunFolder
from taylorpg.system.interrupts import Interrupts
from taylorpg.system.limits import usable_cores
from taylorpg.training.apart import Apart
from taylorpg.training.callbacks import Callbacks
from taylorpg.training.display import SlowTaskAdvice, progress_bar, show_findings
from taylorpg.training.memory import keep_freed_memory
from taylorpg.training.progress import Callback
from taylorpg.training.review import Review
from taylorpg.training.setup import architecture_for
from taylorpg.training.starting import IN_MEMORY, agent_to_copy, first_agent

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

    def prepare(self, start: Any = None, baseline: Any = None) -> None:
        """Store the start and the baseline's episodes, unless they are there. Give those that are objects."""
        run, settings = self.run, self.settings
        start = settings.network.init_from if start is None else start
        baseline = settings.run.baseline if baseline is None else baseline
        first = None
        if any(isinstance(x, str) and x == IN_MEMORY for x in (start, baseline)) and not run.settings_file.exists():
            raise SettingError("These settings had an init_from or a baseline in memory. In Python, pass it again.")
        if start is not None and not (run.start / AGENT_TENSORS).exists():
            task = self.task if isinstance(self.task, Task) else self.evaluated
            first = first_agent(start, self.task.name, self._architecture, settings, task)
            if baseline is None and not (is_log(start) or agent_to_copy(start, settings.optimiser.algo)):
                baseline = start
        if baseline is not None and not run.read_baseline():
            self._review.play_baseline(baseline)
        if first:
            write_agent(first, run.start)

    def carry_on(self, checkpoint: Checkpoint | None, callbacks: list[Callback], progress: bool) -> Agent:
        settings, done = self.settings, checkpoint.steps if checkpoint else 0
        architecture, is_unfinished = self._architecture, done < settings.run.total_steps
        keep_freed_memory()
        with contextlib.ExitStack() as stack:
            # Workers have one BLAS thread, and the same arithmetic here keeps a seed's result the same.
            stack.enter_context(threadpool_limits(1, user_api="blas"))
            heading = f"{settings.describe(self.task.name)}\n{describe(architecture, settings)}"
            bar = (
                stack.enter_context(progress_bar(heading, settings, done, self.run.baseline_return()))
                if progress and is_unfinished
                else None
            )
            seating, beside = seating_for(settings), self.evaluated if settings.run.eval_every else None
            collector = open_pool(self.task, settings.run, beside, seating) if is_unfinished else None
            if collector:
                stack.callback(collector.close)
            # JAX loads here, while the workers start.
            from taylorpg.training.loop import train_to_the_end
            from taylorpg.training.periodic import PeriodicEvaluation
            from taylorpg.training.record import Recorder
            from taylorpg.training.state import first_state, load_state, read_journals

            cores = min(settings.run.workers or usable_cores(), usable_cores())
            learner = make_learner(
                architecture, settings, stack.enter_context(ThreadPoolExecutor(cores)) if cores > 1 else None
            )
            if checkpoint:
                state = load_state(self.run, checkpoint, learner, architecture, settings)
            else:
                state = first_state(self.run, learner, architecture, settings)
            agent_of, unsaved = partial(self._agent, learner), tuple[str, ...]()
            recorder = stack.enter_context(Recorder(self.run, settings, state, agent_of, self.interrupts))
            if collector:
                read_journals(self.run, state)
                advice = SlowTaskAdvice(collector, advice_on_a_slow_task(architecture, settings))
                displays: list[Callback] = [bar, advice] if bar else [advice]
                watchers = Callbacks(self.run, callbacks, displays, lambda: collector.is_untouched)
                missing = (*watchers.say_which_are_missing(), *_say_if_the_rule_has_changed(checkpoint))
                unsaved = (*_say_what_is_unsaved(state), *missing)
                evaluation = PeriodicEvaluation(self.evaluated, settings.run, agent_of)
                train_to_the_end(collector, learner, recorder, evaluation, watchers)
        self.interrupts.check()
        steps = recorder.steps
        agent = self._review.shipped(recorder.agent, steps)
        agent.summary = Summary(
            steps,
            self.run.final_return(steps),
            steps / recorder.state.seconds,
            done,
            collector.lost_episodes if collector else 0,
            unsaved,
            collector.stepping if collector else None,
            bool(collector and collector.is_isolated),
            self.run.baseline_return(),
            self.run.read_review(steps).get("return"),
            tuple(findings_of(self.run, settings, steps)),
        )
        if progress and collector:
            show_findings(agent.summary)
        return agent

    @property
    def _review(self) -> Review:
        apart = Apart(self.evaluated, self.settings.run) if self.evaluated else None
        return Review(self.run, apart, self.settings.task.limits)

    @cached_property
    def _architecture(self) -> Architecture:
        return architecture_for(self.task, self.settings)

    def _agent(self, learner: Learner, state: "TrainState") -> Agent:
        origin = Origin(None, self.settings.task, state.episodes.anchor_attributes[0].tobytes())
        return Agent(learner.policy(state.learner), self.task.name, origin=origin)


def _say_what_is_unsaved(state: "TrainState") -> tuple[str, ...]:
    if unsaved := tuple(state.episodes.unsaved_state()):
        log.warning(
            "The checkpoint cannot hold %s, which outlives the task's reset. The run carries on, but may not be "
            "exactly the same as one never stopped.",
            " or ".join(unsaved),
        )
    return unsaved


def _say_if_the_rule_has_changed(checkpoint: Checkpoint | None) -> tuple[str, ...]:
    if not (checkpoint and learnt_by_another_rule(checkpoint.info)):
        return ()
    log.warning(
        "This run was begun by release 0.3.0, whose learning rule has changed since. It keeps its networks and "
        "carries on under today's rule. To have one rule throughout, train anew."
    )
    return ("the learning rule of 0.3.0",)
