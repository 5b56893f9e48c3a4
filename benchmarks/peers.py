"""A peer's timing as JSON: `peers.py SEED NAME ARGUMENT ...`, for a name in `TIMERS`."""

import json
import os
import sys
import time
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np

MLP = {"envs": 16, "rollout": 128, "minibatch": 64, "epochs": 10}
REJAX = {"envs": 8, "rollout": 512, "minibatch": 128, "epochs": 10}
CNN = RECURRENT = {"envs": 8, "rollout": 128, "minibatch": 256, "epochs": 4}
TIMED_UPDATES, BARE_SECONDS, REJAX_EVALUATES_EVERY = 5, 5, 16_384
SAC_WIDTH, SAC_BATCH, SAC_WARMUP = 128, 128, 1000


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


def time_sbx_sac(seed, task, steps):
    """At our sizes, with the actor on every second step, and in blocks, which is its fastest way."""
    from sbx import SAC

    sizes = {"batch_size": SAC_BATCH, "learning_starts": SAC_WARMUP, "policy_kwargs": {"net_arch": [SAC_WIDTH] * 2}}
    model = SAC("MlpPolicy", task, train_freq=32, gradient_steps=32, policy_delay=2, seed=seed, **sizes)
    return {"steps": model.learn(int(steps)).num_timesteps}


def time_rltools(seed, task, steps):
    """Its first call compiles C++, which it keeps."""
    from rltools import SAC

    sizes = {"HIDDEN_DIM": SAC_WIDTH, "BATCH_SIZE": SAC_BATCH}
    sizes = {f"{network}_{name}": size for network in ("ACTOR", "CRITIC") for name, size in sizes.items()}
    schedule = {"ACTOR_TRAINING_INTERVAL": 2, "N_WARMUP_STEPS": SAC_WARMUP, "STEP_LIMIT": int(steps)}
    state = SAC(partial(gym.make, task), enable_evaluation=False, **sizes, **schedule).State(seed)
    while not state.step():
        pass
    return {"steps": int(steps)}


def time_rejax(seed, task, steps, solved=None):
    """It evaluates once, at the end; or often, until its return is `solved`."""
    # Where the Makefile puts it, with the older gymnax that it needs.
    sys.path.insert(0, str(Path(sys.prefix, "rejax")))
    import jax
    from rejax import PPO

    batch = REJAX["envs"] * REJAX["rollout"]
    steps = -(-int(steps) // batch) * batch
    algorithm = PPO.create(
        env=task,
        total_timesteps=steps,
        eval_freq=REJAX_EVALUATES_EVERY if solved else steps,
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
    evaluate = algorithm.eval_callback

    def exit_if_solved(score):
        if score >= float(solved):
            print(json.dumps({"final_return": float(score)}), flush=True)
            os._exit(0)

    def evaluate_and_tell(*arguments):
        lengths, returns = evaluate(*arguments)
        jax.debug.callback(exit_if_solved, returns.mean())
        return lengths, returns

    algorithm = algorithm.replace(eval_callback=evaluate_and_tell) if solved else algorithm
    _, (_, returns) = jax.jit(algorithm.train)(jax.random.PRNGKey(seed))
    return {"final_return": float(returns[-1].mean())} | ({} if solved else {"steps": steps})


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


TIMERS = {
    "sb3": partial(time_ppo, "sb3"),
    "sbx": partial(time_ppo, "sbx"),
    "sbx-sac": time_sbx_sac,
    "rltools": time_rltools,
    "rejax": time_rejax,
    "bare": time_physics,
}

if __name__ == "__main__":
    print(json.dumps(TIMERS[sys.argv[2]](int(sys.argv[1]), *sys.argv[3:])))
