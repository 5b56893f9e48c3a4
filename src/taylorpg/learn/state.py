"""All that training needs to carry on, as one value, and that value as a checkpoint."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from taylorpg.errors import RunError
from taylorpg.learn.episodes import Episodes
from taylorpg.learn.moments import Moments
from taylorpg.learn.policy import Architecture, Policy
from taylorpg.learn.streams import Stream
from taylorpg.learn.trace import TraceEvidence
from taylorpg.runs.folder import RunFolder
from taylorpg.runs.settings import Settings

# These may change between one part of a run and the next.
_FREE_SETTINGS = ("steps", "workers", "tensorboard")


class Trainable(NamedTuple):
    """A network's flat parameters, with Adam's step count and two moments."""

    parameters: Any
    steps: Any
    momentum: Any
    mean_square: Any

    @classmethod
    def of(cls, parameters: np.ndarray) -> "Trainable":
        return cls(parameters, np.zeros((), np.int32), np.zeros_like(parameters), np.zeros_like(parameters))


@dataclass(frozen=True)
class TrainState:
    updates: int
    episodes_ended: int
    seconds: float
    actor: Trainable
    critic: Trainable
    observations: Moments
    returns: Moments
    weights: Moments
    episodes: Episodes
    trace: TraceEvidence = field(default_factory=TraceEvidence.empty)

    @classmethod
    def initial(cls, architecture: Architecture, settings: Settings) -> "TrainState":
        rng = Stream.NETWORKS.generator(settings.seed)
        # With a zero last layer the first policy ignores its input, so the first rollout needs no statistics.
        actor = architecture.actor.initial(rng, output_gain=0.0, log_std=settings.log_std)
        critic = architecture.critic(settings.estimator().heads).initial(rng, output_gain=1.0)
        return cls(
            updates=0,
            episodes_ended=0,
            seconds=0.0,
            actor=Trainable.of(actor),
            critic=Trainable.of(critic),
            observations=Moments.empty(architecture.interface.observations.size),
            returns=Moments.empty(),
            weights=Moments.empty(),
            episodes=Episodes.first(settings.envs),
        )

    def policy(self, architecture: Architecture) -> Policy:
        return Policy(architecture, self.actor.parameters, self.observations)


_COUNTERS = ("updates", "episodes_ended", "seconds")
_GROUPS: dict[str, Any] = {
    "actor": Trainable,
    "critic": Trainable,
    "observations": Moments,
    "returns": Moments,
    "weights": Moments,
    "episodes": Episodes,
}


def _groups(settings: Settings) -> dict[str, Any]:
    return _GROUPS if settings.long_lam is None else _GROUPS | {"trace": TraceEvidence}


def _members(group: Any) -> tuple[str, ...]:
    return group._fields if group is Trainable else tuple(member.name for member in fields(group))


def save_state(run: RunFolder, state: TrainState, architecture: Architecture, settings: Settings) -> None:
    tensors = {
        f"{name}.{member}": np.asarray(getattr(getattr(state, name), member))
        for name, group in _groups(settings).items()
        for member in _members(group)
    }
    info = {name: getattr(state, name) for name in _COUNTERS} | _identity(architecture, settings)
    run.write_checkpoint(state.updates * settings.batch, tensors, info)


def load_state(run: RunFolder, architecture: Architecture, settings: Settings) -> TrainState:
    """The run's last whole checkpoint, or its initial state if it has none."""
    checkpoint = run.read_checkpoint()
    if checkpoint is None:
        return TrainState.initial(architecture, settings)
    tensors, info = checkpoint
    identity = _identity(architecture, settings)
    for name, stored in info["settings"].items():
        if identity["settings"][name] != stored:
            raise RunError(
                f"{run.settings_file} was changed since the checkpoint, which has {name} = {stored}. "
                "Change it back, or start a new run from the file with taylorpg train --config."
            )
    if identity["interface"] != info["interface"]:
        raise RunError("This task's spaces or time limit are not those that the run was trained on. Use its task.")
    members: dict[str, Any] = tensors | {"episodes.actions": tuple(tensors["episodes.actions"])}
    groups = {
        name: group(*(members[f"{name}.{member}"] for member in _members(group)))
        for name, group in _groups(settings).items()
    }
    return TrainState(**{name: info[name] for name in _COUNTERS}, **groups)


def _identity(architecture: Architecture, settings: Settings) -> dict[str, Any]:
    """What a checkpoint is only good for, as it reads back from JSON."""
    fixed = {
        name: json.dumps(value, sort_keys=True, default=str)
        for name, value in asdict(settings).items()
        if name not in _FREE_SETTINGS
    }
    return {"settings": fixed, "interface": json.loads(json.dumps(asdict(architecture.interface)))}
