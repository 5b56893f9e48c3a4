"""Evaluation during training."""

from collections.abc import Callable

from taylorpg.envs.task import Task
from taylorpg.evaluation.controllers import open_controller
from taylorpg.evaluation.playing import Evaluation
from taylorpg.networks.agent import Agent
from taylorpg.settings import RunSettings
from taylorpg.training.apart import Apart
from taylorpg.training.state import TrainState


class PeriodicEvaluation:
    """Without a `task` it does nothing."""

    def __init__(self, task: Task | None, run: RunSettings, agent_of: Callable[[TrainState], Agent]) -> None:
        self._task, self._run, self._agent_of = task, run, agent_of

    def if_due(self, state: TrainState) -> Evaluation | None:
        """After each `eval_every` steps, and at the run's end."""
        run, task, steps = self._run, self._task, state.updates * self._run.batch
        if not (task and run.eval_every) or (steps % run.eval_every >= run.batch and steps < run.total_steps):
            return None
        return Apart(task, run).play(open_controller(self._agent_of(state)))
