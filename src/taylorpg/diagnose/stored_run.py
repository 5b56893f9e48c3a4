"""A run of the trainer's as the subject of `horizon`."""

import contextlib
from collections.abc import Iterator

import numpy as np

from taylorpg.collect.episodes import Episodes
from taylorpg.collect.pool import Pool
from taylorpg.diagnose.subject import MOST_ENVS, Play, Subject
from taylorpg.envs.task import Factory
from taylorpg.errors import RunError
from taylorpg.evaluation.stored_tasks import stored_task
from taylorpg.learners.on_policy.evaluated import EvaluatedRollout
from taylorpg.learners.on_policy.ppo import PPO
from taylorpg.learners.on_policy.sizes import bytes_per_step
from taylorpg.networks.exploring import ExploringPolicy
from taylorpg.settings import SAC, RunSettings
from taylorpg.storage.run import RunFolder
from taylorpg.training import setup
from taylorpg.training.state import load_state


@contextlib.contextmanager
def stored_run(run: RunFolder, env: str | Factory | None) -> Iterator[Subject]:
    settings, checkpoint = run.read_settings(), run.read_checkpoint()
    if settings.optimiser.algo == SAC:
        raise RunError(
            "horizon measures an on-policy gradient, which SAC does not follow. SAC's default already tries several "
            "horizons: train without gamma, and see each one's return with taylorpg report."
        )
    if settings.task.limits:
        raise RunError("horizon judges the return alone, and this run has limits. Try it on a run without them.")
    with stored_task(run, settings, env, "horizon") as task:
        if checkpoint is None:
            raise RunError(f"{run.path} has no checkpoint. Train it first: taylorpg resume {run.path}")
        setup.match_checkpoint(task, checkpoint)
        architecture = setup.architecture_for(task, settings)
        learner = PPO(architecture, settings)
        state = load_state(run, checkpoint, learner, architecture, settings).learner
        policy = ExploringPolicy(architecture, state.actor.network.for_numpy(), state.observations)

        def play(seed: int, envs: int, length: int) -> Play:
            sizes = RunSettings(seed=seed, envs=envs, rollout=length, workers=settings.run.workers)
            # Even for a JAX task, since the exploring policy is NumPy.
            with contextlib.closing(Pool(task, sizes)) as pool:
                pool.start(Episodes.first(envs, architecture))
                rollout = pool.collect(policy, 0)[0]
            forgetful = state._replace(critic_memory=np.zeros_like(rollout.memories[0]))
            evaluated = EvaluatedRollout(forgetful, policy, None, settings, rollout)
            seen = evaluated.experience(progress=1.0)
            values = learner.discount.plain_values(state.discount, seen)
            linearised = evaluated.actor_features, evaluated.scores
            return Play(seen.rewards, rollout.ended, seen.terminated, seen.steps, values, seen.features, *linearised)

        envs, size = min(settings.run.envs, MOST_ENVS), bytes_per_step(architecture, settings)
        expansion, limit = learner.discount.expansion(state.discount), task.interface.time_limit
        yield Subject(expansion, limit, envs, size, play, settings.discount.is_automatic)
