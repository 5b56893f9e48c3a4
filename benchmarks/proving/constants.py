"""The best constant action of a task whose returns cannot be computed, by a small search that is stored."""

import itertools
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete, flatten_space, unflatten

from proving.store import FOLDER, append_row, read_rows
from proving.tasks import Task

COLUMNS = ["task", "return", "action"]
TRIALS, TRIAL_SECONDS, MEASURING_SECONDS, FEWEST_EPISODES = 50, 0.15, 3.0, 30
# Shares of the way between the bounds. The small ones are for orders whose upper bound is far above any useful one.
LEVELS = (0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1)


def constant_return(task: Task, path: Path = FOLDER / "constants.csv") -> float:
    if task.constant is not None:
        return task.constant
    stored = {name: float(score) for name, score, _ in read_rows(path, COLUMNS)}
    if task.name not in stored:
        print(f"Searching for the best constant action of {task.name}.", flush=True)
        episode_seconds = 1e-6 * task.microseconds * task.length
        with task.make() as env:
            action = search(env, max(2, round(TRIAL_SECONDS / episode_seconds)))
            # On other episodes, since the winner of a search was partly lucky.
            episodes = max(FEWEST_EPISODES, round(MEASURING_SECONDS / episode_seconds))
            stored[task.name] = float(f"{_mean_return(env, action, range(10**6, 10**6 + episodes)):.7g}")
        flat = action if isinstance(env.action_space, Discrete) else gym.spaces.flatten(env.action_space, action)
        append_row(path, COLUMNS, [task.name, stored[task.name], " ".join(f"{entry:.4g}" for entry in np.ravel(flat))])
    return stored[task.name]


def search(env: gym.Env, episodes: int) -> Any:
    """Every discrete action is tried. Real ones are tried at common levels, and then moved together and one by one."""
    space = env.action_space
    if isinstance(space, Discrete):
        actions = range(space.start, space.start + space.n)
        return max(actions, key=lambda action: _mean_return(env, action, range(episodes)))
    box = flatten_space(space)

    def action_at(shares: np.ndarray) -> Any:
        return unflatten(space, box.low + shares * (box.high - box.low))

    def tried(shares: np.ndarray) -> tuple[float, np.ndarray]:
        return _mean_return(env, action_at(shares), range(episodes)), shares

    size = len(box.low)
    best, shares = max((tried(np.full(size, float(level))) for level in LEVELS), key=lambda pair: pair[0])
    directions = [np.ones(size), *np.eye(size)] if size > 1 else [np.ones(1)]
    stride = float(np.clip(shares[0] / 3, LEVELS[1], 0.2))
    for _ in range(max(4, TRIALS // (2 * len(directions)))):
        before = best
        for direction, sign in itertools.product(directions, (1, -1)):
            score, moved = tried(np.clip(shares + sign * stride * direction, 0, 1))
            if score > best:
                best, shares = score, moved
        stride /= 2 if best == before else 1
    return action_at(shares)


def _mean_return(env: gym.Env, action: Any, seeds: range) -> float:
    total = 0.0
    for seed in seeds:
        env.reset(seed=seed)
        ended = [False]
        while not any(ended):
            _, reward, *ended, _ = env.step(action)
            total += float(reward)
    return total / len(seeds)
