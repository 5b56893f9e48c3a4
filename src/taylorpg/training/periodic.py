"""Evaluation during training, which leaves no trace on what is learnt."""

import contextlib
from collections.abc import Callable

from taylorpg.collect.shared import GlobalGenerators, SharedState
from taylorpg.envs.failures import close_env
from taylorpg.envs.task import Task
from taylorpg.errors import TaskError
from taylorpg.networks.agent import Agent
from taylorpg.settings import RunSettings
from taylorpg.training.playing import Evaluation, Player
from taylorpg.training.state import TrainState


class PeriodicEvaluation:
    """Plays the same episodes each time, in a new environment of `task`. Without one it does nothing."""

    def __init__(self, task: Task | None, run: RunSettings, agent_of: Callable[[TrainState], Agent]) -> None:
        self._task, self._run, self._agent_of = task, run, agent_of

    def if_due(self, state: TrainState) -> Evaluation | None:
        """After each `eval_every` steps, and at the run's end."""
        run, task, steps = self._run, self._task, state.updates * self._run.batch
        if not (task and run.eval_every) or (steps % run.eval_every >= run.batch and steps < run.total_steps):
            return None
        agent = self._agent_of(state)
        player = Player(agent, run.seed, True, run.eval_max_steps, lambda: agent.origin.attributes)
        with contextlib.ExitStack() as stack:
            stack.callback(GlobalGenerators().put_back)
            stack.callback(SharedState(task).put_back)
            try:
                env = task.make()
            except TaskError as error:
                raise TaskError(
                    f"{error} eval_every needs an environment of its own: drop it, or give eval_env."
                ) from error
            stack.callback(close_env, env)
            return player.play(env, run.eval_episodes)
