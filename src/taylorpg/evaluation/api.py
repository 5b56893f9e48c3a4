"""`evaluate`."""

import collections
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import gymnasium as gym

from taylorpg.envs.task import Factory, Task
from taylorpg.errors import RunError, SettingError, TaskError, TaylorPGError
from taylorpg.evaluation.controllers import Driver, open_controller
from taylorpg.evaluation.playing import STEPS_WITHOUT_LIMIT, Evaluation, Player
from taylorpg.evaluation.sharing import play_on_every_core
from taylorpg.evaluation.stored_tasks import cure_for_spaces, stored_source
from taylorpg.evaluation.video import filming
from taylorpg.formatting import format_return
from taylorpg.networks.agent import Agent
from taylorpg.settings import TaskSettings
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import RunFolder
from taylorpg.system.interrupts import Interrupts

MAX_EPISODES = 10**6
_SAMPLED_EPISODES = 10
_SAMPLE = "sample actions as training did, with --stochastic or deterministic=False."

log = logging.getLogger("taylorpg")


def evaluate(
    run: Any,
    *,
    env: str | Factory | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    episodes: int = 20,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
    record: bool = False,
    video: PathLike | None = None,
) -> Evaluation:
    """Play a fixed number of episodes, each to its end, so that short ones are not over-counted.

    Args:
        run: A run's folder, its `best`, a saved agent's folder or an agent. Or any other controller: a function from
            an observation to an action, an object with `predict`, an SB3 model or its .zip file, or `module:name`.
        env: The task, unless it is an agent's own and has an id.
        env_kwargs: Keywords for the task, laid over those that the agent was trained with.
        seed: Picks the episodes, from a stream that training never uses.
        deterministic: Take the likeliest action. If False, sample one.
        max_steps: Where to stop an episode. Default: at its end. If one passes 100,000 steps in a task with no time
            limit, each is scored on its first 10,000, with a warning.
        record: Keep every step, as the result's `steps`.
        video: A new .mp4 file to film the first episode into.
    """
    require_sound(episodes, seed, max_steps)
    driver = open_controller(run)
    settings = (driver.agent and task_settings(driver.agent, env, "evaluate")) or TaskSettings()
    if env is None and settings.env is None:
        raise _no_task(driver.agent)
    settings = replace(settings, env_kwargs={**settings.env_kwargs, **(env_kwargs or {})})
    with Interrupts().caught(), Task(str(settings.env) if env is None else env, settings) as task:
        player = _player(driver, task, seed, deterministic, max_steps)
        if video is not None:
            with filming(task, user_path(video)) as (environment, shoot):
                replace(player, cutoff=player.cutoff or STEPS_WITHOUT_LIMIT).play(environment, 1, shoot)
        with task.environment() as environment:
            result = play_on_every_core(replace(player, recorded=episodes * record), task, environment, episodes)
            _explain(result, player, environment)
    return result


def play(
    driver: Driver, task: Task, episodes: int, seed: int, deterministic: bool, max_steps: int | None
) -> Evaluation:
    with task.environment() as environment:
        return play_on_every_core(_player(driver, task, seed, deterministic, max_steps), task, environment, episodes)


def require_sound(episodes: int, seed: int, max_steps: int | None) -> None:
    if not 1 <= episodes <= MAX_EPISODES:
        raise SettingError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if seed < 0 or (max_steps is not None and max_steps < 1):
        raise SettingError("seed must be 0 or more, and max_steps 1 or more.")


def task_settings(agent: Agent, env: str | Factory | None, call: str) -> TaskSettings | None:
    """Those that the agent was trained with, if they are known."""
    if not ((run := _run_of(agent)) and run.settings_file.exists()):
        return agent.origin.settings
    stored_source(run, settings := run.read_settings(), env, call)
    return settings.task


def _player(driver: Driver, task: Task, seed: int, deterministic: bool, max_steps: int | None) -> Player:
    # An agent reads the parts of a space in the order in which it met them.
    trained = driver.agent.policy.architecture.interface if driver.agent else task.interface
    if not task.interface.has_spaces_of(trained):
        cure = cure_for_spaces(task, trained)
        raise TaskError(f"The spaces of {task.name} are not those that the agent was trained on. {cure}")
    return Player(driver, trained, seed, deterministic, max_steps or task.interface.time_limit)


def _run_of(agent: Agent | None) -> RunFolder | None:
    return RunFolder.that_holds(agent.origin.folder) if agent and agent.origin.folder else None


def _no_task(agent: Agent | None) -> TaylorPGError:
    if run := _run_of(agent):
        return RunError(
            f"{run.path} holds an agent without its run, and so without its task. Give the task, with any wrappers "
            f"that it had: --env ID, or evaluate({str(run.path)!r}, env=factory)."
        )
    if agent:
        return SettingError(
            "This agent was not trained on a task with an id. Pass a factory: evaluate(agent, env=factory)."
        )
    return SettingError("This controller does not say which task it is for. Give env (--env).")


def _explain(result: Evaluation, player: Player, env: gym.Env) -> None:
    run = _run_of(player.driver.agent)
    latest = collections.deque((row for row in (run.metrics.rows() if run else ()) if row["episodes"]), maxlen=1)
    seems_to_loop = player.deterministic and any(
        result.mean_length > 2 * row["mean_length"] and (result.unfinished or result.mean_return < row["mean_return"])
        for row in latest
    )
    summary = player.driver.agent and player.driver.agent.summary
    in_training = latest[0]["mean_return"] if latest else summary.final_return if summary else None
    if seems_to_loop:
        log.warning(
            "Episodes lasted %.0f steps, and %.0f in training. Always taking the likeliest action may go round in a "
            "loop: %s",
            result.mean_length,
            latest[0]["mean_length"],
            _SAMPLE,
        )
    elif result.unfinished and player.cutoff:
        log.warning(
            "%d episodes were stopped after %d steps. Raise max_steps to let them go on%s.",
            result.unfinished,
            player.cutoff,
            ", or if the likeliest action goes round in a loop, use --stochastic" * player.deterministic,
        )
    elif player.deterministic and not result.unfinished and in_training is not None:
        _say_if_sampling_scores_higher(result, in_training, player, env)


def _say_if_sampling_scores_higher(result: Evaluation, in_training: float, player: Player, env: gym.Env) -> None:
    """A score below training's has other causes too, such as a harder task, so the sampled policy is tried."""
    at_best = result.interval[1] if result.interval else result.mean_return
    if in_training <= at_best:
        return
    sampled = replace(player, deterministic=False).play(env, _SAMPLED_EPISODES)
    if sampled.interval and sampled.interval[0] > at_best:
        log.warning(
            "Always taking the likeliest action scores %s, where sampled actions score %s. On this task, %s",
            format_return(result.mean_return),
            format_return(sampled.mean_return),
            _SAMPLE,
        )
