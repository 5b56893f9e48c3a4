"""PPO, TRPO and the critic's regression, as pure compiled functions."""

from taylorpg.algorithms.ppo import PPO
from taylorpg.algorithms.trpo import TRPO
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import OptimiserSettings


def choose_algorithm(architecture: Architecture, settings: OptimiserSettings) -> PPO | TRPO:
    if settings.algo == "trpo":
        return TRPO(architecture, settings.entropy_bonus, settings.max_kl)
    return PPO(architecture, settings.entropy_bonus, settings.clip, settings.max_grad_norm, settings.is_adaptive)
