"""A task's failure names where it happened."""

import gymnasium as gym
import pytest
from driving import train
from tasks import Counter, Faulty

from taylorpg import TaskError


class Odd(Counter):
    """In the environment whose reward is 2, `fault` spoils an episode's last step, or the reset."""

    def __init__(self, fault):
        super().__init__(length=20)
        self.fault = fault

    def reset(self, **options):
        if (self.fault, self.reward) == ("reset", 2):
            raise OSError("the line is down")
        return super().reset(**options)

    def step(self, action):
        observation, reward, ended, *rest = super().step(action)
        if ended and self.reward == 2 and self.fault != "reset":
            observation, reward = self.fault(observation, reward)
        return observation, reward, ended, *rest


@pytest.mark.parametrize(
    ("fault", "place"),
    [
        (lambda observation, reward: (None, reward), "step 20"),
        (lambda observation, reward: (observation[:0], reward), "step 20"),
        (lambda observation, reward: (observation, [1, 2]), "step 20"),
        (lambda observation, reward: 1 / 0, "step 20"),
        ("reset", "the reset"),
    ],
)
def test_a_failure_names_its_step_and_its_environment(fault, place):
    with pytest.raises(TaskError, match=f"{place} of an episode, in environment 2\\."):
        train(lambda: Odd(fault), callback=lambda progress: progress.envs.set_attr("reward", [1, 1, 2, 1]))


def test_a_failure_in_a_vector_environment_names_the_steps():
    with pytest.raises(TaskError, match=r"the pump is dry.*step 3, 3, 3, 3 "):
        train(gym.vector.SyncVectorEnv([lambda: Faulty("raise", at=3)] * 4))
