"""Stable-Baselines3's PPO and TRPO with Taylor-expanded discounts. docs/frameworks.md shows their use."""

try:
    from sb3_contrib import TRPO
    from stable_baselines3 import PPO
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"taylorpg.sb3 needs {error.name}. Install it with: pip install stable-baselines3 sb3-contrib"
    ) from error

from taylorpg.sb3.algorithm import TaylorAlgorithm


class TaylorPPO(TaylorAlgorithm, PPO):
    """`stable_baselines3.PPO` with its own arguments and defaults, and those of `TaylorAlgorithm`."""


class TaylorTRPO(TaylorAlgorithm, TRPO):
    """`sb3_contrib.TRPO` with its own arguments and defaults, and those of `TaylorAlgorithm`."""


__all__ = ["TaylorPPO", "TaylorTRPO"]
