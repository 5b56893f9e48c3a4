"""A saved Stable-Baselines3 model as the subject of `horizon`. Its own library plays it."""

import contextlib
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from taylorpg.collect.shared import GlobalGenerators
from taylorpg.diagnose.subject import MOST_ENVS, Play, Subject
from taylorpg.envs.failures import task_failures
from taylorpg.envs.task import Factory, Task
from taylorpg.errors import RunError, SettingError, TaskError, describe_exception
from taylorpg.expansion import Expansion
from taylorpg.networks.exploring import loosened_logits
from taylorpg.sb3 import TaylorMaskablePPO, TaylorPPO, TaylorRecurrentPPO
from taylorpg.sb3.critics import OrderCritic
from taylorpg.sb3.reading import Reader

# For the networks' last layers, and an LSTM's states.
_OTHER_BYTES_PER_STEP = 4096


@contextlib.contextmanager
def sb3_model(file: Path, env: str | Factory | None, statistics: Path | None) -> Iterator[Subject]:
    if env is None:
        raise SettingError(f"{file} does not say which task it is for. Give env (--env).")
    with contextlib.ExitStack() as stack:
        # SB3 seeds them all.
        stack.callback(GlobalGenerators().put_back)
        with _opening(file):
            stored: Any = load_from_zip_file(file, device="cpu")[0]
            kind = _class_for(file, stored)
            # Our classes would carry a parent's model on with another discount than it had.
            plain = Expansion(stored["gamma"], stored["gamma"], 0)
            used = kind.load(file, device="cpu").expansion if "order" in stored else plain
        if stored.get("_last_original_obs") is not None and statistics is None:
            raise SettingError(
                f"{file} was trained under VecNormalize. Give the file of its statistics as vec_normalize "
                "(--vec-normalize)."
            )
        task = stack.enter_context(Task(env))
        size = 8 * spaces.flatdim(stored["observation_space"]) + _OTHER_BYTES_PER_STEP
        play = functools.partial(_play, kind, file, statistics, task, used.gamma)
        yield Subject(used, task.interface.time_limit, MOST_ENVS, size, play, bool(stored.get("automatic")))


@contextlib.contextmanager
def _opening(file: Path) -> Iterator[None]:
    try:
        yield
    except SettingError:
        raise
    except Exception as error:
        raise RunError(
            f"Stable-Baselines3 cannot open {file} ({describe_exception(error)}). Give a file that it saved."
        ) from error


def _class_for(file: Path, stored: dict[str, Any]) -> Any:
    if "gae_lambda" not in stored:
        raise SettingError(f"{file} has no critic of states. Give a model of PPO, TRPO, A2C or their kin.")
    kinds = {MaskableActorCriticPolicy: TaylorMaskablePPO, RecurrentActorCriticPolicy: TaylorRecurrentPPO}
    return next((kind for policy, kind in kinds.items() if issubclass(stored["policy_class"], policy)), TaylorPPO)


def _play(
    kind: Any, file: Path, statistics: Path | None, task: Task, gamma: float, seed: int, count: int, length: int
) -> Play:
    with contextlib.closing(DummyVecEnv([task.make] * count)) as raw:
        envs: Any = raw
        unit = 1.0
        if statistics:
            with _opening(statistics):
                envs = VecNormalize.load(str(statistics), raw)
            unit = float(envs.unnormalize_reward(np.ones(())))
            envs.training = envs.norm_reward = False
        sizes = {"n_steps": length, "batch_size": length * count, "seed": seed % 2**31, "verbose": 0}
        try:
            model = kind.load(file, envs, device="cpu", gamma=gamma, order=0, weighting="uniform", **sizes)
        except ValueError as error:
            raise TaskError(f"{task.name} is not the task of {file}, with its wrappers. {error}") from error
        return _one_rollout(model, unit)


def _one_rollout(model: Any, unit: float) -> Play:
    Reader(model).require_linear_critic()
    model.critic, model.train = OrderCritic(model), lambda: None
    model.set_logger(Logger(None, []))
    model.policy.action_net.register_forward_hook(functools.partial(_loosened, model.policy))
    with task_failures():
        model.learn(1)
    steps = model.episode_steps(model.rollout_buffer.episode_starts)
    seen = model.critic.experience(model._last_episode_starts, steps)
    weights, bias = model.critic.own_layer()
    seen = seen._replace(values=seen.features @ weights + bias, final_values=seen.final_features @ weights + bias)
    values = unit * np.stack([seen.values, seen.next_values()])[..., 0]
    return Play(seen.rewards, seen.ended, seen.terminated, steps, values, seen.features, *seen.linearised())


def _loosened(policy: Any, layer: Any, inputs: Any, outputs: torch.Tensor) -> torch.Tensor:
    """As `ExploringPolicy` has them."""
    space, given = policy.action_space, outputs.detach().numpy()
    if isinstance(space, spaces.Box):
        loose = given if policy.squash_output else given.clip(space.low.ravel(), space.high.ravel())
    elif isinstance(space, spaces.MultiBinary) and given.shape[-1] == space.n:
        loose = np.subtract(*loosened_logits(np.stack([given, 0 * given], -1)).transpose(2, 0, 1))
    else:
        entries = np.split(given, np.cumsum(getattr(space, "nvec", [0]))[:-1], axis=-1)
        loose = np.concatenate([loosened_logits(logits) for logits in entries], axis=-1)
    return torch.as_tensor(loose, dtype=outputs.dtype)
