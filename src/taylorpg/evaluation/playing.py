"""A controller playing whole episodes of one environment."""

import contextlib
import itertools
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from taylorpg.envs.batch import checked_reset, info_numbers
from taylorpg.envs.failures import task_failures
from taylorpg.envs.interface import Interface
from taylorpg.envs.layers import refuse_running_normalisers
from taylorpg.envs.masks import MaskReader
from taylorpg.envs.wrapper_state import restore_wrappers, warn_if_unrestored
from taylorpg.errors import TaskError
from taylorpg.estimators.intervals import t_interval
from taylorpg.evaluation.controllers import Driver
from taylorpg.evaluation.traces import Trace
from taylorpg.seeding import Stream

# An episode that outlasts the first is taken to be endless, and such episodes are scored on the second.
LONGEST_EPISODE, STEPS_WITHOUT_LIMIT = 100_000, 10_000
SUCCESS = "is_success"

log = logging.getLogger("taylorpg")


@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` found."""

    episodes: int
    mean_return: float
    interval: tuple[float, float] | None
    """The 95% t interval of the mean return; None for one episode."""
    mean_length: float
    unfinished: int
    """Episodes that were stopped at `max_steps`."""
    returns: list[float]
    success_rate: float | None = None
    """The share of episodes whose last `info` had a true `is_success`; None if none had that key."""
    info: dict[str, float] = field(default_factory=dict)
    """The mean of each other number in the episodes' last `info`."""
    info_sums: dict[str, float] = field(default_factory=dict)
    """For each number in `info`, the mean of its sum over an episode."""
    measures: dict[str, list[float]] = field(default_factory=dict, repr=False)
    """Each episode's `return` and `length`, and its `sum of NAME` and `last NAME` for each number in `info`."""
    steps: dict[str, np.ndarray] | None = field(default=None, repr=False, compare=False)
    """With `record`, a row for each step, as columns that `pandas.DataFrame` takes."""


class Episode(NamedTuple):
    total: float
    steps: int
    ended: bool
    info: dict[str, float]
    sums: dict[str, float]


def info_means(infos: Sequence[Mapping[str, float]]) -> tuple[float | None, dict[str, float]]:
    """The success rate, in which an episode that does not say has failed; and the mean of each other number."""
    found = defaultdict(list)
    for info in infos:
        for name, value in info.items():
            found[name].append(value)
    successes = found.pop(SUCCESS, None)
    rate = None if successes is None else sum(map(bool, successes)) / len(infos)
    return rate, {name: sum(values) / len(values) for name, values in found.items()}


def summarise(played: Sequence[Episode], steps: dict[str, np.ndarray] | None = None) -> Evaluation:
    returns, lengths, ended, infos, sums = zip(*played, strict=True)
    names = dict.fromkeys(name for own in sums for name in own)
    measures = {"return": [*returns], "length": [*lengths]}
    measures |= {f"sum of {name}": [own.get(name, 0.0) for own in sums] for name in names}
    measures |= {f"last {name}": [own.get(name, math.nan) for own in infos] for name in names}
    return Evaluation(
        len(played),
        float(np.mean(returns)),
        t_interval(returns),
        float(np.mean(lengths)),
        len(played) - sum(ended),
        [*returns],
        *info_means(infos),
        {name: float(np.mean(measures[f"sum of {name}"])) for name in names},
        measures,
        steps,
    )


@dataclass(frozen=True)
class Player:
    driver: Driver
    interface: Interface
    seed: int
    deterministic: bool
    cutoff: int | None
    """Where to stop an episode. None plays each whole, and warns if they do not end."""
    recorded: int = 0
    """How many of the first episodes go into `Evaluation.steps`."""

    def play(self, env: gym.Env, episodes: int, watch: Callable[[], None] = lambda: None) -> Evaluation:
        with self._prepared(env):
            played = None if self.cutoff else self._whole_episodes(env, episodes, watch, trace := Trace(self.interface))
            if not played:
                cutoff, trace = self.cutoff or STEPS_WITHOUT_LIMIT, Trace(self.interface)
                played = [self._episode(env, number, cutoff, watch, trace) for number in range(episodes)]
        return summarise(played, trace.columns() if self.recorded else None)

    def episode(self, env: gym.Env, number: int) -> Episode:
        """Just one of those that `play` plays, up to the cutoff."""
        assert self.cutoff
        with self._prepared(env):
            return self._episode(env, number, self.cutoff, lambda: None, None)

    def play_for(self, env: gym.Env, steps: int) -> None:
        """As many episodes as fill `steps`, for a driver that keeps its own record."""
        with self._prepared(env):
            numbers = itertools.count()
            while steps > 0:
                steps -= self._episode(env, next(numbers), min(self.cutoff or steps, steps), lambda: None, None).steps

    @contextlib.contextmanager
    def _prepared(self, env: gym.Env) -> Iterator[None]:
        refuse_running_normalisers(env)
        with task_failures():
            if agent := self.driver.agent:
                restore_wrappers(env, state := agent.origin.wrapper_state())
            yield
            if agent:
                warn_if_unrestored(env, state)

    def _whole_episodes(
        self, env: gym.Env, episodes: int, watch: Callable[[], None], trace: Trace
    ) -> list[Episode] | None:
        """None as soon as one does not end, so that an endless task costs only one long episode."""
        played, longest = [], max(LONGEST_EPISODE, self.interface.time_limit or 0)
        for number in range(episodes):
            played.append(self._episode(env, number, longest, watch, trace))
            if not played[-1].ended:
                log.warning(
                    "An episode had not ended after %s steps, so the evaluation scores only the first %s of each. "
                    "Give the task a time limit, or say where to stop: eval_max_steps in training, or max_steps in "
                    "evaluate.",
                    f"{longest:,}",
                    f"{STEPS_WITHOUT_LIMIT:,}",
                )
                return None
        return played

    def _episode(
        self, env: gym.Env, number: int, cutoff: int, watch: Callable[[], None], trace: Trace | None
    ) -> Episode:
        agent, rng = self.driver.agent, Stream.EVALUATION.generator(self.seed, number)
        read_mask = MaskReader(env, self.interface.actions, agent.policy.masked if agent else True)
        observation, info = checked_reset(env, int(rng.integers(2**31)))
        decide, trace = (
            self.driver.begin(self.interface, self.deterministic, rng),
            trace if number < self.recorded else None,
        )
        total, steps, ended, sums = 0.0, 0, False, defaultdict[str, float](float)
        while not ended and steps < cutoff:
            watch()
            action = decide(observation, steps, mask := read_mask(observation, info))
            if trace:
                trace.before(observation, mask, action)
            observation, reward, terminated, truncated, info = env.step(action)
            paid, numbers = np.asarray(reward, float).item(), info_numbers(info)
            if trace:
                ends = {"terminated": bool(terminated), "truncated": bool(truncated)}
                trace.after({"episode": number, "step": steps, "reward": paid, **ends}, numbers)
            for name, value in numbers.items():
                sums[name] += value
            total, steps, ended = total + paid, steps + 1, bool(terminated or truncated)
            if not math.isfinite(total):
                raise TaskError(f"The task's reward is {reward} on step {steps}. Make it return finite numbers.")
        return Episode(total, steps, ended, numbers, sums)
