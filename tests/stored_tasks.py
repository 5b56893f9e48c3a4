"""The task of a run in stored/. It must never change, since that run re-simulates its episodes."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Lamps(gym.Env):
    """A picture with one lit quarter. Naming it pays 1, and one of the other answers is masked."""

    observation_space, action_space = spaces.Box(0, 255, (8, 8, 3), np.uint8), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show()

    def show(self):
        self.lit, self.masked = (int(quarter) for quarter in self.np_random.permutation(4)[:2])
        picture = np.zeros((8, 8, 3), np.uint8)
        picture[2 * self.lit : 2 * self.lit + 2] = 200
        return picture, {"action_mask": np.int8(np.arange(4) != self.masked)}

    def step(self, action):
        assert action != self.masked, "illegal action"
        reward = float(action == self.lit)
        picture, info = self.show()
        return picture, reward, False, False, info


gym.register("Lamps-v0", Lamps, max_episode_steps=5)
