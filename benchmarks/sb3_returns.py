"""Final returns of TaylorPPO, or of its parent, with 8 environments and VecNormalize. SB3's defaults hold otherwise."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from taylorpg.sb3 import TaylorPPO

TASKS = {
    "Fishery": ("taylorpg.suite:Fishery-v0", 400_000),
    "Invest": ("taylorpg.suite:Invest-v0", 200_000),
    "Offers": ("taylorpg.suite:Offers-v0", 200_000),
    "Swimmer": ("Swimmer-v5", 1_000_000),
    "Hopper": ("Hopper-v5", 100_000),
    "LunarLander": ("LunarLander-v3", 100_000),
    "House": ("taylorpg.suite:House-v0", 100_000),
    "Stockroom": ("taylorpg.suite:Stockroom-v0", 100_000),
    "CartPole": ("CartPole-v1", 50_000),
}


def late_return(envs, steps):
    """The mean over the episodes that ended in the last tenth of the run."""
    episodes = zip(*map(envs.env_method, ("get_episode_rewards", "get_episode_lengths")), strict=True)
    late = [np.array(returns)[np.cumsum(lengths) > 0.9 * steps / envs.num_envs] for returns, lengths in episodes]
    return np.concatenate(late).mean()


def final_return(kind, n_steps, name, seed):
    torch.set_num_threads(1)
    task, steps = TASKS[name]
    envs = make_vec_env(partial(gym.make, task), n_envs=8)
    # SB3 seeds environment i with seed + i, so seeds are spaced to share no episodes.
    kind("MlpPolicy", VecNormalize(envs), n_steps=n_steps, seed=8 * seed, device="cpu").learn(steps)
    return late_return(envs, steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[400, 401, 402])
    parser.add_argument("--parent", action="store_true")
    parser.add_argument("--n-steps", type=int, default=256, help="at 256, an update has as many steps as SB3's default")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    runs = [(name, seed) for name in options.tasks for seed in options.seeds]
    with ProcessPoolExecutor(options.jobs) as pool:
        run = partial(final_return, PPO if options.parent else TaylorPPO, options.n_steps)
        scores = pool.map(run, *zip(*runs, strict=True))
        for (name, seed), score in zip(runs, scores, strict=True):
            print(name, seed, f"{score:.1f}", flush=True)
