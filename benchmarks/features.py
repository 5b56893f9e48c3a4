"""What follows training, on small and large tasks: calls beside SB3's, and whole commands."""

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

TASKS = {
    "Taxi-v4": "MlpPolicy",
    "HalfCheetah-v5": "MlpPolicy",
    "Humanoid-v5": "MlpPolicy",
    "peers:Frames-v0": "CnnPolicy",
}
CALLS, EPISODES, STEPS = 1000, 20, 256
COMMANDS = {
    "eval": "eval {run}",
    "trace": "eval {run} --episodes 1 --trace",
    "compare": "compare {run} {run}/",
    "init_from": "train {task} --steps 256 --init-from {run}/trace.csv --out {run}/copy",
    "resume": "resume {run} --steps 512",
    "export": "export {run}",
    "report": "report {run}",
}


def timed(function, *arguments, **options):
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def predictions(agent, observation, **mask):
    return timed(lambda: [agent.predict(observation, deterministic=True, **mask) for _ in range(CALLS)])[1] / CALLS


def row(task, run):
    agent = taylorpg.train(task, steps=STEPS, rollout=STEPS // 8, out=run, progress=False)
    env = Monitor(gym.make(task))
    model, (observation, info) = PPO(TASKS[task], env, seed=0, device="cpu"), env.reset(seed=0)
    calls = predictions(agent, observation, action_mask=info.get("action_mask")), predictions(model, observation)
    played, ours = timed(taylorpg.evaluate, agent, episodes=EPISODES)
    (_, lengths), theirs = timed(evaluate_policy, model, model.get_env(), EPISODES, return_episode_rewards=True)
    steps = ours / (EPISODES * played.mean_length), theirs / sum(lengths)
    cells = [f"{1e6 * ours:,.0f} µs ({theirs / ours:.1f}×)" for ours, theirs in (calls, steps)]
    for words in COMMANDS.values():
        command = [sys.executable, "-m", "taylorpg", *words.format(run=run, task=task).split()]
        _, seconds = timed(subprocess.run, command, check=True, capture_output=True, cwd=Path(__file__).parent)
        cells.append(f"{seconds:.1f} s")
    return f"| {task} | {' | '.join(cells)} |"


if __name__ == "__main__":
    torch.set_num_threads(1)
    print(f"| Task | predict | evaluate | {' | '.join(COMMANDS)} |")
    for task in sys.argv[1:] or TASKS:
        with tempfile.TemporaryDirectory() as run:
            print(row(task, run), flush=True)
