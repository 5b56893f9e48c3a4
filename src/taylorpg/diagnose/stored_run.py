"""A run of the trainer's as the subject of `horizon`."""

import contextlib
from collections.abc import Iterator

import numpy as np

from taylorpg.collect.episodes import Episodes
from taylorpg.collect.pool import Pool
from taylorpg.diagnose.subject import MOST_ENVS, Play, Subject
from taylorpg.discounting import choose_discount
from taylorpg.envs.task import Factory
from taylorpg.errors import RunError
from taylorpg.networks.exploring import ExploringPolicy
from taylorpg.settings import RunSettings
from taylorpg.storage.run import RunFolder
from taylorpg.training import setup
from taylorpg.training.memory import bytes_per_step
from taylorpg.training.state import load_state
from taylorpg.training.view import View


@contextlib.contextmanager
def stored_run(run: RunFolder, env: str | Factory | None) -> Iterator[Subject]:
    settings, checkpoint = run.read_settings(), run.read_checkpoint()
    with setup.stored_task(run, settings, env, "horizon") as task:
        if checkpoint is None:
            raise RunError(f"{run.path} has no checkpoint. Train it first: taylorpg resume {run.path}")
        setup.match_checkpoint(task, checkpoint)
        architecture, discount = setup.architecture_for(task, settings), choose_discount(settings.discount)
        state = load_state(run, checkpoint, architecture, settings)
        policy = ExploringPolicy(architecture, state.actor.network.for_numpy(), state.observations)

        def play(seed: int, envs: int, length: int) -> Play:
            sizes = RunSettings(seed=seed, envs=envs, rollout=length, workers=settings.run.workers)
            # Even for a JAX task, since the exploring policy is NumPy.
            with contextlib.closing(Pool(task, sizes)) as pool:
                pool.start(Episodes.first(envs, architecture))
                rollout = pool.collect(policy, 0)[0]
            view = View(state._replace(critic_memory=np.zeros_like(rollout.memories[0])), policy, rollout, settings)
            seen = view.experience
            values = discount.plain_values(state.discount, seen)
            return Play(
                seen.rewards,
                rollout.ended,
                seen.terminated,
                seen.steps,
                values,
                seen.units,
                view.actor_units,
                view.residuals,
            )

        envs, size = min(settings.run.envs, MOST_ENVS), bytes_per_step(architecture, settings)
        expansion, limit = discount.expansion(state.discount), task.interface.time_limit
        yield Subject(expansion, limit, envs, size, play, settings.discount.is_automatic)
