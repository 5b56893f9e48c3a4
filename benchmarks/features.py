"""What follows training, on a small task, a large one and images: calls beside SB3's, and whole commands."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import peers  # noqa: F401
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import taylorpg

TASKS = {"CartPole-v1": "MlpPolicy", "Humanoid-v5": "MlpPolicy", "peers:Frames-v0": "CnnPolicy"}
CALLS, EPISODES, STEPS = 1000, 20, 256
COMMANDS = (["eval"], ["resume", "--steps", str(2 * STEPS)], ["report"], ["horizon", "--steps", "20000"])


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def predictions(agent, observation):
    return timed(lambda: [agent.predict(observation, deterministic=True) for _ in range(CALLS)])[1] / CALLS


def row(task, run):
    agent = taylorpg.train(task, steps=STEPS, rollout=STEPS // 8, out=run, progress=False)
    env = Monitor(gym.make(task))
    model, observation = PPO(TASKS[task], env, seed=0, device="cpu"), env.reset(seed=0)[0]
    calls = [predictions(own, observation) for own in (agent, model)]
    played, ours = timed(taylorpg.evaluate, agent, episodes=EPISODES)
    (_, lengths), theirs = timed(evaluate_policy, model, model.get_env(), EPISODES, return_episode_rewards=True)
    steps = ours / (EPISODES * played.mean_length), theirs / sum(lengths)
    cells = [f"{1e6 * ours:,.0f} µs ({theirs / ours:.1f}×)" for ours, theirs in (calls, steps)]
    for name, *flags in COMMANDS:
        command = [sys.executable, "-m", "taylorpg", name, run, *flags]
        _, seconds = timed(subprocess.run, command, check=True, capture_output=True, cwd=Path(__file__).parent)
        cells.append(f"{seconds:.1f} s")
    return f"| {task} | {' | '.join(cells)} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"| Task | predict | evaluate | {' | '.join(command[0] for command in COMMANDS)} |")
    for task in sys.argv[1:] or TASKS:
        with tempfile.TemporaryDirectory() as run:
            print(row(task, run), flush=True)
