"""Return against seconds and against steps, for our PPO and SAC and for sbx's, each on one core.

It trains what studies/wall_clock.csv lacks, two runs at a time, and then prints the table and draws the plot.
"""

import csv
import itertools
import multiprocessing
import os
import time
from pathlib import Path

import numpy as np
from matplotlib.ticker import EngFormatter

from taylorpg.plotting import house_style, panels

TASKS, SEED, SECONDS, POINTS = ("HalfCheetah-v5", "Hopper-v5", "taylorpg.suite:House-v0"), 400, 300, 30
ROOT = Path(__file__).parents[1]
STORE, PLOT = ROOT / "studies/wall_clock.csv", ROOT / "docs/results/wall-clock.png"
# Each budget takes at most about that long.
OURS = {"our PPO": {"steps": 1_000_000}, "our SAC": {"algo": "sac", "steps": 50_000}}
TRAINERS = (*OURS, "sbx's PPO", "sbx's SAC")


def ours(name, task, note):
    import taylorpg

    def after_update(progress):
        return note(progress.steps, [progress.metrics["mean_return"]] * int(progress.metrics["episodes"]))

    taylorpg.train(task, seed=SEED, progress=False, callback=after_update, **OURS[name])


def theirs(name, task, note):
    import gymnasium as gym
    from sbx import PPO, SAC
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    def after_step(variables, _):
        return note(model.num_timesteps, [info["episode"]["r"] for info in variables["infos"] if "episode" in info])

    if name.endswith("PPO"):
        model = PPO("MlpPolicy", VecNormalize(make_vec_env(lambda: gym.make(task), 8)), n_steps=256, seed=SEED)
    else:
        model = SAC("MlpPolicy", gym.make(task), seed=SEED)
    model.learn(10**7, callback=after_step)


def curve(name, task):
    """Means of the seconds, the steps and the return, over equal spans of time. Start-up counts."""
    start, episodes = time.perf_counter(), []

    def note(steps, returns):
        seconds = time.perf_counter() - start
        episodes.extend((seconds, steps, total) for total in returns)
        return seconds < SECONDS

    (ours if name in OURS else theirs)(name, task, note)
    episodes = np.array(episodes)
    spans = np.minimum(episodes[:, 0] * POINTS // episodes[-1, 0], POINTS - 1)
    return [[task, name, *(f"{x:.5g}" for x in episodes[spans == span].mean(axis=0))] for span in np.unique(spans)]


def train_on(core, runs):
    os.sched_setaffinity(0, {core})
    for run in runs:
        with multiprocessing.get_context("spawn").Pool(1) as fresh, STORE.open("a") as file:
            csv.writer(file, lineterminator="\n").writerows(fresh.apply(curve, run))


def stored():
    with STORE.open() as file:
        runs = itertools.groupby(list(csv.reader(file))[1:], key=lambda row: (row[1], row[0]))
        return {run: np.array([row[2:] for row in rows], float).T for run, rows in runs}


def summarise(curves):
    """A peer's score is its best mean over a tenth of its time."""
    for task in TASKS:
        scores = {name: np.convolve(curves[name, task][2], np.ones(3) / 3, "valid").max() for name in TRAINERS}
        goal = max(score for name, score in scores.items() if name not in OURS)
        for name in TRAINERS:
            seconds, steps, returns = curves[name, task]
            reached = f"passes {goal:.4g} at {seconds[returns >= goal].min(initial=np.inf):.0f} s" * (name in OURS)
            print(f"{task}, {name}: {scores[name]:.4g} with {steps[-1]:,.0f} steps in {seconds[-1]:.0f} s; {reached}")


def plot(curves):
    with house_style():
        figure, plots = panels(2 * len(TASKS))
        for (by_steps, task), axes in zip(itertools.product((0, 1), TASKS), plots, strict=True):
            for name in TRAINERS:
                axes.plot(curves[name, task][by_steps], curves[name, task][2], label=name)
            axes.set(title=task.rpartition(":")[2], ylabel="return")
            axes.set(xlabel="steps", xscale="log") if by_steps else axes.set(xlabel="seconds on one core")
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        plots[0].legend()
        figure.savefig(PLOT, dpi=90)


if __name__ == "__main__":
    if not STORE.exists():
        STORE.write_text("task,trainer,seconds,steps,return\n")
    done = stored()
    missing = [run for run in itertools.product(TRAINERS, TASKS) if run not in done]
    cores = sorted(os.sched_getaffinity(0))[:2]
    lanes = [
        multiprocessing.Process(target=train_on, args=(core, missing[place :: len(cores)]))
        for place, core in enumerate(cores)
    ]
    for lane in lanes:
        lane.start()
    for lane in lanes:
        lane.join()
    summarise(curves := stored())
    plot(curves)
