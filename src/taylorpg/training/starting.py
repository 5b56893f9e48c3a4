"""`init_from`: from whatever it names to the agent that a run starts as, which the run keeps in start/."""

import os
from typing import Any

import numpy as np

from taylorpg.envs.task import Task
from taylorpg.errors import SettingError
from taylorpg.evaluation.controllers import is_import, open_controller
from taylorpg.evaluation.demonstrations import Demonstrations, is_log, logged, played
from taylorpg.evaluation.playing import Player
from taylorpg.learners import head_for, imitating_policy
from taylorpg.networks.agent import Agent, load
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.storage.paths import user_path
from taylorpg.training.apart import Apart

IN_MEMORY = "an object in memory"
"""Stands in settings.toml for an `init_from` or a `baseline` that cannot be stored."""
_FEWEST_STEPS, _MOST_STEPS = 6000, 30_000


def as_text(given: Any) -> Any:
    return given if given is None or isinstance(given, str | os.PathLike) else IN_MEMORY


def agent_to_copy(source: Any, algo: str) -> Agent | None:
    """If `source` is an agent whose networks this algorithm can take as they are."""
    if isinstance(source, str | os.PathLike) and source != IN_MEMORY:
        is_other = is_import(str(source)) or is_log(source) or user_path(source).suffix.lower() == ".zip"
        source = None if is_other else load(source)
    return source if isinstance(source, Agent) and source.policy.architecture.head == head_for(algo) else None


def first_agent(source: Any, name: str, architecture: Architecture, settings: Settings, task: Task | None) -> Agent:
    """`source` itself, or else a copy of what it does. A controller is played in `task`."""
    if agent := agent_to_copy(source, settings.optimiser.algo):
        return agent
    if architecture.recurrent:
        raise SettingError(
            "A network with memory cannot start from a controller or a log. Drop recurrent or init_from."
        )
    if is_log(source):
        shown = logged(source, architecture.interface, architecture.observes_time)
    else:
        shown = _demonstrated(source, architecture, settings, task)
    return Agent(imitating_policy(architecture, settings, *shown), name)


def _demonstrated(source: Any, architecture: Architecture, settings: Settings, task: Task | None) -> Demonstrations:
    if task is None:
        raise SettingError(
            "init_from cannot play a controller in a vector environment. Give eval_env, an id or a factory."
        )
    run, interface = settings.run, architecture.interface
    # Another seed than the one whose episodes will judge the start.
    player = Player(open_controller(source), interface, run.seed + 2**63, True, interface.time_limit)
    with Apart(task, run).environment() as env:
        return played(player, env, int(np.clip(run.steps // 10, _FEWEST_STEPS, _MOST_STEPS)))
