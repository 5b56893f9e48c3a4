"""Collecting on several cores, with the result that one would give.

Each process takes a whole rollout, so they meet once per update. As soon as the task's shared state would tell the
processes apart, this one takes over every environment.
"""

import contextlib
import itertools
import logging
import pickle
import time
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np

from taylorpg.collect.access import Environments
from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Ended, Episodes, Started
from taylorpg.collect.independence import Findings, examine, is_known_to_be_independent, trial_length
from taylorpg.collect.local import LocalCollector
from taylorpg.collect.ragged import real_steps
from taylorpg.collect.rollout import Rollout
from taylorpg.collect.shared import GlobalGenerators, SharedState
from taylorpg.collect.workers import Workers
from taylorpg.envs.failures import task_failures
from taylorpg.envs.locomotion import steps_directly
from taylorpg.envs.seeded import SeededEnvs
from taylorpg.envs.task import Task
from taylorpg.envs.user_vector import UserVectorEnvs, VectorTask
from taylorpg.envs.vector import VectorEnv
from taylorpg.errors import TaskError, TaylorPGError
from taylorpg.seeding import ONE_PLAYER, Seating
from taylorpg.settings import RunSettings
from taylorpg.system.limits import usable_cores

_MOST_WAITING_WORKERS = 16

log = logging.getLogger("taylorpg")


def worker_count(run: RunSettings) -> int:
    return min(run.workers or usable_cores(), run.envs)


class Pool:
    """A `Collector` for any task. This process is the first of the `workers`, and the others load on construction.

    Args:
        evaluated: What `eval_every` plays, if not `task`.
    """

    episodes: Episodes

    def __init__(
        self, task: Task | VectorTask, run: RunSettings, evaluated: Task | None = None, seating: Seating = ONE_PLAYER
    ) -> None:
        self._seating = seating
        self._task, self._run, self._evaluated, self._all = task, run, evaluated, range(run.envs)
        self._local: LocalCollector | None = None
        self._workers, self._findings = Workers(), Findings()
        self._shared = SharedState(task if isinstance(task, Task) else None)
        self._can_resimulate, self._made = True, Task.environments_made
        self._has_followed_script, self.lost_episodes, self.seconds = False, 0, 0.0
        self.envs = Environments(run.envs, self._apply)
        if isinstance(task, Task) and not task.is_jax and (count := worker_count(run)) > 1:
            self._open_workers(task, count)

    def start(self, episodes: Episodes) -> None:
        self._compare_workers()
        if isinstance(self._task, Task):
            self._examine(self._task)
            self._add_workers_that_wait(self._task)
        # Stepping MuJoCo directly gives no info until an episode ends.
        as_objects = bool(episodes.as_objects or self._task.settings.limits)
        shares_state = bool(episodes.shares_state or self._findings.is_noisy)
        self.episodes = episodes._replace(as_objects=as_objects, shares_state=shares_state)
        self._warn_of_lost(self._restart())

    def collect(self, controller: Controller, update: int) -> tuple[Rollout, Ended]:
        self._follow_script()
        if self._has_one_world and self._made != Task.environments_made:
            self._mend_episode()
        generators, began = GlobalGenerators(), time.perf_counter()
        parts, changed = self._collect(controller, update, generators)
        self.seconds += time.perf_counter() - began
        if changed and self._workers:
            # This rollout has seen several versions of what should be one, so it is undone and collected again.
            self._work_alone(f"its environments change {changed}, which they share")
            self._shared.put_back()
            generators.put_back()
            self._warn_of_lost(self._restart())
            parts, _ = self._collect(controller, update, generators)
        if changed:
            self.episodes = self.episodes._replace(shares_state=True)
            self._shared.stop()
        rollout, self._made = Rollout.side_by_side(parts), Task.environments_made
        self.episodes, ended = self.episodes.after(rollout, self._run.rollout)
        return real_steps(rollout, self._run.rollout), ended

    def close(self) -> None:
        try:
            self._workers.close()
        finally:
            if self._local:
                self._local.close()

    @property
    def stepping(self) -> str:
        is_direct = isinstance(self._task, Task) and not self.episodes.as_objects and steps_directly(self._task)
        return "direct" if is_direct else "gymnasium"

    @property
    def is_isolated(self) -> bool:
        return self._findings.repeats and self._shared.is_as_at_first

    @property
    def is_untouched(self) -> bool:
        return self._shared.is_watched and not (self._has_followed_script or self._shared.changed())

    @property
    def _own(self) -> int:
        """How many environments are this process's."""
        return self._run.envs - self._workers.envs

    @property
    def _has_one_world(self) -> bool:
        """Whether any other environment, such as an evaluation's, may act on the world of the run's only one."""
        return self._run.envs == 1 and (self._findings.disturbs or self._findings.is_noisy)

    def _open_workers(self, task: Task, count: int) -> None:
        if self._shared.problem:
            self._work_alone(f"what its environments share cannot be checked ({self._shared.problem})")
            return
        edges = [self._run.envs * share // count for share in range(1, count + 1)]
        try:
            self._workers.open(task, self._shared.reach.imports, edges)
        except pickle.PicklingError as error:
            self._work_alone(f"it cannot be pickled ({error})")

    def _compare_workers(self) -> None:
        """A worker imports modules afresh, and so misses whatever the user's script changed in them."""
        here = self._shared.reach.description
        try:
            for there in self._workers.results():
                if different := next((name for name in here | there if here.get(name) != there.get(name)), None):
                    self._work_alone(f"{different.strip()} is not the same in a new process")
                    return
        except TaylorPGError as error:
            self._work_alone(f"it cannot be loaded in another ({error})")

    def _examine(self, task: Task) -> None:
        run = self._run
        if is_known_to_be_independent(task):
            self._findings = Findings(repeats=True)
        elif run.envs > 1 or run.eval_every:
            self._findings = examine(task, (run.envs == 1 and self._evaluated) or task, run, self._shared)
        if self._findings.disturbs and run.envs > 1:
            raise TaskError(
                "The task's environments disturb each other: stepping or resetting one changed another's episode. "
                "They share a world, such as a module's variable, a simulator's default connection or a device. "
                "Give each its own, or set envs=1 (--envs 1)."
            )
        if self._findings.ignores_seed:
            log.warning(
                "The task ignores its seed, so every environment and every seed plays the same episodes. In reset, "
                "call super().reset(seed=seed), and draw from self.np_random."
            )
        if self._workers and not self._findings.repeats and self._is_same_in_new_processes(task):
            self._work_alone(
                "each environment leaves something in its process, such as a cache, that the next one feels"
            )

    def _add_workers_that_wait(self, task: Task) -> None:
        """Unless `workers` was given, or the task has been found to need one process."""
        count = min(self._run.envs, _MOST_WAITING_WORKERS)
        if self._findings.waits and self._workers and self._run.workers is None and count > worker_count(self._run):
            self._workers.close()
            self._open_workers(task, count)
            self._compare_workers()

    def _is_same_in_new_processes(self, task: Task) -> bool:
        """If so, what made two environments differ here was no noise."""
        with contextlib.closing(Workers()) as pair, contextlib.suppress(TaylorPGError, pickle.PicklingError):
            pair.open(task, self._shared.reach.imports, [0, 0, 0])
            pair.results()
            first, second = pair.in_turn("first_trial", lambda _: (trial_length(self._run),))
            return np.array_equal(first, second, equal_nan=True)
        return False

    def _mend_episode(self) -> None:
        """Re-simulate the episode that another environment has spoilt, or else begin a new one."""
        if not self._can_resimulate:
            self.episodes = self.episodes._replace(actions=self.episodes.actions[:0])
        if self._restart() and self._can_resimulate:
            self._can_resimulate = False
            log.warning(
                "An evaluation may act on the same world as training, and the task does not repeat itself. So after "
                "each one, the episode under way is dropped and a new one begins. Keep eval_every well above an "
                "episode's length."
            )

    def _restart(self) -> int:
        """Make every environment anew and re-simulate it to its bookmark. Returns how many episodes were lost."""
        generators, episodes, seed = GlobalGenerators(), self.episodes, self._run.seed
        self._workers.call("start", lambda envs: (seed, self._seating, episodes.bookmarks(envs), episodes.as_objects))
        if self._local:
            self._local.close()
        self._local = LocalCollector(self._open_envs(), self._task.interface, seed, [*self._task.settings.limits])
        parts = [self._local.start(episodes.bookmarks(self._all[: self._own]))]
        if self._workers:
            try:
                theirs, changed = self._results(generators)
                problem = changed and f"its environments change {changed}, which they share"
            except TaylorPGError as error:
                problem = f"it cannot be started in another ({error})"
            parts += [self._take_over(problem)] if problem else theirs
        return self._note_start(parts)

    def _open_envs(self) -> VectorEnv:
        task, run = self._task, self._run
        with task_failures():
            if isinstance(task, VectorTask):
                return UserVectorEnvs(task, run.seed)
            shared, as_objects = self._shared.reach.objects, self.episodes.as_objects
            return SeededEnvs(task, run.seed, run.envs, shared, as_objects, self._has_one_world, self._seating)

    def _collect(
        self, controller: Controller, update: int, generators: GlobalGenerators
    ) -> tuple[list[Rollout], str | None]:
        assert self._local, "start comes first"
        arguments, memory = (controller, update, self._run.rollout), self.episodes.memory
        pickled = cloudpickle.dumps(arguments) if self._workers else b""
        self._workers.call("collect", lambda envs: (pickled, memory[envs]))
        own = self._local.collect(*arguments, memory[: self._own])
        theirs, changed = self._results(generators)
        return [own, *theirs], changed

    def _apply(self, method: str, name: str, arguments: Sequence[Any]) -> list[Any]:
        self._follow_script()
        if isinstance(self._task, Task) and not self.episodes.as_objects:
            self.episodes = self.episodes._replace(as_objects=True)
            if steps_directly(self._task):
                self._warn_of_lost(self._restart())
        assert self._local, "start comes first"
        # This process goes first, so that a mistake is found while no worker owes an answer.
        own = self._local.apply(method, name, arguments[: self._own])
        theirs = self._workers.in_turn(
            "apply", lambda envs: (method, name, cloudpickle.dumps(arguments[envs.start : envs.stop]))
        )
        results, anchors = (
            list(itertools.chain(*column)) for column in zip(own, *map(pickle.loads, theirs), strict=True)
        )
        self.episodes = self.episodes.anchored(anchors)
        return results

    def _follow_script(self) -> None:
        """If a callback has changed shared state, see that every environment feels it."""
        if not (changed := self._shared.changed()):
            return
        self._has_followed_script = True
        if self._workers:
            # The workers' episodes were played under the old state, and must be re-simulated under it.
            redo, own = self._shared.snapshot(), self._own
            kept = Started(np.zeros(own, bool), self.episodes.observations[:own], [None] * own)
            self._shared.put_back()
            try:
                taken = self._take_over(f"the script has changed {changed} (progress.envs would reach the workers)")
            finally:
                redo()
            self._warn_of_lost(self._note_start([kept, taken]))
        self._shared.renew()

    def _take_over(self, reason: str) -> Started:
        assert self._local
        theirs = self._all[self._own :]
        self._work_alone(reason)
        return self._local.start(self.episodes.bookmarks(theirs))

    def _note_start(self, parts: list[Started]) -> int:
        lost, observations, anchors = zip(*parts, strict=True)
        started = Started(np.concatenate(lost), np.concatenate(observations), list(itertools.chain(*anchors)))
        if isinstance(self._task, Task) and self._task.offspring:
            self._task.offspring.guard()
        self._shared.renew()
        self.episodes, self._made = self.episodes.after_start(started), Task.environments_made
        self.lost_episodes += (count := int(started.lost.sum()))
        return count

    def _warn_of_lost(self, count: int) -> None:
        if count:
            log.warning(
                "%d of %d episodes could not be re-simulated, so new episodes start in their place and the run will "
                "differ from one never stopped. The task is a vector environment, ignores its seed, depends on "
                "something outside itself, or has episodes too long to store.",
                count,
                self._run.envs,
            )

    def _results(self, generators: GlobalGenerators) -> tuple[list[Any], str | None]:
        """The workers' results, and the name of any shared state that has changed in any process."""
        here = (self._shared.changed() or generators.changed()) if self._shared.is_watched else None
        replies = self._workers.results()
        return [result for result, _ in replies], next(filter(None, [here, *(there for _, there in replies)]), None)

    def _work_alone(self, reason: str) -> None:
        log.warning("Stepping the task in one process, because %s.", reason)
        self._workers.close()
