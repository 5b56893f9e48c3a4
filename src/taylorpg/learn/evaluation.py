"""Measuring an agent on whole episodes."""

import contextlib
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np

from taylorpg.envs.task import Factory, Task, open_task, task_failures
from taylorpg.errors import SettingError, TaskError
from taylorpg.estimators.intervals import t_interval
from taylorpg.learn.agent import Agent, load
from taylorpg.learn.api import task_source
from taylorpg.learn.streams import Stream
from taylorpg.learn.video import filming
from taylorpg.runs.folder import PathLike, RunFolder

MAX_EPISODES = 10**6
STEPS_WITHOUT_LIMIT = 10_000

log = logging.getLogger("taylorpg")


@dataclass(frozen=True)
class Evaluation:
    episodes: int
    mean_return: float
    interval: tuple[float, float] | None
    """The 95% t interval of the mean return; None for one episode."""
    mean_length: float
    unfinished: int
    """Episodes that were stopped at `max_steps`."""
    returns: list[float]


def evaluate(
    run: PathLike,
    *,
    env: str | Factory | None = None,
    episodes: int = 20,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    video: PathLike | None = None,
) -> Evaluation:
    """Play a fixed number of episodes, each to its end, so that short ones are not over-counted.

    Args:
        env: The factory, for a run that was made from one.
        seed: Picks the episodes, from a stream that training never uses.
        max_steps: Where to stop an episode. Default: the task's time limit, or 10,000 if it has none.
        video: A new .mp4 file to film the first episode into.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise SettingError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if seed < 0 or (max_steps is not None and max_steps < 1):
        raise SettingError("seed must be 0 or more, and max_steps 1 or more.")
    agent = load(run)
    task = _task_for(RunFolder(run), agent, env)
    cutoff = max_steps or task.interface.time_limit or STEPS_WITHOUT_LIMIT

    def play(environment: gym.Env, episode: int, watch: Callable[[], None] = lambda: None) -> tuple[float, int, bool]:
        rng = Stream.EVALUATION.generator(seed, episode)
        observation, _ = environment.reset(seed=int(rng.integers(2**31)))
        total, steps, ended = 0.0, 0, False
        while not ended and steps < cutoff:
            watch()
            action = agent.predict(observation, steps, deterministic=deterministic, rng=rng)
            observation, reward, terminated, truncated, _ = environment.step(action)
            total, steps, ended = (total + np.asarray(reward, float).item(), steps + 1, bool(terminated or truncated))
            if not math.isfinite(total):
                raise TaskError(f"The task's reward is {reward} on step {steps}. Make it return finite numbers.")
        return total, steps, ended

    if video is not None:
        with filming(task, Path(video)) as (environment, shoot), task_failures():
            play(environment, 0, shoot)
    with contextlib.closing(task.make()) as environment, task_failures():
        returns, lengths, ended = zip(*(play(environment, episode) for episode in range(episodes)), strict=True)
    if unfinished := episodes - sum(ended):
        log.warning("%d episodes were stopped after %d steps. Raise max_steps to let them go on.", unfinished, cutoff)
    return Evaluation(
        episodes, float(np.mean(returns)), t_interval(returns), float(np.mean(lengths)), unfinished, list(returns)
    )


def _task_for(run: RunFolder, agent: Agent, env: str | Factory | None) -> Task:
    """The task to run a stored agent on: its own, or `env` if that has the same spaces."""
    if env is not None and not run.settings_file.exists():
        task = open_task(env)
    else:
        settings = run.read_settings()
        task = open_task(task_source(run, settings, env, "evaluate"), settings.env_kwargs)
    trained, given = agent.policy.architecture.interface, task.interface
    if (trained.observations, trained.actions) != (given.observations, given.actions):
        raise TaskError(f"The spaces of {task.name} are not those that the agent was trained on. Use its task.")
    return task
