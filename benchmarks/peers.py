"""One timing of a peer: `peers.py sb3|sbx TASK THREADS VECTOR UPDATES` or `peers.py bare TASK`.

Prints its steady steps per second as JSON, with the clock time at which its first update ended.
"""

import json
import os
import sys
import time

import numpy as np

ENVS, ROLLOUT, MINIBATCH, EPOCHS = 16, 128, 64, 10
BARE_SECONDS = 5


def make(task):
    from taylorpg.envs.task import Task

    with Task(task) as opened:
        return opened.factory


def time_ppo(library, task, threads, vector, updates):
    import torch
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.callbacks import BaseCallback

    class Clock(BaseCallback):
        def _on_rollout_start(self):
            marks.append(time.time())

        def _on_step(self):
            return True

    marks, makers = [], [make(task)] * ENVS
    envs = vec_env.DummyVecEnv(makers) if vector == "dummy" else vec_env.SubprocVecEnv(makers, start_method="fork")
    if library == "sb3":
        from stable_baselines3 import PPO

        torch.set_num_threads(int(threads))
    else:
        if threads == "1":
            os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false"
        from sbx import PPO

    sizes = {"n_steps": ROLLOUT, "batch_size": MINIBATCH, "n_epochs": EPOCHS, "policy_kwargs": {"net_arch": [64, 64]}}
    model = PPO("MlpPolicy", vec_env.VecNormalize(envs), seed=0, device="cpu", **sizes)
    # The first two updates compile and warm up, and are left out of the rate.
    model.learn((int(updates) + 2) * ENVS * ROLLOUT, callback=Clock())
    rate = int(updates) * ENVS * ROLLOUT / (time.time() - marks[2])
    envs.close()
    return {"rate": rate, "first_update": marks[1]}


def time_physics(task):
    """Random controls and `mj_step` on one core: no observation, reward or policy."""
    import mujoco

    env = make(task)().unwrapped
    model, data, control, frames = env.model, env.data, env.data.ctrl, env.frame_skip
    actions, steps, start = np.random.default_rng(0).uniform(-1, 1, (1000, model.nu)), 0, time.perf_counter()
    while time.perf_counter() - start < BARE_SECONDS:
        env.reset(seed=steps)
        for action in actions:
            control[:] = action
            mujoco.mj_step(model, data, frames)
        steps += len(actions)
    return {"rate": steps / (time.perf_counter() - start)}


if __name__ == "__main__":
    print(json.dumps(time_physics(sys.argv[2]) if sys.argv[1] == "bare" else time_ppo(*sys.argv[1:])))
