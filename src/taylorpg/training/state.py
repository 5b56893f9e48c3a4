"""All that training needs to carry on, as one tree, and that tree as a checkpoint."""

import json
from dataclasses import asdict
from typing import Any, NamedTuple

from taylorpg.collect.episodes import Episodes
from taylorpg.errors import RunError
from taylorpg.learners import Learner, make_learner
from taylorpg.networks.agent import load
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import SAC, Settings
from taylorpg.storage.files import DamagedFile
from taylorpg.storage.migrations import migrate_checkpoint
from taylorpg.storage.run import Checkpoint, RunFolder
from taylorpg.storage.trees import by_path, from_paths, journals_in

# These may change between one part of a run and the next.
_FREE_SETTINGS = (
    "steps",
    "workers",
    "tensorboard",
    "eval_every",
    "eval_episodes",
    "eval_max_steps",
    "eval_env",
    "baseline",
)


class TrainState(NamedTuple):
    updates: int
    episodes_ended: int
    seconds: float
    episodes: Episodes
    learner: Any

    @classmethod
    def first(cls, learner_state: Any, architecture: Architecture, settings: Settings) -> "TrainState":
        return cls(0, 0, 0.0, Episodes.first(settings.run.envs, architecture), learner_state)


def first_state(run: RunFolder, learner: Learner, architecture: Architecture, settings: Settings) -> TrainState:
    """A new run's. With `init_from` it has the start's policy, and its run's values too if they mean the same."""
    if settings.network.init_from is None:
        return TrainState.first(learner.initial_state(), architecture, settings)
    source, theirs = RunFolder(settings.network.init_from), None
    if source.path.is_dir() and (checkpoint := source.read_checkpoint()):
        both = source.read_settings(), settings
        is_alike = len({(s.discount.gamma, s.discount.heads, s.optimiser.learner) for s in both}) == 1
        if is_alike and not any(s.optimiser.algo == SAC or s.task.limits for s in both):
            their_architecture = load(source.path).policy.architecture
            their_learner = make_learner(their_architecture, both[0])
            theirs = load_state(source, checkpoint, their_learner, their_architecture, both[0]).learner
    return TrainState.first(learner.started_from(load(run.start).policy, theirs), architecture, settings)


def save_state(run: RunFolder, state: TrainState, architecture: Architecture, settings: Settings) -> None:
    info = {"settings": _fixed_settings(settings), "interface": asdict(architecture.interface)}
    for journal in journals_in(state):
        journal.write(run.replay)
    run.write_checkpoint(state.updates * settings.run.batch, by_path(state), info)


def load_state(
    run: RunFolder, checkpoint: Checkpoint, learner: Learner, architecture: Architecture, settings: Settings
) -> TrainState:
    fixed = _fixed_settings(settings)
    for name, stored in checkpoint.info["settings"].items():
        if fixed.get(name, "null") != stored:
            raise RunError(
                f"{run.settings_file} was changed since the checkpoint, which has {name} = {stored}. "
                "Change it back, or start a new run from the file with taylorpg train --config."
            )
    initial = TrainState.first(learner.initial_state(), architecture, settings)
    return from_paths(initial, migrate_checkpoint(checkpoint.tensors, checkpoint.info, by_path(initial)))


def read_journals(run: RunFolder, state: TrainState) -> None:
    """`load_state` leaves them empty, since only further training needs them."""
    try:
        for journal in journals_in(state):
            journal.read(run.replay)
    except DamagedFile as error:
        raise DamagedFile(f"{error} {run.cure_for_loss()}") from error


def _fixed_settings(settings: Settings) -> dict[str, str]:
    values = settings.to_mapping()
    values.pop("constants", None)
    return {
        name: json.dumps(value, sort_keys=True, default=str)
        for name, value in (values | settings.constants.to_mapping()).items()
        if name not in _FREE_SETTINGS
    }
