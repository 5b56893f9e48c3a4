"""The speed of TaylorPPO and TaylorTRPO at order 1, as a share of their parents', at SB3's defaults."""

import timeit
from functools import partial
from statistics import median

import torch
from sb3_contrib import TRPO
from stable_baselines3 import PPO

from taylorpg.envs.task import Task
from taylorpg.sb3 import TaylorPPO, TaylorTRPO

torch.set_num_threads(1)
for pair in ((PPO, TaylorPPO), (TRPO, TaylorTRPO)):
    models = [kind("MlpPolicy", Task("HalfCheetah-v5").make(), seed=0, device="cpu") for kind in pair]
    updates = [partial(model.learn, 2048, reset_num_timesteps=False) for model in models]
    seconds = [[timeit.timeit(update, number=1) for update in updates] for _ in range(22)]
    share = median(parent / ours for parent, ours in seconds[1:])
    print(f"{pair[1].__name__} runs at {share:.2f} of {pair[0].__name__}'s speed.")
