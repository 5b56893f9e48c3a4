"""A task in Brax's form, which those of MJX share, in gymnax's."""

import math
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from taylorpg.envs import gymnax_form
from taylorpg.envs.gymnax_form import gymnax
from taylorpg.envs.jax_types import as_types, lasting_types
from taylorpg.envs.observations import PRIVILEGED
from taylorpg.errors import TaskError

# Brax's own default, since its tasks do not know their time limit.
EPISODE_STEPS = 1000


class _State(NamedTuple):
    time: Any
    inner: Any


def make_by_name(name: str, max_episode_steps: int | None = None, **keywords: Any) -> gym.Env:
    try:
        from brax import envs
    except ModuleNotFoundError as error:
        raise TaskError(f"A Brax task needs {error.name}. Install taylorpg's extra brax.") from error
    try:
        env = envs.get_environment(name, **keywords)
    except KeyError as error:
        raise TaskError(f"Brax does not know {error}. Name one of its tasks, such as brax/hopper.") from error
    return as_gymnasium(env, max_episode_steps)


def as_gymnasium(env: Any, time_limit: int | None = None) -> gym.Env:
    task = BraxTask(_for_this_mujoco(env))
    limit = task.time_limit if time_limit is None else time_limit
    return gymnax_form.as_gymnasium(task, gymnax.EnvParams(max_steps_in_episode=limit))


class BraxTask(gymnax.environments.environment.Environment):
    """Its metrics are the `info`. The config of a task of MuJoCo Playground is applied as Brax's trainer applies it."""

    def __init__(self, env: Any) -> None:
        if _is_wrapped_for_training(env):
            raise TaskError(
                "This task is wrapped for Brax's own training, which hides its time limit and last observations. "
                "Make it with brax.envs.get_environment."
            )
        config = getattr(env, "_config", None)
        self._env, self._repeats = env, int(getattr(config, "action_repeat", 1))
        length = getattr(config, "episode_length", getattr(env, "episode_length", EPISODE_STEPS))
        self.time_limit = math.ceil(length / self._repeats)
        # Compiled functions remember their trace, and tracing a simulator takes seconds.
        self._reset, self._step = jax.jit(env.reset), jax.jit(env.step)
        self._first = _public(jax.eval_shape(self._reset, jax.random.PRNGKey(0)).obs)

    @property
    def name(self) -> str:
        return type(self._env).__name__

    def observation_space(self, params: Any) -> Any:
        spaces = gymnax.environments.spaces
        boxes = jax.tree.map(lambda part: spaces.Box(-np.inf, np.inf, part.shape, _float_type(part)), self._first)
        return spaces.Dict(boxes) if isinstance(boxes, dict) else boxes

    def action_space(self, params: Any) -> Any:
        return gymnax.environments.spaces.Box(-1.0, 1.0, (self._env.action_size,))

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, _State]:
        # As plain numbers, since some tasks keep it in their state and so in the checkpoint.
        first = self._reset(jax.random.key_data(key))
        return _public(first.obs), _State(jnp.zeros((), int), first)

    def step_env(self, key: jax.Array, state: _State, action: jax.Array, params: Any) -> tuple[Any, ...]:
        later, reward = self._repeated(state.inner, action)
        return _public(later.obs), _State(state.time + 1, later), reward, later.done > 0, dict(later.metrics)

    def _repeated(self, inner: Any, action: jax.Array) -> tuple[Any, jax.Array]:
        """The state after the last of the repeats, and the sum of their rewards."""
        if self._repeats == 1:
            later = self._step(inner, action)
            return later, later.reward
        lasting = lasting_types(lambda now: self._step(now, action), inner)

        def once(now: Any, _: None) -> tuple[Any, jax.Array]:
            later = as_types(self._step(now, action), lasting)
            return later, later.reward

        last, rewards = jax.lax.scan(once, as_types(inner, lasting), length=self._repeats)
        return last, rewards.sum()


def _for_this_mujoco(env: Any) -> Any:
    """Brax's own backends check the model on each reset, and read `geom_solmix`, which MuJoCo 4.1 removed.

    This checks it once without that field, and gives a copy of the task that does not check again.
    """
    model = getattr(getattr(env, "sys", None), "mj_model", None)
    if model is None or hasattr(model, "geom_solmix") or getattr(env, "backend", "mjx") == "mjx":
        return env
    from brax.io.mjcf import validate_model

    # Not copy.copy, since a wrapper of Brax's hands the lookups that it makes to the task inside.
    own = object.__new__(type(env))
    vars(own).update(vars(env))
    if "sys" in vars(env):
        fields = {name: getattr(model, name) for name in dir(model) if not name.startswith("_")}
        validate_model(types.SimpleNamespace(**fields, geom_solmix=np.ones(1)))
        own.sys = env.sys.replace(mj_model=None)
    else:
        own.env = _for_this_mujoco(env.env)
    return own


def _is_wrapped_for_training(env: Any) -> bool:
    inner = getattr(env, "env", None)
    return inner is not None and (
        bool({"episode_length", "batch_size"} & set(vars(env))) or _is_wrapped_for_training(inner)
    )


def _public(observation: Any) -> Any:
    """Without what only a simulator can know, such as Playground's privileged_state."""
    if not isinstance(observation, Mapping):
        return observation
    return {name: part for name, part in observation.items() if not name.startswith(PRIVILEGED)}


def _float_type(part: Any) -> Any:
    return np.float64 if part.dtype == np.float64 else np.float32
