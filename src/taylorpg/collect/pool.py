"""Collecting on several cores, with the result that one would give.

Each process takes a whole rollout, so they meet once per update. As soon as the task's shared state would tell the
processes apart, this one takes over every environment.
"""

import dataclasses
import itertools
import logging
from typing import Any

import cloudpickle
import gymnasium as gym
import numpy as np

from taylorpg.collect.episodes import Ended, Episodes, Started
from taylorpg.collect.local import LocalCollector
from taylorpg.collect.rollout import Rollout
from taylorpg.collect.shared import GlobalGenerators, SharedState, Unwatchable
from taylorpg.collect.worker import Worker
from taylorpg.envs.failures import task_failures
from taylorpg.envs.seeded import SeededEnvs
from taylorpg.envs.task import Task
from taylorpg.errors import TaylorPGError
from taylorpg.networks.policy import Policy
from taylorpg.settings import RunSettings
from taylorpg.system.limits import usable_cores
from taylorpg.system.processes import Child

_SECONDS_IF_BUSY, _SECONDS_IF_IDLE = 2, 30

log = logging.getLogger("taylorpg")


def worker_count(run: RunSettings) -> int:
    return min(run.workers or usable_cores(), run.envs)


class Pool:
    """This process is the first of the `workers`. The others begin to load on construction."""

    def __init__(self, task: Task, run: RunSettings) -> None:
        self._task, self._run, self._all = task, run, range(run.envs)
        self._local: LocalCollector | None = None
        self._workers: dict[Child, range] = {}
        self._busy = False
        self.lost_episodes = 0
        self._shared: SharedState | None = None
        count = worker_count(run)
        try:
            self._shared = SharedState(task)
            pickled = cloudpickle.dumps((_registry(), task)) if count > 1 else b""
        except Exception as error:
            problem = (
                "what its environments share cannot be checked"
                if isinstance(error, Unwatchable)
                else "it cannot be pickled"
            )
            if count > 1:
                self._work_alone(f"{problem} ({error})")
            return
        for start, stop in itertools.pairwise(run.envs * share // count for share in range(1, count + 1)):
            worker = Child(Worker, "worker")
            self._workers[worker] = range(start, stop)
            worker.call("open", pickled, sorted(self._shared.modules - {"__main__"}))

    def start(self, episodes: Episodes) -> Episodes:
        """Bring each environment to where `episodes` has it. This comes before the first `collect`."""
        self._compare_workers()
        generators = GlobalGenerators()
        self._call("start", lambda envs: (self._run.seed, episodes.bookmarks(envs)))
        parts = [self._new_local().start(episodes.bookmarks(self._all[: self._own]))]
        if self._workers:
            try:
                theirs, changed = self._results(generators)
                problem = changed and f"its environments change {changed}, which they share"
            except TaylorPGError as error:
                problem = f"it cannot be started in another ({error})"
            parts += self._take_over(problem, episodes) if problem else theirs
        return self._after_start(episodes, parts)

    def collect(self, policy: Policy, update: int, episodes: Episodes) -> tuple[Rollout, Episodes, Ended]:
        """The next rollout, the episodes after it, and those that ended in it."""
        assert self._local, "start comes first"
        episodes = self._follow_script(episodes)
        generators, arguments = GlobalGenerators(), (policy, update, self._run.rollout)
        self._call("collect", lambda _: arguments)
        own = self._local.collect(*arguments)
        theirs, changed = self._results(generators)
        if changed and self._workers and self._shared:
            # This rollout has seen several versions of what should be one, so it is undone and collected again.
            self._work_alone(f"its environments change {changed}, which they share")
            self._shared.put_back()
            generators.put_back()
            self._local.close()
            episodes = self._after_start(episodes, [self._new_local().start(episodes.bookmarks(self._all))])
            own, theirs = self._local.collect(*arguments), []
        if changed:
            episodes, self._shared = episodes._replace(shares_state=True), None
        rollout = Rollout.side_by_side([own, *theirs])
        return rollout, *episodes.after(rollout)

    def close(self) -> None:
        try:
            self._close_workers()
        finally:
            if self._local:
                self._local.close()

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

    def _follow_script(self, episodes: Episodes) -> Episodes:
        """If a callback has changed shared state, see that every environment feels it."""
        if not (self._shared and (changed := self._shared.changed())):
            return episodes
        if self._workers:
            # The workers' episodes were played under the old state, and must be replayed under it.
            redo, own = self._shared.snapshot(), self._own
            self._shared.put_back()
            try:
                kept = Started(np.zeros(own, bool), episodes.observations[:own], [None] * own)
                parts = [kept, *self._take_over(f"the script has changed {changed}", episodes)]
            finally:
                redo()
            return self._after_start(episodes, parts)
        self._watch_anew()
        return episodes

    def _take_over(self, reason: str, episodes: Episodes) -> list[Started]:
        assert self._local
        theirs = self._all[self._own :]
        self._work_alone(reason)
        return [self._local.start(episodes.bookmarks(theirs))]

    def _after_start(self, episodes: Episodes, parts: list[Started]) -> Episodes:
        lost, observations, anchors = zip(*parts, strict=True)
        started = Started(np.concatenate(lost), np.concatenate(observations), list(itertools.chain(*anchors)))
        if count := int(started.lost.sum()):
            self.lost_episodes += count
            log.warning(
                "%d of %d episodes could not be replayed, so new episodes start in their place and the run will "
                "differ from one never stopped. The task ignores its seed, depends on something outside itself, "
                "or has episodes too long to store.",
                count,
                len(started.lost),
            )
        if self._task.offspring:
            self._task.offspring.guard()
        self._watch_anew()
        return episodes.after_start(started)

    def _watch_anew(self) -> None:
        try:
            if self._shared and self._shared.changed():
                self._shared = SharedState(self._task)
        except Unwatchable:
            self._shared = None

    def _new_local(self) -> LocalCollector:
        with task_failures():
            envs = SeededEnvs(self._task, self._run.seed, self._run.envs, self._shared.objects if self._shared else ())
        self._local = LocalCollector(envs, self._run.seed)
        return self._local

    def _call(self, method: str, arguments: Any) -> None:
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


def _registry() -> dict[str, Any]:
    """Gymnasium's registry, with classes from the user's script in place of their names."""
    registry = dict(gym.registry)
    for name, spec in registry.items():
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            creator: Any = gym.envs.registration.load_env_creator(spec.entry_point)
            registry[name] = dataclasses.replace(spec, entry_point=creator)
    return registry
