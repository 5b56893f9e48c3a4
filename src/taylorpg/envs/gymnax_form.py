"""A JAX task in gymnax's form as a Gymnasium environment, which is how all but compiled collection see it."""

import dataclasses
import functools
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from taylorpg.compiling import compiled
from taylorpg.errors import TaskError, suggest

try:
    import gymnax
    from gymnax.environments.spaces import gymnax_space_to_gym_space
except ModuleNotFoundError as error:
    raise TaskError(f"A JAX task needs {error.name}. Install taylorpg's extra gymnax.") from error

FINAL_OBSERVATION = "final_observation"
# What gymnax itself puts in every info.
_OWN_INFO = (FINAL_OBSERVATION, "terminated", "truncated", "discount")
# Far from any number that a task's own splitting of its key would use.
_FOR_THE_RESET = 2**31 - 1


def make_by_name(name: str, **keywords: Any) -> gym.Env:
    """A keyword sets the parameter of its name, or else goes to the constructor."""
    if name not in gymnax.registered_envs:
        raise TaskError(f"Unknown gymnax task {name!r}. {suggest(name, gymnax.registered_envs)}")
    if "max_episode_steps" in keywords:
        keywords["max_steps_in_episode"] = keywords.pop("max_episode_steps")
    fields = {field.name for field in dataclasses.fields(gymnax.make(name)[1])}
    env, params = gymnax.make(name, **{key: value for key, value in keywords.items() if key not in fields})
    return as_gymnasium(env, params.replace(**{key: value for key, value in keywords.items() if key in fields}))


def as_gymnasium(env: Any, params: Any = None) -> gym.Env:
    adapted = GymnaxEnv(env, env.default_params if params is None else params)
    limit = int(getattr(adapted.params, "max_steps_in_episode", 0))
    return gym.wrappers.TimeLimit(adapted, limit) if limit else adapted


def own_info(info: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in info.items() if name not in _OWN_INFO}


def reset(env: Any, key: jax.Array, params: Any) -> Any:
    return env.reset(_typed(key), params)


def step(env: Any, key: jax.Array, state: Any, action: Any, params: Any) -> Any:
    result = env.step(_typed(key), state, action, params)
    if len(result) != 6 or FINAL_OBSERVATION not in result[-1]:
        raise TaskError(
            "A JAX task's step must tell a time limit from an end, as in gymnax 1.1: return (observation, state, "
            f"reward, terminated, truncated, info), with info[{FINAL_OBSERVATION!r}]."
        )
    return result


def step_all(env: Any, keys: jax.Array, states: Any, actions: Any, params: Any) -> Any:
    """`step` for many environments. gymnax's own resets each on every step, and then throws most of that away."""
    if getattr(type(env), "step", None) is not gymnax.environments.environment.Environment.step:
        return jax.vmap(functools.partial(step, env), (0, 0, 0, None))(keys, states, actions, params)
    keys = _typed(keys)
    final, states, rewards, terminated, info = jax.vmap(env.step_env, (0, 0, 0, None))(keys, states, actions, params)
    truncated = jax.vmap(env.is_truncated, (0, None))(states, params)
    ended = jnp.logical_or(*(flags.reshape(len(keys)) for flags in (terminated, truncated)))

    def reset_if(has_ended: jax.Array, key: jax.Array, going_on: Any) -> Any:
        first = env.reset_env(jax.random.fold_in(key, _FOR_THE_RESET), params)
        return jax.tree.map(lambda new, old: jnp.where(has_ended, new, old).astype(old.dtype), first, going_on)

    seen, states = jax.lax.cond(ended.any(), jax.vmap(reset_if), lambda *given: given[2], ended, keys, (final, states))
    return seen, states, rewards, terminated, truncated, info | {FINAL_OBSERVATION: final}


def _typed(keys: jax.Array) -> jax.Array:
    """Each is two 32-bit words, which NumPy can draw."""
    return jax.random.wrap_key_data(keys, impl="threefry2x32")


def draw_keys(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.integers(2**32, size=(*shape, 2), dtype=np.uint32)


class GymnaxEnv(gym.Env):
    def __init__(self, env: Any, params: Any) -> None:
        self.functions, self.params = env, params
        self.observation_space = gymnax_space_to_gym_space(env.observation_space(params))
        self.action_space = gymnax_space_to_gym_space(env.action_space(params))
        self._reset, self._step = (compiled(functools.partial(function, env)) for function in (reset, step))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation, self._state = self._reset(draw_keys(self.np_random), self.params)
        return observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        _, self._state, reward, *ends, info = self._step(draw_keys(self.np_random), self._state, action, self.params)
        return info[FINAL_OBSERVATION], reward.item(), bool(ends[0]), bool(ends[1]), own_info(info)
