"""The speed of each class in taylorpg.sb3 as a share of its parent's, at the defaults of both. They take turns."""

import time
import timeit
from functools import partial
from statistics import median

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import TRPO, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import PPO

from taylorpg.sb3 import TaylorMaskablePPO, TaylorPPO, TaylorRecurrentPPO, TaylorTRPO

PARENTS = {TaylorPPO: PPO, TaylorTRPO: TRPO, TaylorMaskablePPO: MaskablePPO, TaylorRecurrentPPO: RecurrentPPO}

torch.set_num_threads(1)
for kind, parent in PARENTS.items():
    policy = "MlpLstmPolicy" if parent is RecurrentPPO else "MlpPolicy"
    # A task that costs next to nothing shows the overhead at its worst.
    tasks = (ActionMasker(gym.make("CartPole-v1"), lambda _: np.ones(2, bool)) for _ in range(2))
    models = [one(policy, task, seed=0, device="cpu") for one, task in zip((parent, kind), tasks, strict=True)]
    updates = [partial(model.learn, 1, reset_num_timesteps=False) for model in models]
    seconds = [[timeit.timeit(update, timer=time.process_time, number=1) for update in updates] for _ in range(10)]
    share = median(theirs / ours for theirs, ours in seconds[1:])
    print(f"{kind.__name__} runs at {share:.2f} of {parent.__name__}'s speed.", flush=True)
