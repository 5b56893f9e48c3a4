"""A task in Brax's form, which those of MJX share, in gymnax's."""

from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from taylorpg.envs import gymnax_form
from taylorpg.envs.gymnax_form import gymnax
from taylorpg.errors import TaskError

# Brax's own default, since its tasks do not know their time limit.
EPISODE_STEPS = 1000


class _State(NamedTuple):
    time: Any
    inner: Any


def make_by_name(name: str, max_episode_steps: int = EPISODE_STEPS, **keywords: Any) -> gym.Env:
    try:
        from brax import envs
    except ModuleNotFoundError as error:
        raise TaskError(f"A Brax task needs {error.name}. Install taylorpg's extra brax.") from error
    try:
        env = envs.get_environment(name, **keywords)
    except KeyError as error:
        raise TaskError(f"Brax does not know {error}. Name one of its tasks, such as brax/hopper.") from error
    return as_gymnasium(env, max_episode_steps)


def as_gymnasium(env: Any, time_limit: int = EPISODE_STEPS) -> gym.Env:
    return gymnax_form.as_gymnasium(BraxTask(env), gymnax.EnvParams(max_steps_in_episode=time_limit))


class BraxTask(gymnax.environments.environment.Environment):
    """Its metrics are the `info`."""

    def __init__(self, env: Any) -> None:
        if hasattr(env, "episode_length") or hasattr(env, "batch_size"):
            raise TaskError(
                "This task is wrapped for Brax's own training, which hides its time limit and last observations. "
                "Make it with brax.envs.get_environment."
            )
        self._env = env
        self._first = jax.eval_shape(env.reset, jax.random.PRNGKey(0))

    @property
    def name(self) -> str:
        return type(self._env).__name__

    def observation_space(self, params: Any) -> Any:
        spaces = gymnax.environments.spaces
        boxes = jax.tree.map(lambda part: spaces.Box(-np.inf, np.inf, part.shape), self._first.obs)
        return spaces.Dict(boxes) if isinstance(boxes, dict) else boxes

    def action_space(self, params: Any) -> Any:
        return gymnax.environments.spaces.Box(-1.0, 1.0, (self._env.action_size,))

    def reset_env(self, key: jax.Array, params: Any) -> tuple[Any, _State]:
        # As plain numbers, since some tasks keep it in their state and so in the checkpoint.
        first = self._env.reset(jax.random.key_data(key))
        return first.obs, _State(jnp.zeros((), int), first)

    def step_env(self, key: jax.Array, state: _State, action: jax.Array, params: Any) -> tuple[Any, ...]:
        later = self._env.step(state.inner, action)
        later = jax.tree.map(lambda new, first: jnp.asarray(new, first.dtype), later, self._first)
        return later.obs, _State(state.time + 1, later), later.reward, later.done > 0, dict(later.metrics)
