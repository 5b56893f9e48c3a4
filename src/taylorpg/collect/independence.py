"""A test of whether one environment's steps and resets change another's episodes.

It looks only at what the environments return, so it also finds a world that they share in native code or in another
process. One environment plays the same short trial with the other at rest and with the other at play. Generators are
held still meanwhile, since environments may draw from the same one and still be sound.
"""

import contextlib
import functools
import time
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from jaxtyping import Float

from taylorpg.collect.reach import Reach, Unwatchable
from taylorpg.collect.shared import GlobalGenerators, SharedState
from taylorpg.collect.trials import Generators, RandomPlay, Row, Stopwatch, states_of
from taylorpg.envs.attributes import Attributes
from taylorpg.envs.failures import close_env, task_failures
from taylorpg.envs.task import Task
from taylorpg.errors import TaskError
from taylorpg.settings import RunSettings

MIN_TRIAL, MAX_TRIAL = 16, 128
_ROUNDS, _FULL_ROUNDS = 20, 6
# The steps of one environment's episode before which the other is reset.
_RESETS_AT = (0, 3, 9, 27, 81)
_KNOWN_TO_BE_INDEPENDENT = ("gymnasium.", "ale_py.", "taylorpg.")

Trial = Float[np.ndarray, "length size+2"]


class Findings(NamedTuple):
    disturbs: bool = False
    repeats: bool = False
    """Whether a second new environment played just what the first had."""
    is_noisy: bool = False
    """Whether something that no generator of ours holds makes the trials differ, which could hide a disturbance."""
    ignores_seed: bool = False
    """Whether it is random, and yet plays the same episodes under any seed."""
    waits: bool = False
    """Whether its steps mostly wait, so that many can be taken side by side on one core."""


def trial_length(run: RunSettings) -> int:
    """A run on a slow simulator is short, and so are its trials."""
    return int(np.clip(min(run.batch // 16, run.total_steps // 500), MIN_TRIAL, MAX_TRIAL))


def is_known_to_be_independent(task: Task) -> bool:
    """A JAX task has no state, and the tasks that we and Gymnasium register keep theirs to themselves."""
    modules = (getattr(code, "__module__", None) or "" for code in (task.creator, *task.classes))
    return task.is_jax or (task.spec is not None and all(name.startswith(_KNOWN_TO_BE_INDEPENDENT) for name in modules))


def examine(task: Task, other: Task, run: RunSettings, shared: SharedState) -> Findings:
    """Try an environment of `task` beside one of `other`, and leave as little trace as can be.

    The two are closed and the shared state is put back. But if making an environment may use something up, such as a
    port from a list, they are left for training instead.
    """
    generators, first = GlobalGenerators(), task.make()
    try:
        second = other.make()
    except TaskError:
        # Training will say so, if it needs a second.
        task.keep([first])
        return Findings()
    if second.unwrapped is first.unwrapped:
        task.keep([first])
        return Findings(is_noisy=True)
    if task.offspring:
        task.offspring.guard()
    is_scarce = not shared.is_watched or shared.changed() or generators.changed()
    kept = [first, second][: run.envs] if is_scarce or id(first.unwrapped) in shared.reach.objects else []
    with contextlib.ExitStack() as stack:
        stack.callback(GlobalGenerators().put_back)
        stack.callback(functools.partial(task.keep, kept) if kept else shared.put_back)
        for env in (first, second)[len(kept) :]:
            stack.callback(close_env, env)
        # Training will meet a failure too, and name its step.
        with contextlib.suppress(TaskError), task_failures():
            return _Experiment(task, first, other, second, trial_length(run), shared).findings()
    return Findings()


def first_trial(task: Task, length: int) -> Trial:
    """What a new environment plays."""
    with task_failures(), contextlib.closing(task.make()) as env:
        return np.array([*RandomPlay(task, env).trial(length)])


class _Experiment:
    def __init__(
        self, task: Task, first: gym.Env, other: Task, second: gym.Env, length: int, shared: SharedState
    ) -> None:
        self._task, self._are_twins, self._length, self._objects = task, other is task, length, shared.reach.objects
        self._subject, self._other = RandomPlay(task, first), RandomPlay(other, second)
        self._common, self._are_replaced = shared.reach.generators, shared.is_watched
        self._delays: dict[int, float] = {}

    def findings(self) -> Findings:
        own = self._own(self._subject)
        unused, common_at_first, own_at_first = states_of(own), Generators(self._common), Generators(own)
        stopwatch = Stopwatch()
        first = np.array([*self._subject.trial(self._length)])
        waits = stopwatch.has_waited(self._length)
        drawn = states_of(self._own(self._subject)) - unused
        self._find_common()
        repeats = ignores_seed = False
        if self._are_twins:
            common_at_first.put_back(self._common)
            repeats = _is_same(self._other.trial(self._length), first)
            self._are_replaced = self._find_common()
        if repeats and drawn:
            own_at_first.put_back_others(own)
            is_same = _is_same(self._subject.trial(self._length, seed=2), first)
            ignores_seed = is_same and bool(drawn & states_of(self._own(self._subject)))
        disturbs, rounds = self._is_disturbed(first)
        return Findings(disturbs, repeats, self._are_twins and not repeats and rounds > 1, ignores_seed, waits)

    def _is_disturbed(self, first: Trial) -> tuple[bool, int]:
        """Whether some number is higher in every trial in company than in any alone, or lower; and the rounds played.

        The order in each round is random, so noise and drift part the two with a chance that is halved each round, or
        better. They are ruled out within a few, and a task without them needs none.
        """
        own, rng = [*self._own(self._subject), *self._own(self._other)], np.random.default_rng(0)
        start = Generators([*own, *self._common])
        if _is_same(self._in_company(self._length), first):
            return False, 0
        length, low, high = self._length, np.full((2, *first.shape), np.inf), np.full((2, *first.shape), -np.inf)
        rounds = np.zeros(length, int)
        while rounds[length - 1] < _ROUNDS:
            rounds[:length] += 1
            for company in rng.permutation(2):
                self._move_counters_on(rng)
                start.put_back([*own, *self._common])
                trial = np.array([*(self._in_company(length) if company else self._alone(length, rounds[0] % 2 == 0))])
                np.minimum(low[company, :length], trial, out=low[company, :length])
                np.maximum(high[company, :length], trial, out=high[company, :length])
            (parted,) = ((low[0] > high[1]) | (low[1] > high[0])).any(axis=1).nonzero()
            if not parted.size:
                return False, int(rounds[0])
            # The first suspect is the cheapest to play again. If it proves to be noise, the next has its turn.
            length = 1 + parted[-1 if rounds[0] < _FULL_ROUNDS else 0]
        return True, int(rounds[0])

    def _alone(self, length: int, waits: bool) -> Iterable[Row]:
        """Some trials wait for longer than company delays them, or else a task that reads the clock would be blamed."""

        def wait(steps: int) -> None:
            if waits:
                time.sleep(2 * self._delays.get(steps, 0))

        return self._subject.trial(length, between=wait)

    def _in_company(self, length: int) -> Iterable[Row]:
        def play_the_other(steps: int) -> None:
            began = time.perf_counter()
            if self._are_replaced and steps == 0:
                self._find_common()
            generators = Generators(self._common)
            if steps in _RESETS_AT:
                self._other.reset()
            self._other.move()
            if self._are_replaced and self._other.steps in (None, 0, 1):
                self._find_common()
            generators.put_back(self._common)
            self._delays[steps] = time.perf_counter() - began

        self._other.begin(1, 1)
        return self._subject.trial(length, between=play_the_other)

    def _move_counters_on(self, rng: np.random.Generator) -> None:
        """Or else a shared counter that goes round a cycle could stand at the same place at the start of each trial."""
        self._other.begin(1, 1)
        for _ in range(rng.integers(3)):
            self._other.reset()
        for _ in range(rng.integers(3)):
            self._other.move()
        if self._are_replaced:
            self._find_common()

    def _own(self, play: RandomPlay) -> list[Any]:
        return Attributes(play.env, {*self._objects, *map(id, self._common)}).generators

    def _find_common(self) -> bool:
        """Look again for the generators that the environments share. True if a reset has replaced any."""
        before = self._common
        with contextlib.suppress(Unwatchable):
            self._common = Reach(self._task).generators if self._are_replaced else before
        return list(map(id, before)) != list(map(id, self._common))


def _is_same(rows: Iterable[Row], trial: Trial) -> bool:
    """This stops at the first difference."""
    return all(np.array_equal(row, earlier, equal_nan=True) for row, earlier in zip(rows, trial, strict=True))
