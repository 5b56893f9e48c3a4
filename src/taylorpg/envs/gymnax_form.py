"""A JAX task in gymnax's form as a Gymnasium environment, which is how all but compiled collection see it."""

import dataclasses
import functools
from typing import Any

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from taylorpg.compiling import compiled, is_key
from taylorpg.envs.jax_types import as_types, lasting_types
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
    return {name: value for name, value in info.items() if name not in _OWN_INFO and not is_key(value)}


def reset(env: Any, key: Any, params: Any) -> Any:
    return env.reset(_typed(key), params)


def step(env: Any, key: Any, state: Any, action: Any, params: Any) -> Any:
    """As gymnax's. If `_resets_as_gymnax_does`, it leaves the reset to the caller."""
    if _resets_as_gymnax_does(env):
        final, state, reward, terminated, info = env.step_env(_typed(key), state, action, params)
        return final, state, reward, terminated, env.is_truncated(state, params), info | {FINAL_OBSERVATION: final}
    result = env.step(_typed(key), state, action, params)
    if len(result) != 6 or FINAL_OBSERVATION not in result[-1]:
        raise TaskError(
            "A JAX task's step must tell a time limit from an end, as in gymnax 1.1: return (observation, state, "
            f"reward, terminated, truncated, info), with info[{FINAL_OBSERVATION!r}]."
        )
    return result


def types_of(env: Any, states: Any, action: Any, params: Any) -> Any:
    """The shapes and types that hold one environment's observation and state, from its reset or from `states` on."""
    key = np.zeros(2, np.uint32)
    observation, first = jax.eval_shape(lambda: reset(env, key, params))
    # Earlier parameters may have made a float of what these would leave an integer.
    first = jax.tree.map(
        lambda new, now: new.update(dtype=now.dtype) if _is_float(now) > _is_float(new) else new, first, states
    )
    return lasting_types(lambda now: tuple(step(env, key, now[1], action, params)[:2]), (observation, first))


def _is_float(leaf: Any) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)


def step_all(env: Any, types: Any, keys: jax.Array, states: Any, actions: Any, params: Any) -> Any:
    """`step` for many environments, with their resets. Observations and states come in the `types_of` the task."""
    seen, states, rewards, *ends, info = jax.vmap(functools.partial(step, env), (0, 0, 0, None))(
        keys, states, actions, params
    )
    later = as_types((seen, states), types, (len(keys),))

    def reset_if(has_ended: jax.Array, key: jax.Array, going_on: Any) -> Any:
        first = as_types(tuple(env.reset_env(jax.random.fold_in(_typed(key), _FOR_THE_RESET), params)), types)
        return jax.tree.map(functools.partial(jnp.where, has_ended), first, going_on)

    if _resets_as_gymnax_does(env):
        ended = jnp.logical_or(*(flags.reshape(len(keys)) for flags in ends))
        later = jax.lax.cond(ended.any(), jax.vmap(reset_if), lambda *given: given[2], ended, keys, later)
    return *later, rewards, *ends, info


def _reset_alone(env: Any, any_action: Any, key: jax.Array, params: Any) -> Any:
    """The state takes its lasting types here, since in NumPy a Python number would lose its weak type."""
    observation, state = reset(env, key, params)
    types = types_of(env, jax.eval_shape(lambda: state), any_action, params)
    return observation, as_types(state, types[1])


def _step_alone(env: Any, key: jax.Array, *arguments: Any) -> Any:
    """With the key that gymnax's own `step` would hand on."""
    key = jax.random.key_data(jax.random.split(_typed(key))[0]) if _resets_as_gymnax_does(env) else key
    return step(env, key, *arguments)


def _resets_as_gymnax_does(env: Any) -> bool:
    """gymnax's own `step` resets on every step and throws most of that away. It also needs the types to be the same."""
    return getattr(type(env), "step", None) is gymnax.environments.environment.Environment.step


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
        self._reset = compiled(
            functools.partial(_reset_alone, env, self._as_gymnax_has_it(self.action_space.sample())),
            users_precision=True,
        )
        self._step = compiled(functools.partial(_step_alone, env), users_precision=True)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        observation, self._state = self._reset(draw_keys(self.np_random), self.params)
        return observation, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        action = self._as_gymnax_has_it(action)
        _, self._state, reward, *ends, info = self._step(draw_keys(self.np_random), self._state, action, self.params)
        return info[FINAL_OBSERVATION], reward.item(), bool(ends[0]), bool(ends[1]), own_info(info)

    def _as_gymnax_has_it(self, action: Any) -> Any:
        return np.int32(action) if isinstance(self.action_space, gym.spaces.Discrete) else action
