"""Return against time on one core, for our default and for SB3's PPO and SAC at theirs. About seven minutes."""

import itertools
import time
from pathlib import Path

import numpy as np
import torch
from stable_baselines3 import PPO, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

import taylorpg
from taylorpg.plotting import house_style, panels

TASKS, SEED, SECONDS, POINTS = ("HalfCheetah-v5", "Hopper-v5"), 400, 70, 20
PLOT = Path(__file__).parent.parent / "docs/results/wall-clock.png"


def ours(task, note):
    def after_update(progress):
        return note(progress.steps, [progress.metrics["mean_return"]] * int(progress.metrics["episodes"]))

    taylorpg.train(task, seed=SEED, workers=1, progress=False, callback=after_update)


def theirs(model, note):
    def after_step(variables, _):
        return note(model.num_timesteps, [info["episode"]["r"] for info in variables["infos"] if "episode" in info])

    model.learn(10**7, callback=after_step)


TRAINERS = {
    "taylorpg": ours,
    "SB3's PPO": lambda task, note: theirs(
        PPO("MlpPolicy", VecNormalize(make_vec_env(task, 8)), n_steps=256, seed=SEED), note
    ),
    "SB3's SAC": lambda task, note: theirs(SAC("MlpPolicy", task, seed=SEED), note),
}


def episodes_of(trainer, task):
    """For each: the processor's seconds and the steps so far, and its return."""
    start, rows = time.process_time(), []

    def note(steps, returns):
        seconds = time.process_time() - start
        rows.extend((seconds, steps, total) for total in returns)
        return seconds < SECONDS

    trainer(task, note)
    return np.array(rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with house_style():
        figure, plots = panels(len(TASKS))
        for (task, axes), name in itertools.product(zip(TASKS, plots, strict=True), TRAINERS):
            rows = episodes_of(TRAINERS[name], task)
            slices = np.minimum(rows[:, 0] * POINTS // SECONDS, POINTS - 1)
            seconds, _, returns = np.array([rows[slices == place].mean(axis=0) for place in np.unique(slices)]).T
            axes.plot(seconds, returns, label=name)
            axes.set(title=task, xlabel="seconds on one core", ylabel="return", xlim=(0, SECONDS))
            late = rows[rows[:, 1] > 0.9 * rows[-1, 1], 2].mean()
            print(f"{task}, {name}: {late:,.0f} after {rows[-1, 1]:,.0f} steps and {rows[-1, 0]:.0f} s", flush=True)
        plots[0].legend()
        figure.savefig(PLOT, dpi=110)
