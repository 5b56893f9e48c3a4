"""An action that the task has masked is never sent."""

import gymnasium as gym
import numpy as np
import pytest
from driving import outcome, train
from gymnasium import spaces

import taylorpg
from taylorpg import SettingError, TaskError


class Menu(gym.Env):
    """Pays more for a higher choice, of which a few are allowed. Only the mask says which."""

    observation_space = spaces.Discrete(2)

    def __init__(self, route="method", sizes=(4,)):
        self.route, self.sizes = route, sizes
        self.action_space = spaces.MultiDiscrete(sizes) if len(sizes) > 1 else spaces.Discrete(sizes[0])
        if route == "method":
            self.action_masks = lambda: np.concatenate(self.allowed)
        if route == "observation":
            self.observation_space = spaces.Dict(action_mask=spaces.MultiBinary(sum(sizes)))

    def offer(self):
        self.allowed = tuple(np.int8(self.np_random.permutation(size) < 2) for size in self.sizes)
        if self.route == "observation":
            return {"action_mask": np.concatenate(self.allowed)}, {}
        return 0, {"action_mask": self.allowed} if self.route == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.offer()

    def step(self, action):
        pairs = list(zip(self.allowed, np.ravel(action), strict=True))
        assert all(allowed[choice] for allowed, choice in pairs), "illegal action"
        reward = np.mean([choice == np.flatnonzero(allowed)[-1] for allowed, choice in pairs])
        observation, info = self.offer()
        self.t += 1
        return observation, reward, self.t == 5, False, info


@pytest.mark.parametrize(
    ("route", "sizes", "algo"),
    [("method", (4,), "ppo"), ("info", (3, 4), "ppo"), ("observation", (4,), "ppo"), ("method", (4,), "trpo")],
)
def test_masks_are_obeyed_in_training_and_evaluation(route, sizes, algo):
    def factory():
        return Menu(route, sizes)

    train(factory, out="run", updates=30, epochs=10, algo=algo, gamma=0.5, order=0)
    assert taylorpg.evaluate("run", env=factory).mean_return > 4.7


def test_masks_travel_from_workers_and_resume_exactly():
    train(Menu, out="whole")
    train(Menu, out="run", workers=2, callback=lambda progress: False)
    taylorpg.resume("run", env=Menu)
    assert outcome("run") == outcome("whole")


def test_predict_needs_the_mask_and_checks_it():
    train(Menu, out="run")
    agent = taylorpg.load("run")
    assert agent.predict([0] * 4, action_mask=np.eye(4), deterministic=False).tolist() == [0, 1, 2, 3]
    for mask, message in (
        (None, "Pass the task's"),
        ([0] * 4, "allows no"),
        ([1], "4 choices"),
        ([0, -np.inf] * 2, "1 or"),
    ):
        with pytest.raises(SettingError, match=message):
            agent.predict(0, action_mask=mask)


def test_masks_can_be_ignored():
    with pytest.raises(TaskError, match="illegal action"):
        train(Menu, action_masks=False)
