"""`evaluate`."""

import collections
import logging
from dataclasses import replace

import gymnasium as gym

from taylorpg.envs.failures import close_env
from taylorpg.envs.task import Factory, Task
from taylorpg.errors import RunError, SettingError, TaskError
from taylorpg.formatting import format_return
from taylorpg.networks.agent import Agent, load
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import RunFolder
from taylorpg.system.interrupts import Interrupts
from taylorpg.training.playing import STEPS_WITHOUT_LIMIT, Evaluation, Player
from taylorpg.training.setup import cure_for_spaces, stored_task
from taylorpg.training.video import filming

MAX_EPISODES = 10**6
_SAMPLED_EPISODES = 10
_SAMPLE = "sample actions as training did, with --stochastic or deterministic=False."

log = logging.getLogger("taylorpg")


def evaluate(
    run: PathLike | Agent,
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
        run: A run's folder, its `best`, a saved agent's folder, or an agent.
        env: The factory, for an agent that was trained on one or on a vector environment.
        seed: Picks the episodes, from a stream that training never uses.
        deterministic: Take the likeliest action. If False, sample one.
        max_steps: Where to stop an episode. Default: at its end. If one passes 100,000 steps in a task with no time
            limit, each is scored on its first 10,000, with a warning.
        video: A new .mp4 file to film the first episode into.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise SettingError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if seed < 0 or (max_steps is not None and max_steps < 1):
        raise SettingError("seed must be 0 or more, and max_steps 1 or more.")
    agent = run if isinstance(run, Agent) else load(run)
    folder = RunFolder.that_holds(agent.origin.folder) if agent.origin.folder else None
    with Interrupts().caught(), _task_for(agent, folder, env) as task:
        if not task.interface.has_spaces_of(trained := agent.policy.architecture.interface):
            cure = cure_for_spaces(task, trained)
            raise TaskError(f"The spaces of {task.name} are not those that the agent was trained on. {cure}")
        player = Player(agent, seed, deterministic, max_steps or task.interface.time_limit, agent.origin.wrapper_state)
        if video is not None:
            with filming(task, user_path(video)) as (environment, shoot):
                replace(player, cutoff=player.cutoff or STEPS_WITHOUT_LIMIT).play(environment, 1, shoot)
        environment = task.make()
        try:
            result = player.play(environment, episodes)
            _explain(result, folder, player, environment)
        finally:
            close_env(environment)
    return result


def _task_for(agent: Agent, run: RunFolder | None, env: str | Factory | None) -> Task:
    settings = agent.origin.settings
    if run and run.settings_file.exists():
        return stored_task(run, run.read_settings(), env, "evaluate")
    source = settings.env if env is None and settings else env
    if source is None and run:
        raise RunError(
            f"{run.path} holds an agent without its run, and so without its task. Give the task, with any wrappers "
            f"that it had: --env ID, or evaluate({str(run.path)!r}, env=factory)."
        )
    if source is None:
        raise SettingError(
            "This agent was not trained on a task with an id. Pass a factory: evaluate(agent, env=factory)."
        )
    return Task(source, settings)


def _explain(result: Evaluation, run: RunFolder | None, player: Player, env: gym.Env) -> None:
    latest = collections.deque((row for row in (run.metrics.rows() if run else ()) if row["episodes"]), maxlen=1)
    seems_to_loop = player.deterministic and any(
        result.mean_length > 2 * row["mean_length"] and (result.unfinished or result.mean_return < row["mean_return"])
        for row in latest
    )
    summary = player.agent.summary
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
