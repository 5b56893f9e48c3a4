"""Tasks that other people wrote. Each package is imported only when its task is made."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym

MOTOR_STEPS = 500
# The modules that the tasks need, by the first part of their names.
PACKAGES = {
    "bullet": ["pybullet", "pybullet_envs_gymnasium"],
    "control": ["dm_control", "shimmy"],
    "gymnasium": ["Box2D"],
    "inventory": ["gym_invmgmt"],
    "motor": ["gym_electric_motor"],
    "rddl": ["pyRDDLGym", "rddlrepository"],
}


class Outside(NamedTuple):
    make: Callable[[], gym.Env]
    length: int
    """Of the longest episode."""
    microseconds: int
    """Of one core, for a step."""
    is_held_out: bool = False


def _rddl(domain: str) -> gym.Env:
    import pyRDDLGym

    return pyRDDLGym.make(f"{domain}_ippc2023", "1", vectorized=True)


def _motor(name: str) -> gym.Env:
    """These never end unless the motor trips, and their penalty for that is sized for a given γ."""
    import gym_electric_motor

    # At the package's γ of 0.9, tripping on the first step would have the highest return.
    env = gym_electric_motor.make(name, visualization=(), reward_function={"gamma": 1 - 1 / MOTOR_STEPS})
    return gym.wrappers.TimeLimit(env, MOTOR_STEPS)


def _control(domain: str, task: str) -> gym.Env:
    os.environ["MUJOCO_GL"] = "disable"
    from dm_control import suite
    from shimmy import DmControlCompatibilityV0

    return DmControlCompatibilityV0(suite.load(domain, task))


def _inventory(name: str) -> gym.Env:
    return gym.make(f"gym_invmgmt:GymInvMgmt/{name}-v0")


def _bullet(name: str) -> gym.Env:
    return gym.make(f"pybullet_envs_gymnasium:{name}BulletEnv-v0")


OUTSIDE = {
    "bullet/Hopper": Outside(partial(_bullet, "Hopper"), 1000, 140),
    "bullet/Reacher": Outside(partial(_bullet, "Reacher"), 150, 35, is_held_out=True),
    "bullet/Swingup": Outside(partial(_bullet, "InvertedPendulumSwingup"), 1000, 20, is_held_out=True),
    "control/ball_in_cup-catch": Outside(partial(_control, "ball_in_cup", "catch"), 1000, 50, is_held_out=True),
    "control/cartpole-swingup": Outside(partial(_control, "cartpole", "swingup"), 1000, 60),
    "control/finger-spin": Outside(partial(_control, "finger", "spin"), 1000, 30),
    "control/walker-walk": Outside(partial(_control, "walker", "walk"), 1000, 80),
    "gymnasium/LunarLander": Outside(partial(gym.make, "LunarLander-v3"), 1000, 25),
    "gymnasium/Pendulum": Outside(partial(gym.make, "Pendulum-v1"), 200, 10),
    "inventory/MultiEchelon": Outside(partial(_inventory, "MultiEchelon"), 30, 85),
    "inventory/Serial": Outside(partial(_inventory, "Serial"), 30, 50),
    "motor/Cont-SC-PermExDc": Outside(partial(_motor, "Cont-SC-PermExDc-v0"), MOTOR_STEPS, 105),
    "motor/Finite-CC-PermExDc": Outside(partial(_motor, "Finite-CC-PermExDc-v0"), MOTOR_STEPS, 65, is_held_out=True),
    "rddl/MarsRover": Outside(partial(_rddl, "MarsRover"), 100, 250, is_held_out=True),
    "rddl/PowerGen": Outside(partial(_rddl, "PowerGen"), 100, 130),
    "rddl/Reservoir": Outside(partial(_rddl, "Reservoir"), 100, 160),
}
