"""A timing as JSON: `peers.py SEED` and `sb3|sbx TASK POLICY [STEPS]`, `rejax TASK STEPS` or `bare TASK`."""

import json
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np

MLP = {"envs": 16, "rollout": 128, "minibatch": 64, "epochs": 10}
REJAX = {"envs": 8, "rollout": 512, "minibatch": 128, "epochs": 10}
CNN = RECURRENT = {"envs": 8, "rollout": 128, "minibatch": 256, "epochs": 4}
TIMED_UPDATES, BARE_SECONDS = 5, 5


class Frames(gym.Env):
    """Atari's stacked frames at no cost, so that only the trainer is timed."""

    observation_space, action_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.frames = self.np_random.integers(256, size=(4, 84, 84), dtype=np.uint8)
        return self.frames.copy(), {}

    def step(self, action):
        return self.frames.copy(), float(action == 1), False, False, {}


gym.register("Frames-v0", Frames, max_episode_steps=100)


def time_ppo(library, seed, task, policy, steps=None):
    """Without `steps`, its steady rate. Also the clock time at which its first update ended."""
    from sb3_contrib import RecurrentPPO
    from stable_baselines3 import PPO
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

    class Clock(BaseCallback):
        def _on_rollout_start(self):
            marks.append(time.time())

        def _on_step(self):
            return True

    if library == "sbx":
        from sbx import PPO
    marks, sizes = [], {"Mlp": MLP, "Cnn": CNN, "MlpLstm": RECURRENT}[policy]
    envs = VecNormalize(DummyVecEnv([partial(gym.make, task)] * sizes["envs"]), norm_obs=policy != "Cnn")
    network = {"Mlp": {"net_arch": [64, 64]}, "Cnn": {}, "MlpLstm": {"lstm_hidden_size": 64}}[policy]
    model = (RecurrentPPO if policy == "MlpLstm" else PPO)(
        f"{policy}Policy",
        envs,
        n_steps=sizes["rollout"],
        batch_size=sizes["minibatch"],
        n_epochs=sizes["epochs"],
        policy_kwargs=network,
        seed=seed,
        device="cpu",
    )
    batch = sizes["envs"] * sizes["rollout"]
    # The first two updates compile and warm up, and are left out of the rate.
    model.learn(int(steps or (TIMED_UPDATES + 2) * batch), callback=Clock())
    done = {"steps": model.num_timesteps} if steps else {"rate": TIMED_UPDATES * batch / (time.time() - marks[2])}
    return done | {"first_update": marks[1]}


def time_rejax(seed, task, steps):
    """It evaluates once, at the end."""
    # Where the Makefile puts it, with the older gymnax that it needs.
    sys.path.insert(0, str(Path(sys.prefix, "rejax")))
    import jax
    from rejax import PPO

    batch = REJAX["envs"] * REJAX["rollout"]
    steps = -(-int(steps) // batch) * batch
    algorithm = PPO.create(
        env=task,
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=REJAX["envs"],
        num_steps=REJAX["rollout"],
        num_minibatches=batch // REJAX["minibatch"],
        num_epochs=REJAX["epochs"],
        agent_kwargs={"activation": "tanh"},
        max_grad_norm=0.5,
        ent_coef=0.0,
        normalize_observations=True,
        normalize_rewards=True,
    )
    _, (_, returns) = jax.jit(algorithm.train)(jax.random.PRNGKey(seed))
    return {"steps": steps, "final_return": float(returns[-1].mean())}


def time_physics(seed, task):
    """Random controls and `mj_step` on one core: no observation, reward or policy."""
    import mujoco

    env = gym.make(task).unwrapped
    model, data, control, frames = env.model, env.data, env.data.ctrl, env.frame_skip
    actions, steps, start = np.random.default_rng(seed).uniform(-1, 1, (1000, model.nu)), 0, time.perf_counter()
    while time.perf_counter() - start < BARE_SECONDS:
        env.reset(seed=steps)
        for action in actions:
            control[:] = action
            mujoco.mj_step(model, data, frames)
        steps += len(actions)
    return {"rate": steps / (time.perf_counter() - start)}


if __name__ == "__main__":
    timers = {
        "sb3": partial(time_ppo, "sb3"),
        "sbx": partial(time_ppo, "sbx"),
        "rejax": time_rejax,
        "bare": time_physics,
    }
    print(json.dumps(timers[sys.argv[2]](int(sys.argv[1]), *sys.argv[3:])))
