"""The algorithms, behind one protocol. Sizing one needs no JAX, and making one loads it."""

from concurrent.futures import Executor
from types import ModuleType
from typing import Any

from taylorpg.learners.limited import Limited
from taylorpg.learners.off_policy import sizes as off_policy
from taylorpg.learners.off_policy.race import seating_for
from taylorpg.learners.on_policy import sizes as on_policy
from taylorpg.learners.protocol import Learner
from taylorpg.networks.architecture import GAUSSIAN, SQUASHED, Architecture
from taylorpg.networks.policy import Policy
from taylorpg.settings import SAC, Settings

__all__ = [
    "Learner",
    "advice_on_a_slow_task",
    "describe",
    "head_for",
    "imitating_policy",
    "make_learner",
    "memory_needs",
    "require_learnable",
    "seating_for",
]


def make_learner(architecture: Architecture, settings: Settings, threads: Executor | None = None) -> Learner:
    from taylorpg.learners.off_policy.sac import SoftActorCritic
    from taylorpg.learners.on_policy.ppo import PPO
    from taylorpg.learners.on_policy.trpo import TRPO

    kind: Any = {"ppo": PPO, "trpo": TRPO, SAC: SoftActorCritic}[settings.optimiser.algo]
    learner = kind(architecture, settings, threads)
    return Limited(learner, settings) if settings.task.limits else learner


def head_for(algo: str) -> str:
    return SQUASHED if algo == SAC else GAUSSIAN


def imitating_policy(architecture: Architecture, settings: Settings, *demonstrations: Any) -> Policy:
    from taylorpg.learners.imitation import imitate

    learner = make_learner(architecture, settings)
    return imitate(learner.policy(learner.initial_state()), settings, *demonstrations)


def require_learnable(architecture: Architecture, settings: Settings) -> None:
    if settings.optimiser.algo == SAC:
        off_policy.require_learnable(architecture, settings)


def advice_on_a_slow_task(architecture: Architecture, settings: Settings) -> str | None:
    if settings.optimiser.algo == SAC or architecture.convolutions or architecture.recurrent:
        return None
    return 'SAC would probably need far fewer steps: try algo="sac" (--algo sac).'


def describe(architecture: Architecture, settings: Settings) -> str:
    """What the settings have come to for this task."""
    changed = "".join(f", {name} = {value}" for name, value in settings.optimiser.changed_constants.items())
    return _sizes(settings).describe(architecture, settings, changed)


def memory_needs(architecture: Architecture, settings: Settings) -> dict[str, float]:
    """Estimated peak bytes, keyed by the settings that they grow with."""
    return _sizes(settings).memory_needs(architecture, settings)


def _sizes(settings: Settings) -> ModuleType:
    return off_policy if settings.optimiser.algo == SAC else on_policy
