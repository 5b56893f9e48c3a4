"""Collecting from a JAX task, with the task and the policy compiled into one loop."""

import functools
import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int, UInt8

from taylorpg.arrays import Array
from taylorpg.collect.access import Environments
from taylorpg.collect.episodes import Ended, Episodes
from taylorpg.collect.local import require_finite
from taylorpg.collect.rollout import Rollout
from taylorpg.compiling import compiled, is_key
from taylorpg.envs import gymnax_form
from taylorpg.envs.failures import task_failures
from taylorpg.envs.jax_types import as_types
from taylorpg.envs.masks import MASK_KEY, keys_of, mask_key, mask_path, warn_of_doubtful_names
from taylorpg.envs.observations import ObservationCodec
from taylorpg.envs.task import Task
from taylorpg.envs.vector import NO_ANCHOR
from taylorpg.errors import RunError, TaskError
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import Normaliser
from taylorpg.seeding import Stream
from taylorpg.settings import RunSettings

_MASK_CURE = f"Give the mask as {MASK_KEY!r} in a Dict observation, or set action_masks=false (--no-action-masks)."


class _Carried(NamedTuple):
    state: Any
    observations: Float[Array, "envs size"]
    steps: Int[Array, " envs"]
    memory: Float[Array, "envs memory"]


@dataclass(frozen=True)
class _TracedPolicy(Policy):
    """Its normalisers are given, since they are worked out in double precision."""

    given: Sequence[Normaliser] = ()

    @property
    def normalisers(self) -> Sequence[Normaliser]:  # type: ignore[override]
        return self.given


def _encode(codec: ObservationCodec, observations: Any) -> Float[Array, "envs size"]:
    columns = []
    for part in codec.parts:
        values = part.pick(observations)
        columns.append(jax.nn.one_hot(values, part.size) if part.choices else values.reshape(len(values), part.size))
    return jnp.concatenate(columns, axis=1, dtype=jax.dtypes.canonicalize_dtype(codec.dtype))


def _reset(env: Any, codec: ObservationCodec, keys: Array, params: Any) -> tuple[Any, Float[Array, "envs size"]]:
    observations, state = jax.vmap(functools.partial(gymnax_form.reset, env), (0, None))(keys, params)
    return state, _encode(codec, observations)


def _play(
    env: Any, obeys_masks: bool, architecture: Architecture, numbers: Any, params: Any, start: _Carried, draws: Any
) -> Any:
    """Traced with the user's precision, for the task's sake. The policy has explicit types, and so keeps ours."""
    policy, interface = _TracedPolicy(architecture, numbers[0], None, given=numbers[1]), architecture.interface  # type: ignore[arg-type]
    zeros: Array = jnp.zeros((1, interface.actions.size))
    any_action = interface.actions.decode(zeros)[0]
    types = gymnax_form.types_of(env, start.state, any_action, params)
    step_all = functools.partial(gymnax_form.step_all, env, types)

    def step(now: _Carried, drawn: tuple[Array, Array]) -> tuple[_Carried, Any]:
        with jax.default_matmul_precision(None):
            memory = jnp.where(now.steps[:, None] == 0, 0, now.memory)
            distribution, memory = policy.decide(now.observations, now.steps, None, memory)
            actions = distribution.sample(drawn[0]).astype(np.float32)
        seen, state, rewards, *ends, info = step_all(drawn[1], now.state, interface.actions.decode(actions), params)
        rewards, terminated, truncated = (array.reshape(len(actions)) for array in (rewards, *ends))
        final = _encode(interface.observations, info[gymnax_form.FINAL_OBSERVATION])
        if obeys_masks and (key := mask_key(info)):
            raise TaskError(f"A JAX task's first state has no info, so info[{key!r}] cannot be obeyed. {_MASK_CURE}")
        info = {name: x for name, x in gymnax_form.own_info(info).items() if getattr(x, "shape", ()) == rewards.shape}
        steps = jnp.where(jnp.logical_or(terminated, truncated), 0, now.steps + 1)
        later = _Carried(state, _encode(interface.observations, seen), steps, memory)
        return later, (later.observations, final, steps, actions, rewards, terminated, truncated, info)

    state = as_types(start.state, types[1], start.steps.shape)
    observations = start.observations.astype(jax.dtypes.canonicalize_dtype(interface.observations.dtype))
    return jax.lax.scan(step, _Carried(state, observations, start.steps.astype(np.int32), start.memory), draws)


class CompiledPool:
    """A `Collector` for a JAX task. Its state and parameters are in `episodes`, so nothing is re-simulated."""

    episodes: Episodes
    lost_episodes, stepping, is_isolated, is_untouched, seconds = 0, "compiled", True, True, 0.0

    def __init__(self, task: Task, run: RunSettings) -> None:
        env: Any = task.make().unwrapped
        self._run, self._params = run, env.params
        obeys_masks = task.settings.action_masks and bool(task.interface.actions.choices)
        if obeys_masks and (path := mask_path(env.observation_space)):
            raise TaskError(f"A JAX task's mask cannot be obeyed under the keys {list(path)}. {_MASK_CURE}")
        if obeys_masks:
            warn_of_doubtful_names([*dir(env.functions), *keys_of(env.observation_space)])
        reset = functools.partial(_reset, env.functions, task.interface.observations)
        self._reset = compiled(reset, users_precision=True)
        self._play = compiled(functools.partial(_play, env.functions, obeys_masks), (0,), users_precision=True)
        self.envs = Environments(run.envs, self._apply)

    def start(self, episodes: Episodes) -> None:
        keys = gymnax_form.draw_keys(Stream.EPISODE.generator(self._run.seed), self._run.envs)
        with task_failures():
            self._state, observations = self._reset(keys, self._params)
        if episodes.simulator.size:
            self._state, self._params = _unpacked(episodes.simulator, (self._state, self._params))
            if any(jnp.result_type(leaf) != leaf.dtype for leaf in jax.tree.leaves(self._state) if not is_key(leaf)):
                raise RunError('This task ran in 64 bits. Call jax.config.update("jax_enable_x64", True) first.')
        else:
            require_finite("observation", observations, episodes.steps, range(self._run.envs))
            episodes = episodes._replace(observations=observations).anchored([NO_ANCHOR] * self._run.envs)
        self._keep(episodes)

    def collect(self, policy: Policy, update: int) -> tuple[Rollout, Ended]:
        before, shape = self.episodes, (self._run.rollout, self._run.envs)
        rng = Stream.ACTIONS.generator(self._run.seed, update)
        noise = policy.architecture.noise(rng, self._run.batch).reshape(*shape, -1).astype(np.float32)
        start = _Carried(self._state, before.observations, before.steps, before.memory)
        numbers, draws = (dict(policy.parameters), policy.normalisers), (noise, gymnax_form.draw_keys(rng, *shape))
        with task_failures():
            end, (seen, final, steps, actions, rewards, terminated, truncated, infos) = self._play(
                policy.architecture, numbers, self._params, start, draws
            )
        rollout = Rollout(
            observations=np.concatenate([before.observations[None], seen]),
            next_observations=final,
            steps=np.concatenate([before.steps[None], steps]),
            actions=actions,
            rewards=rewards.astype(np.float64),
            terminated=terminated.astype(bool),
            truncated=truncated.astype(bool),
            is_real=np.ones(shape, bool),
            memories=np.stack([before.memory, end.memory]),
            masks=None,
            final_infos=_final_infos(infos, steps == 0),
            anchors=[],
        )
        _require_all_finite(rollout)
        self._state, (episodes, ended) = end.state, before.after(rollout, self._run.rollout)
        self._keep(episodes)
        return rollout, ended

    def close(self) -> None:
        """Nothing is open."""

    def _keep(self, episodes: Episodes) -> None:
        self.episodes = episodes._replace(simulator=_packed((self._state, self._params)))

    def _apply(self, method: str, name: str, arguments: Sequence[Any]) -> list[Any]:
        if method == "call" or not hasattr(self._params, name):
            raise TaskError(
                f"Of a JAX task, get_attr and set_attr reach the parameters: {', '.join(vars(self._params))}."
            )
        if method == "set_attr":
            if not all(np.array_equal(value, arguments[0]) for value in arguments):
                raise TaskError("The environments of a JAX task share their parameters. Give set_attr one value.")
            self._params = self._params.replace(**{name: arguments[0]})
            self._keep(self.episodes)
        return [getattr(self._params, name)] * self._run.envs


def _final_infos(infos: dict[str, np.ndarray], ended: np.ndarray) -> list[list[dict[str, float]]]:
    found: list[list[dict[str, float]]] = [[] for _ in ended.T]
    columns = [column[ended].astype(float).tolist() for column in infos.values()]
    for env, *numbers in zip(ended.nonzero()[1].tolist(), *columns, strict=True):
        found[env].append({name: number for name, number in zip(infos, numbers, strict=True) if np.isfinite(number)})
    return found


def _require_all_finite(rollout: Rollout) -> None:
    checks = [
        ("reward", rollout.rewards, rollout.steps[:-1] + 1),
        ("observation", rollout.next_observations, rollout.steps[:-1] + 1),
        ("observation", rollout.observations[1:], rollout.steps[1:]),
    ]
    if not all(np.isfinite(values).all() for _, values, _ in checks):
        for t in range(len(rollout.rewards)):
            for name, values, steps in checks:
                require_finite(name, values[t], steps[t], range(len(steps[t])))


def _packed(tree: Any) -> UInt8[np.ndarray, " bytes"]:
    file = io.BytesIO()
    for leaf in jax.tree.leaves(tree):
        np.save(file, jax.random.key_data(leaf) if is_key(leaf) else leaf, allow_pickle=False)
    return np.frombuffer(file.getvalue(), np.uint8)


def _unpacked(packed: UInt8[np.ndarray, " bytes"], like: Any) -> Any:
    file = io.BytesIO(packed.tobytes())

    def loaded(old: Any) -> Any:
        array = np.load(file)
        if is_key(old):
            return jax.random.wrap_key_data(array, impl=jax.random.key_impl(old))
        # A Python number is weakly typed, so it must come back as one for the arithmetic to be the same.
        return array.item() if type(old) in (bool, int, float) else array

    return jax.tree.map(loaded, like)
