"""`evaluate`."""

import collections
import functools
import logging

import numpy as np

from taylorpg.envs.failures import close_env
from taylorpg.envs.task import Factory, Task
from taylorpg.errors import SettingError, TaskError
from taylorpg.networks.agent import Agent, load
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import RunFolder
from taylorpg.system.interrupts import Interrupts
from taylorpg.training.playing import STEPS_WITHOUT_LIMIT, Evaluation, Player
from taylorpg.training.setup import stored_task
from taylorpg.training.video import filming

MAX_EPISODES = 10**6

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
        max_steps: Where to stop an episode. Default: the task's time limit, or 10,000 if it has none.
        video: A new .mp4 file to film the first episode into.
    """
    if not 1 <= episodes <= MAX_EPISODES:
        raise SettingError(f"episodes must be from 1 to {MAX_EPISODES:,}, not {episodes}.")
    if seed < 0 or (max_steps is not None and max_steps < 1):
        raise SettingError("seed must be 0 or more, and max_steps 1 or more.")
    agent = run if isinstance(run, Agent) else load(run)
    folder = RunFolder.that_holds(agent.origin.folder) if agent.origin.folder else None
    with Interrupts().caught(), _task_for(agent, folder, env) as task:
        if not task.interface.has_spaces_of(agent.policy.architecture.interface):
            raise TaskError(f"The spaces of {task.name} are not those that the agent was trained on. Use its task.")
        cutoff = max_steps or task.interface.time_limit or STEPS_WITHOUT_LIMIT
        player = Player(agent, seed, deterministic, cutoff, functools.partial(_attributes, agent, folder))
        if video is not None:
            with filming(task, user_path(video)) as (environment, shoot):
                player.play(environment, 1, shoot)
        environment = task.make()
        try:
            result = player.play(environment, episodes)
        finally:
            close_env(environment)
    _explain(result, folder, player)
    return result


def _task_for(agent: Agent, run: RunFolder | None, env: str | Factory | None) -> Task:
    settings = agent.origin.settings
    if run and (env is None or run.settings_file.exists()):
        return stored_task(run, run.read_settings(), env, "evaluate")
    source = settings.env if env is None and settings else env
    if source is None:
        raise SettingError(
            "This agent was not trained on a task with an id. Pass a factory: evaluate(agent, env=factory)."
        )
    return Task(source, settings)


def _attributes(agent: Agent, run: RunFolder | None) -> bytes:
    if not (checkpoint := run and run.read_checkpoint()):
        return agent.origin.attributes
    return checkpoint.tensors.get("episodes.anchor_attributes.0", np.zeros(0)).tobytes()


def _explain(result: Evaluation, run: RunFolder | None, player: Player) -> None:
    latest = collections.deque((row for row in (run.metrics.rows() if run else ()) if row["episodes"]), maxlen=1)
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
