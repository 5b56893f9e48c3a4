"""PPO against TaylorPPO on Swimmer-v5 at equal settings. Prints each run's final return."""

import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from taylorpg.sb3 import TaylorPPO

STEPS, SEEDS = 500_000, (0, 1, 2)


def final_return(kind, seed):
    torch.set_num_threads(1)
    # SB3 seeds copy i with seed + i, so seeds are spaced to share no episodes.
    envs = make_vec_env("Swimmer-v5", n_envs=8)
    kind("MlpPolicy", VecNormalize(envs), n_steps=256, seed=8 * seed, device="cpu").learn(STEPS)
    returns = np.array(envs.env_method("get_episode_rewards"))
    ends = np.cumsum(envs.env_method("get_episode_lengths"), axis=1)
    return returns[ends > 0.9 * envs.get_attr("total_steps")[0]].mean()


def compare():
    with ProcessPoolExecutor(2) as pool:
        scores = list(pool.map(final_return, *zip(*itertools.product((PPO, TaylorPPO), SEEDS), strict=True)))
    return {"PPO": scores[: len(SEEDS)], "TaylorPPO": scores[len(SEEDS) :]}


if __name__ == "__main__":
    for name, scores in compare().items():
        print(name, *(f"{score:.1f}" for score in scores))
