"""All that training needs to carry on, as one tree, and that tree as a checkpoint."""

import json
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.algorithms.descent import Trainable
from taylorpg.collect.episodes import Episodes
from taylorpg.discounting import choose_discount
from taylorpg.errors import RunError
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.initial import initial_actor, initial_critic
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import RunningStatistics
from taylorpg.seeding import Stream
from taylorpg.settings import Settings
from taylorpg.storage.migrations import migrate_checkpoint
from taylorpg.storage.run import Checkpoint, RunFolder
from taylorpg.storage.trees import by_path, from_paths
from taylorpg.training.reuse import Kept, rollouts_used

# These may change between one part of a run and the next.
_FREE_SETTINGS = ("steps", "workers", "tensorboard", "eval_every", "eval_episodes", "eval_max_steps")


class TrainState(NamedTuple):
    updates: int
    episodes_ended: int
    seconds: float
    actor: Trainable
    pace: float
    """The multiple of the scheduled learning rate that the actor takes."""
    critic: Trainable
    critic_memory: Float[np.ndarray, "envs memory"]
    observations: RunningStatistics
    masked: bool
    """Whether the task has given action masks."""
    discount: Any
    episodes: Episodes
    earlier: tuple[Kept, ...]
    """The rollouts that the next update reuses, from the latest back."""

    @classmethod
    def initial(cls, architecture: Architecture, settings: Settings) -> "TrainState":
        rng, discount = Stream.NETWORKS.generator(settings.run.seed), choose_discount(settings.discount)
        return cls(
            updates=0,
            episodes_ended=0,
            seconds=0.0,
            actor=Trainable.of(initial_actor(architecture, settings, rng)),
            pace=1.0,
            critic=Trainable.of(initial_critic(architecture, settings, rng)),
            critic_memory=np.zeros((settings.run.envs, architecture.memory_units), np.float32),
            observations=RunningStatistics.empty(architecture.interface.observations.entries),
            masked=False,
            discount=discount.initial_state(settings.run.envs),
            episodes=Episodes.first(settings.run.envs, architecture),
            earlier=(Kept.none_yet(),) * (rollouts_used(architecture, settings) - 1),
        )

    def policy(self, architecture: Architecture) -> Policy:
        return Policy(architecture, self.actor.network.for_numpy(), self.observations, self.masked)


def save_state(run: RunFolder, state: TrainState, architecture: Architecture, settings: Settings) -> None:
    info = {"settings": _fixed_settings(settings), "interface": asdict(architecture.interface)}
    run.write_checkpoint(state.updates * settings.run.batch, by_path(state), info)


def load_state(
    run: RunFolder, checkpoint: Checkpoint | None, architecture: Architecture, settings: Settings
) -> TrainState:
    """The state in `checkpoint`, or without one the initial state."""
    initial = TrainState.initial(architecture, settings)
    if checkpoint is None:
        return initial
    fixed = _fixed_settings(settings)
    for name, stored in checkpoint.info["settings"].items():
        if fixed.get(name, "null") != stored:
            raise RunError(
                f"{run.settings_file} was changed since the checkpoint, which has {name} = {stored}. "
                "Change it back, or start a new run from the file with taylorpg train --config."
            )
    return from_paths(initial, migrate_checkpoint(checkpoint.tensors, checkpoint.info, by_path(initial)))


def _fixed_settings(settings: Settings) -> dict[str, str]:
    values = settings.to_mapping().items()
    return {
        name: json.dumps(value, sort_keys=True, default=str) for name, value in values if name not in _FREE_SETTINGS
    }
