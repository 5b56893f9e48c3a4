"""`init_from`: a new run that starts from what another has learnt."""

from dataclasses import replace

import numpy as np

from taylorpg.algorithms.descent import Trainable
from taylorpg.discounting import choose_discount
from taylorpg.networks.agent import load
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.storage.run import RunFolder
from taylorpg.training.state import TrainState, load_state

# A changed task must soon outweigh the old one in the statistics: they count for this many rollouts.
_ROLLOUTS_OF_WEIGHT = 10


def transferred(state: TrainState, architecture: Architecture, settings: Settings) -> TrainState:
    """The actor and its statistics; and the critic too, if it is there and has the same γ, heads and learner."""
    source = RunFolder(str(settings.network.init_from))
    policy = load(source.path).policy
    weight = np.minimum(policy.statistics.samples, _ROLLOUTS_OF_WEIGHT * settings.run.batch)
    state = state._replace(
        actor=Trainable.of(state.actor.network.with_parameters(policy.parameters)),
        observations=policy.statistics._replace(samples=weight),
    )
    checkpoint = source.read_checkpoint()
    if checkpoint is None:
        return state
    theirs = source.read_settings()
    if len({(s.discount.gamma, s.discount.heads, s.optimiser.learner) for s in (theirs, settings)}) > 1:
        return state
    old = load_state(source, checkpoint, replace(architecture, interface=policy.architecture.interface), theirs)
    # The units of the critic's outputs come with it. All else that the discount has seen was of the old task.
    units = {name: getattr(old.discount, name) for name in choose_discount(settings.discount).UNITS}
    return state._replace(critic=Trainable.of(old.critic.network), discount=state.discount._replace(**units))
