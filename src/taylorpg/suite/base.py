"""What the suite's own tasks share."""

from typing import Any

import gymnasium as gym
import numpy as np
from jaxtyping import Float


class SmallTask(gym.Env):
    """Subclasses give `begin`, `act` and `observe`. `t` counts the episode's steps."""

    def begin(self) -> None:
        raise NotImplementedError

    def act(self, action: Any) -> tuple[float, bool]:
        """The reward, and whether the episode has ended."""
        raise NotImplementedError

    def observe(self) -> Any:
        raise NotImplementedError

    def info(self) -> dict[str, Any]:
        """Of the step just taken."""
        return {}

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.t = 0
        self.begin()
        return np.array(self.observe(), np.float32), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, terminated = self.act(action)
        self.t += 1
        return np.array(self.observe(), np.float32), float(reward), bool(terminated), False, self.info()

    def drift(self, steps: int, memory: float) -> Float[np.ndarray, " steps"]:
        """Slow noise that sums to 0, so that an episode's return measures the choices alone."""
        from scipy.signal import lfilter

        noise = lfilter([1], [1, -memory], self.np_random.normal(size=steps))
        return noise - noise.mean()
