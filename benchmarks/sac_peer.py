"""Our SAC beside Stable-Baselines3's, at γ = 0.99 and equal steps, each otherwise at its defaults."""

import argparse

import gymnasium as gym

import taylorpg

TASKS = {"Pendulum-v1": 4000, "taylorpg.suite:House-v0": 4000, "LunarLanderContinuous-v3": 6000}


def ours(task, seed):
    return taylorpg.train(task, algo="sac", gamma=0.99, steps=TASKS[task], seed=seed, workers=1, progress=False)


def theirs(task, seed):
    import torch
    from stable_baselines3 import SAC

    torch.set_num_threads(1)
    return SAC("MlpPolicy", gym.make(task), seed=seed).learn(TASKS[task])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", default=list(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[500, 501, 502])
    options = parser.parse_args()
    for seed in options.seeds:
        for task in options.tasks:
            scores = (taylorpg.evaluate(train(task, seed), env=task).mean_return for train in (ours, theirs))
            print("{}, seed {}: ours {:.4g}, SB3's {:.4g}".format(task, seed, *scores), flush=True)
