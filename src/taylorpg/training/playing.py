"""An agent playing whole episodes of one environment."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from taylorpg.envs.batch import checked_reset, info_numbers
from taylorpg.envs.failures import task_failures
from taylorpg.envs.layers import refuse_running_normalisers
from taylorpg.envs.masks import MaskReader
from taylorpg.envs.wrapper_state import restore_wrappers, warn_if_unrestored, wrapper_state
from taylorpg.errors import TaskError
from taylorpg.estimators.intervals import t_interval
from taylorpg.networks.agent import Agent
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


class _Episode(NamedTuple):
    total: float
    steps: int
    ended: bool
    info: dict[str, float]


def info_means(infos: Sequence[Mapping[str, float]]) -> tuple[float | None, dict[str, float]]:
    """The success rate, in which an episode that does not say has failed; and the mean of each other number."""
    found = defaultdict(list)
    for info in infos:
        for name, value in info.items():
            found[name].append(value)
    successes = found.pop(SUCCESS, None)
    rate = None if successes is None else sum(map(bool, successes)) / len(infos)
    return rate, {name: sum(values) / len(values) for name, values in found.items()}


@dataclass(frozen=True)
class Player:
    agent: Agent
    seed: int
    deterministic: bool
    cutoff: int | None
    """Where to stop an episode. None plays each whole, and warns if they do not end."""
    attributes: Callable[[], bytes]
    """Gives what one of training's environments carried."""

    def play(self, env: gym.Env, episodes: int, watch: Callable[[], None] = lambda: None) -> Evaluation:
        refuse_running_normalisers(env)
        with task_failures():
            restore_wrappers(env, state := wrapper_state(self.attributes()))
            played = None if self.cutoff else self._whole_episodes(env, episodes, watch)
            cutoff = self.cutoff or STEPS_WITHOUT_LIMIT
            played = played or [self._episode(env, number, cutoff, watch) for number in range(episodes)]
            warn_if_unrestored(env, state)
        returns, lengths, ended, infos = zip(*played, strict=True)
        mean_return, mean_length, unfinished = float(np.mean(returns)), float(np.mean(lengths)), episodes - sum(ended)
        return Evaluation(
            episodes, mean_return, t_interval(returns), mean_length, unfinished, [*returns], *info_means(infos)
        )

    def _whole_episodes(self, env: gym.Env, episodes: int, watch: Callable[[], None]) -> list[_Episode] | None:
        """None as soon as one does not end, so that an endless task costs only one long episode."""
        played, longest = [], max(LONGEST_EPISODE, self.agent.policy.architecture.interface.time_limit or 0)
        for number in range(episodes):
            played.append(self._episode(env, number, longest, watch))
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

    def _episode(self, env: gym.Env, number: int, cutoff: int, watch: Callable[[], None]) -> _Episode:
        policy, memory, rng = self.agent.policy, self.agent.new_memory(), Stream.EVALUATION.generator(self.seed, number)
        read_mask = MaskReader(env, policy.architecture.interface.actions, policy.masked)
        allowed = np.ones(sum(policy.architecture.choices), bool) if policy.masked else None
        observation, info = checked_reset(env, int(rng.integers(2**31)))
        total, steps, ended = 0.0, 0, False
        while not ended and steps < cutoff:
            watch()
            mask = read_mask(observation, info)
            action = self.agent.predict(
                observation,
                steps,
                deterministic=self.deterministic,
                rng=rng,
                action_mask=allowed if mask is None else mask,
                memory=memory,
            )
            observation, reward, terminated, truncated, info = env.step(action)
            total, steps, ended = (total + np.asarray(reward, float).item(), steps + 1, bool(terminated or truncated))
            if not math.isfinite(total):
                raise TaskError(f"The task's reward is {reward} on step {steps}. Make it return finite numbers.")
        return _Episode(total, steps, ended, info_numbers(info))
