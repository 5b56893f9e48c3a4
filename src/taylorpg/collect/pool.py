"""Collecting on several cores, with the result that one would give.

Each process takes a whole rollout, so they meet once per update. As soon as the task's shared state would tell the
processes apart, this one takes over every environment.
"""

import itertools
import logging
import pickle
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle
import numpy as np

from taylorpg.collect.access import Environments
from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Ended, Episodes, Started
from taylorpg.collect.local import LocalCollector
from taylorpg.collect.ragged import real_steps
from taylorpg.collect.rollout import Rollout
from taylorpg.collect.shared import GlobalGenerators, SharedState, Unwatchable
from taylorpg.collect.worker import Worker, pickled_registry
from taylorpg.envs.failures import task_failures
from taylorpg.envs.locomotion import steps_directly
from taylorpg.envs.seeded import SeededEnvs
from taylorpg.envs.task import Task
from taylorpg.envs.user_vector import UserVectorEnvs, VectorTask
from taylorpg.envs.vector import VectorEnv
from taylorpg.errors import TaylorPGError
from taylorpg.settings import RunSettings
from taylorpg.system.limits import usable_cores
from taylorpg.system.processes import Child

_SECONDS_IF_BUSY, _SECONDS_IF_IDLE = 2, 30

log = logging.getLogger("taylorpg")


def worker_count(run: RunSettings) -> int:
    return min(run.workers or usable_cores(), run.envs)


class Pool:
    """This process is the first of the `workers`. The others begin to load on construction."""

    episodes: Episodes
    """Where the environments have got to."""

    def __init__(self, task: Task | VectorTask, run: RunSettings) -> None:
        self._task, self._run, self._all = task, run, range(run.envs)
        self._local: LocalCollector | None = None
        self._workers: dict[Child, range] = {}
        self._busy = False
        self._shared: SharedState | None = None
        self.lost_episodes = 0
        self.envs = Environments(run.envs, self._apply)
        if isinstance(task, Task):
            self._open_workers(task, 1 if task.is_jax else worker_count(run))
        self._first_shared = self._shared

    def start(self, episodes: Episodes) -> None:
        """Bring each environment to where `episodes` has it. This comes before the first `collect`."""
        self.episodes = episodes
        self._compare_workers()
        self._restart()

    def collect(self, controller: Controller, update: int) -> tuple[Rollout, Ended]:
        """The next rollout, and the episodes that ended in it."""
        self._follow_script()
        generators = GlobalGenerators()
        parts, changed = self._collect(controller, update, generators)
        if changed and self._workers and self._shared:
            # This rollout has seen several versions of what should be one, so it is undone and collected again.
            self._work_alone(f"its environments change {changed}, which they share")
            self._shared.put_back()
            generators.put_back()
            self._restart()
            parts, _ = self._collect(controller, update, generators)
        if changed:
            self.episodes, self._shared = self.episodes._replace(shares_state=True), None
        rollout = Rollout.side_by_side(parts)
        self.episodes, ended = self.episodes.after(rollout, self._run.rollout)
        return real_steps(rollout, self._run.rollout), ended

    def close(self) -> None:
        try:
            self._close_workers()
        finally:
            if self._local:
                self._local.close()

    @property
    def stepping(self) -> str:
        is_direct = isinstance(self._task, Task) and not self.episodes.as_objects and steps_directly(self._task)
        return "direct" if is_direct else "gymnasium"

    @property
    def is_isolated(self) -> bool:
        """Whether the state that the environments share is known to be as it was at first."""
        return self._shared is not None and self._shared is self._first_shared and not self._shared.changed()

    @property
    def _own(self) -> int:
        """How many environments are this process's."""
        return self._run.envs - sum(map(len, self._workers.values()))

    def _compare_workers(self) -> None:
        """A worker imports modules afresh, and so misses whatever the user's script changed in them."""
        here = self._shared.description if self._shared else {}
        try:
            for there in [worker.result() for worker in self._workers]:
                if different := next((name for name in here | there if here.get(name) != there.get(name)), None):
                    self._work_alone(f"{different.strip()} is not the same in a new process")
                    return
        except TaylorPGError as error:
            self._work_alone(f"it cannot be loaded in another ({error})")

    def _open_workers(self, task: Task, count: int) -> None:
        try:
            self._shared = SharedState(task)
            pickled = cloudpickle.dumps((task, pickled_registry())) if count > 1 else b""
        except Exception as error:
            problem = (
                "what its environments share cannot be checked"
                if isinstance(error, Unwatchable)
                else "it cannot be pickled"
            )
            if count > 1:
                self._work_alone(f"{problem} ({error})")
            return
        for start, stop in itertools.pairwise(self._run.envs * share // count for share in range(1, count + 1)):
            worker = Child(Worker, "worker")
            self._workers[worker] = range(start, stop)
            worker.call("open", pickled, sorted(self._shared.modules - {"__main__"}))

    def _restart(self) -> None:
        """Make every environment anew, and replay it to its bookmark."""
        generators, episodes, seed = GlobalGenerators(), self.episodes, self._run.seed
        self._call("start", lambda envs: (seed, episodes.bookmarks(envs), episodes.as_objects))
        if self._local:
            self._local.close()
        self._local = LocalCollector(self._open_envs(), self._task.interface, seed)
        parts = [self._local.start(episodes.bookmarks(self._all[: self._own]))]
        if self._workers:
            try:
                theirs, changed = self._results(generators)
                problem = changed and f"its environments change {changed}, which they share"
            except TaylorPGError as error:
                problem = f"it cannot be started in another ({error})"
            parts += [self._take_over(problem)] if problem else theirs
        self._note_start(parts)

    def _open_envs(self) -> VectorEnv:
        with task_failures():
            if isinstance(self._task, VectorTask):
                return UserVectorEnvs(self._task, self._run.seed)
            shared = self._shared.objects if self._shared else ()
            return SeededEnvs(self._task, self._run.seed, self._run.envs, shared, self.episodes.as_objects)

    def _collect(
        self, controller: Controller, update: int, generators: GlobalGenerators
    ) -> tuple[list[Rollout], str | None]:
        assert self._local, "start comes first"
        arguments, memory = (controller, update, self._run.rollout), self.episodes.memory
        self._call("collect", lambda envs: (*arguments, memory[envs]))
        own = self._local.collect(*arguments, memory[: self._own])
        theirs, changed = self._results(generators)
        return [own, *theirs], changed

    def _apply(self, method: str, name: str, arguments: Sequence[Any]) -> list[Any]:
        self._follow_script()
        if isinstance(self._task, Task) and not self.episodes.as_objects:
            self.episodes = self.episodes._replace(as_objects=True)
            if steps_directly(self._task):
                self._restart()
        assert self._local, "start comes first"
        # This process goes first, so that a mistake is found while no worker owes an answer.
        replies = [self._local.apply(method, name, arguments[: self._own])]
        for worker, envs in self._workers.items():
            worker.call("apply", method, name, cloudpickle.dumps(arguments[envs.start : envs.stop]))
            replies.append(pickle.loads(worker.result()))
        results, anchors = (list(itertools.chain(*column)) for column in zip(*replies, strict=True))
        self.episodes = self.episodes.anchored(anchors)
        return results

    def _follow_script(self) -> None:
        """If a callback has changed shared state, see that every environment feels it."""
        if not (self._shared and (changed := self._shared.changed())):
            return
        if self._workers:
            # The workers' episodes were played under the old state, and must be replayed under it.
            redo, own = self._shared.snapshot(), self._own
            kept = Started(np.zeros(own, bool), self.episodes.observations[:own], [None] * own)
            self._shared.put_back()
            try:
                taken = self._take_over(f"the script has changed {changed} (progress.envs would reach the workers)")
            finally:
                redo()
            self._note_start([kept, taken])
        self._watch_anew()

    def _take_over(self, reason: str) -> Started:
        assert self._local
        theirs = self._all[self._own :]
        self._work_alone(reason)
        return self._local.start(self.episodes.bookmarks(theirs))

    def _note_start(self, parts: list[Started]) -> None:
        lost, observations, anchors = zip(*parts, strict=True)
        started = Started(np.concatenate(lost), np.concatenate(observations), list(itertools.chain(*anchors)))
        if count := int(started.lost.sum()):
            self.lost_episodes += count
            log.warning(
                "%d of %d episodes could not be replayed, so new episodes start in their place and the run will "
                "differ from one never stopped. The task is a vector environment, ignores its seed, depends on "
                "something outside itself, or has episodes too long to store.",
                count,
                len(started.lost),
            )
        if isinstance(self._task, Task) and self._task.offspring:
            self._task.offspring.guard()
        self._watch_anew()
        self.episodes = self.episodes.after_start(started)

    def _watch_anew(self) -> None:
        try:
            if isinstance(self._task, Task) and self._shared and self._shared.changed():
                self._shared = SharedState(self._task)
        except Unwatchable:
            self._shared = None

    def _call(self, method: str, arguments: Callable[[range], tuple[Any, ...]]) -> None:
        self._busy = True
        for worker, envs in self._workers.items():
            worker.call(method, *arguments(envs))

    def _results(self, generators: GlobalGenerators) -> tuple[list[Any], str | None]:
        """The workers' results, and the name of any shared state that has changed in any process."""
        here = (self._shared.changed() or generators.changed()) if self._shared else None
        replies = [worker.result() for worker in self._workers]
        self._busy = False
        return [result for result, _ in replies], next(filter(None, [here, *(there for _, there in replies)]), None)

    def _work_alone(self, reason: str) -> None:
        log.warning("Stepping the task in one process, because %s. Only speed is lost.", reason)
        self._close_workers()

    def _close_workers(self) -> None:
        while self._workers:
            self._workers.popitem()[0].close(_SECONDS_IF_BUSY if self._busy else _SECONDS_IF_IDLE)
