"""Episodes that are played beside training, and leave no trace on what it learns."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import gymnasium as gym

from taylorpg.collect.shared import GlobalGenerators, SharedState
from taylorpg.envs.task import Task
from taylorpg.errors import TaskError
from taylorpg.evaluation.controllers import Driver
from taylorpg.evaluation.playing import Evaluation, Player
from taylorpg.settings import RunSettings

_MOST_TRACED_ENTRIES = 500


@dataclass(frozen=True)
class Apart:
    """Plays the same episodes each time, in a new environment of `task`."""

    task: Task
    run: RunSettings

    def play(self, driver: Driver, traces: bool = False) -> Evaluation:
        """With `traces`, the first episode is recorded, unless the observations are too large to plot."""
        interface = driver.agent.policy.architecture.interface if driver.agent else self.task.interface
        recorded = traces and sum(part.size for part in interface.observations.parts) <= _MOST_TRACED_ENTRIES
        with self.environment() as env:
            player = Player(driver, interface, self.run.seed, True, self.run.eval_max_steps, recorded)
            return player.play(env, self.run.eval_episodes)

    @contextlib.contextmanager
    def environment(self) -> Iterator[gym.Env]:
        with contextlib.ExitStack() as stack:
            stack.callback(GlobalGenerators().put_back)
            stack.callback(SharedState(self.task).put_back)
            try:
                env = stack.enter_context(self.task.environment())
            except TaskError as error:
                cure = "eval_every needs an environment of its own: drop it, or give eval_env."
                raise TaskError(f"{error} {cure}" if self.run.eval_every else str(error)) from error
            yield env
