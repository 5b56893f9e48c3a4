"""Stable-Baselines3's on-policy algorithms with our discounts. docs/frameworks.md shows their use."""

try:
    from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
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

    def train(self) -> None:
        # Equal rewards give the automatic horizon no advantage at all, and TRPO would divide by its gradient.
        if not self.automatic or self.rollout_buffer.advantages.any():
            super().train()


class TaylorMaskablePPO(TaylorAlgorithm, MaskablePPO):  # type: ignore[misc]
    """`sb3_contrib.MaskablePPO` with its own arguments and defaults, and those of `TaylorAlgorithm`."""


class TaylorRecurrentPPO(TaylorAlgorithm, RecurrentPPO):
    """`sb3_contrib.RecurrentPPO` with its own arguments and defaults, and those of `TaylorAlgorithm`."""


__all__ = ["TaylorMaskablePPO", "TaylorPPO", "TaylorRecurrentPPO", "TaylorTRPO"]
