"""The algorithms, behind one protocol. Sizing one needs no JAX, and making one loads it."""

from concurrent.futures import Executor

from taylorpg.learners.on_policy.sizes import bytes_per_step, describe, memory_needs
from taylorpg.learners.protocol import Learner
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings

__all__ = ["Learner", "bytes_per_step", "describe", "make_learner", "memory_needs"]


def make_learner(architecture: Architecture, settings: Settings, second_thread: Executor | None = None) -> Learner:
    from taylorpg.learners.on_policy.ppo import PPO
    from taylorpg.learners.on_policy.trpo import TRPO

    return {"ppo": PPO, "trpo": TRPO}[settings.optimiser.algo](architecture, settings, second_thread)
