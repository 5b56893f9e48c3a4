"""Measuring an agent on whole episodes."""

import collections
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from taylorpg.envs.attributes import Attributes
from taylorpg.envs.batch import checked_reset
from taylorpg.envs.failures import close_env, task_failures
from taylorpg.envs.layers import layers, refuse_running_normalisers
from taylorpg.envs.masks import MaskReader
from taylorpg.envs.task import Factory, Task
from taylorpg.errors import SettingError, TaskError
from taylorpg.estimators.intervals import t_interval
from taylorpg.networks.agent import Agent, load
from taylorpg.seeding import Stream
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import RunFolder
from taylorpg.system.interrupts import Interrupts
from taylorpg.training.setup import stored_task
from taylorpg.training.video import filming

MAX_EPISODES = 10**6
STEPS_WITHOUT_LIMIT = 10_000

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
        deterministic: Take the likeliest action. If False, sample one.
        max_steps: Where to stop an episode. Default: the task's time limit, or 10,000 if it has none.
        video: A new .mp4 file to film the first episode into.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise SettingError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if seed < 0 or (max_steps is not None and max_steps < 1):
        raise SettingError("seed must be 0 or more, and max_steps 1 or more.")
    folder, agent = RunFolder(run), load(run)
    with Interrupts().caught(), _task_for(folder, env) as task:
        if not task.interface.has_spaces_of(agent.policy.architecture.interface):
            raise TaskError(f"The spaces of {task.name} are not those that the agent was trained on. Use its task.")
        player = _Player(
            folder, agent, seed, deterministic, max_steps or task.interface.time_limit or STEPS_WITHOUT_LIMIT
        )
        if video is not None:
            with filming(task, user_path(video)) as (environment, shoot):
                player.play(environment, 1, shoot)
        environment = task.make()
        try:
            returns, lengths, ended = zip(*player.play(environment, episodes), strict=True)
        finally:
            close_env(environment)
    result = Evaluation(
        episodes,
        float(np.mean(returns)),
        t_interval(returns),
        float(np.mean(lengths)),
        episodes - sum(ended),
        [*returns],
    )
    _explain(result, folder, player)
    return result


@dataclass(frozen=True)
class _Player:
    run: RunFolder
    agent: Agent
    seed: int
    deterministic: bool
    cutoff: int

    def play(
        self, env: gym.Env, episodes: int, watch: Callable[[], None] = lambda: None
    ) -> list[tuple[float, int, bool]]:
        """Each episode's return and length, and whether it ended by itself."""
        refuse_running_normalisers(env)
        with task_failures():
            _restore_observation_wrappers(env, self.run)
            return [self._episode(env, Stream.EVALUATION.generator(self.seed, n), watch) for n in range(episodes)]

    def _episode(self, env: gym.Env, rng: np.random.Generator, watch: Callable[[], None]) -> tuple[float, int, bool]:
        policy = self.agent.policy
        read_mask = MaskReader(env, policy.architecture.interface.actions, policy.masked)
        allowed = np.ones(policy.architecture.outputs, bool) if policy.masked else None
        observation, info = checked_reset(env, int(rng.integers(2**31)))
        total, steps, ended = 0.0, 0, False
        while not ended and steps < self.cutoff:
            watch()
            mask = read_mask(observation, info)
            action = self.agent.predict(
                observation,
                steps,
                deterministic=self.deterministic,
                rng=rng,
                action_mask=allowed if mask is None else mask,
            )
            observation, reward, terminated, truncated, info = env.step(action)
            total, steps, ended = (total + np.asarray(reward, float).item(), steps + 1, bool(terminated or truncated))
            if not math.isfinite(total):
                raise TaskError(f"The task's reward is {reward} on step {steps}. Make it return finite numbers.")
        return total, steps, ended


def _task_for(run: RunFolder, env: str | Factory | None) -> Task:
    if env is not None and not run.settings_file.exists():
        return Task(env)
    return stored_task(run, run.read_settings(), env, "evaluate")


def _restore_observation_wrappers(env: gym.Env, run: RunFolder) -> None:
    """A wrapper that keeps statistics of the observations is part of how the agent sees, so it gets training's."""

    own = [layer for layer in layers(env)[1:] if not type(layer).__module__.startswith("gymnasium.")]
    if own and (checkpoint := run.read_checkpoint()):
        checked_reset(env, 0)
        chosen = [id(layer) for layer in own if _shapes_observations(layer)]
        saved = checkpoint.tensors.get("episodes.anchor_attributes.0", np.zeros(0)).tobytes()
        Attributes(env).restore(saved, only=lambda layer: id(layer) in chosen)


def _shapes_observations(wrapper: gym.Env) -> bool:
    own = [member for name, member in vars(wrapper).items() if name != "env" and not isinstance(member, gym.Space)]
    members = own + [inner for member in own for inner in getattr(member, "__dict__", {}).values()]
    shapes = {member.shape for member in members if isinstance(member, np.ndarray)}
    return isinstance(wrapper, gym.ObservationWrapper) or wrapper.observation_space.shape in shapes


def _explain(result: Evaluation, run: RunFolder, player: _Player) -> None:
    latest = collections.deque((row for row in run.metrics.rows() if row["episodes"]), maxlen=1)
    seems_to_loop = player.deterministic and any(
        result.mean_length > 2 * row["mean_length"] and (result.unfinished or result.mean_return < row["mean_return"])
        for row in latest
    )
    if seems_to_loop:
        log.warning(
            "Episodes lasted %.0f steps, and %.0f in training. Always taking the likeliest action may go round in a "
            "loop: sample actions as training did, with --stochastic or deterministic=False.",
            result.mean_length,
            latest[0]["mean_length"],
        )
    elif result.unfinished:
        log.warning(
            "%d episodes were stopped after %d steps. Raise max_steps to let them go on%s.",
            result.unfinished,
            player.cutoff,
            ", or if the likeliest action goes round in a loop, use --stochastic" * player.deterministic,
        )
