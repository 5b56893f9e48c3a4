"""Tasks that others wrote, at our defaults and at Stable-Baselines3's: `third_party.py [NAME ...]`. One seed, one core.

It needs: pip install minigrid minatar popgym highway-env gymnasium-robotics
"""

import argparse
import itertools
import time

import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from sb3_returns import late_return
from stable_baselines3 import PPO
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import taylorpg
from taylorpg.envs.task import Task
from taylorpg.settings import Settings

SEED, ENVS = 400, 8
TASKS = {
    "MiniGrid": {
        "env": "minigrid:MiniGrid-DoorKey-5x5-v0",
        "wrappers": ["minigrid.wrappers.ImgObsWrapper"],
        "steps": 163_840,
    },
    "MinAtar": {"env": "MinAtar/Breakout-v1", "steps": 131_072},
    "Taxi": {"env": "Taxi-v4", "steps": 131_072},
    "POPGym": {"env": "popgym:popgym-RepeatFirstEasy-v0", "recurrent": True, "steps": 65_536},
    "highway": {"env": "highway_env:highway-fast-v0", "rollout": 64, "steps": 6144},
    "PointMaze": {
        "env": "gymnasium_robotics:PointMaze_UMazeDense-v3",
        "env_kwargs": {"max_episode_steps": 150},
        "steps": 131_072,
    },
    "BipedalWalker": {"env": "BipedalWalker-v3", "steps": 307_200},
    "Pusher": {"env": "Pusher-v5", "steps": 163_840},
    "InvertedDoublePendulum": {"env": "InvertedDoublePendulum-v5", "steps": 163_840},
}


def ours(options):
    return taylorpg.train(**options, seed=SEED, workers=1, progress=False).summary.final_return


def as_in_0_2_0(options):
    return ours(options | {"gamma": 0.99, "learner": "classic"})


def theirs(options):
    """The same rollouts, with VecNormalize. Its CnnPolicy refuses grids as small as these, so they are flattened."""
    settings = Settings.from_mapping(options)
    task, is_masked = Task(options["env"], settings.task), options["env"].startswith("Taxi")

    def make():
        env = task.make()
        return Monitor(ActionMasker(env, lambda env: env.unwrapped.action_mask(env.unwrapped.s)) if is_masked else env)

    envs = DummyVecEnv([make] * ENVS)
    parts = task.interface.observations.parts
    kind = MaskablePPO if is_masked else RecurrentPPO if settings.network.recurrent else PPO
    policy = ("MultiInput" if len(parts) > 1 else "Mlp") + "Lstm" * settings.network.recurrent + "Policy"
    normalised = VecNormalize(envs, norm_obs=not (parts[0].choices or parts[0].pixel_type))
    kind(policy, normalised, n_steps=settings.run.rollout, seed=SEED, device="cpu").learn(options["steps"])
    return late_return(envs, options["steps"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(TASKS))
    trainers = {"ours": ours, "0.2.0": as_in_0_2_0, "SB3": theirs}
    parser.add_argument("--trainers", nargs="+", choices=trainers, default=list(trainers))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name, trainer in itertools.product(arguments.names, arguments.trainers):
        start = time.process_time()
        score = trainers[trainer](TASKS[name])
        print(f"{name}, {trainer}: {score:.4g} in {time.process_time() - start:.0f} s", flush=True)
