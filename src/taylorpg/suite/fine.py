"""Gymnasium's tasks controlled more often, and paid so that returns compare with the originals'."""

from typing import Any

from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.envs.mujoco.swimmer_v5 import SwimmerEnv


class FinePendulum(PendulumEnv):
    """Five times as often."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.dt /= 5

    def step(self, action: Any) -> Any:
        observation, reward, *rest = super().step(action)
        return observation, reward / 5, *rest


class FineSwimmer(SwimmerEnv):
    """Four times as often."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(frame_skip=1, **keywords)

    def step(self, action: Any) -> Any:
        observation, reward, *rest = super().step(action)
        return observation, reward / 4, *rest
