"""Gymnasium's five locomotion tasks, stepping MuJoCo directly and scoring all environments at once.

Observations, rewards and flags equal Gymnasium's to the last bit, so the arithmetic below keeps
Gymnasium's order and float types.
"""

import contextlib
import inspect
import typing
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
from jaxtyping import Bool, Float

from taylorpg.envs.batch import Batch, GymnasiumBatch, Outcome
from taylorpg.envs.task import Task

_PROOF_STEPS = 40
# Either handled below, or of concern only to the model, its reset or its camera.
_KNOWN_KEYWORDS = frozenset(
    "forward_reward_weight ctrl_cost_weight contact_cost_weight contact_force_range healthy_reward healthy_z_range "  # noqa: SIM905
    "healthy_angle_range healthy_state_range terminate_when_unhealthy exclude_current_positions_from_observation "
    "include_cfrc_ext_in_observation reset_noise_scale frame_skip xml_file default_camera_config".split()
)

Positions = Float[np.ndarray, "envs nq"]
Velocities = Float[np.ndarray, "envs nv"]
Keywords = Mapping[str, Any]


def _within(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])


def _walker_stands(qpos: Positions, qvel: Velocities, given: Keywords) -> Bool[np.ndarray, " envs"]:
    return _within(qpos[:, 1], given["healthy_z_range"]) & _within(qpos[:, 2], given["healthy_angle_range"])


def _hopper_stands(qpos: Positions, qvel: Velocities, given: Keywords) -> Bool[np.ndarray, " envs"]:
    bounded = _within(np.concatenate([qpos[:, 2:], qvel], axis=1), given["healthy_state_range"]).all(axis=1)
    return bounded & _walker_stands(qpos, qvel, given)


def _ant_stands(qpos: Positions, qvel: Velocities, given: Keywords) -> Bool[np.ndarray, " envs"]:
    finite, (low, high) = np.isfinite(np.concatenate([qpos, qvel], axis=1)).all(axis=1), given["healthy_z_range"]
    return finite & (qpos[:, 2] >= low) & (qpos[:, 2] <= high)


@dataclass(frozen=True)
class _Rules:
    hidden_positions: int
    healthy: Callable[[Positions, Velocities, Keywords], np.ndarray] | None = None
    max_velocity: float | None = None
    has_contacts: bool = False


_RULES = {
    "gymnasium.envs.mujoco.swimmer_v5:SwimmerEnv": _Rules(2),
    "gymnasium.envs.mujoco.half_cheetah_v5:HalfCheetahEnv": _Rules(1),
    "gymnasium.envs.mujoco.hopper_v5:HopperEnv": _Rules(1, _hopper_stands, max_velocity=10.0),
    "gymnasium.envs.mujoco.walker2d_v5:Walker2dEnv": _Rules(1, _walker_stands, max_velocity=10.0),
    "gymnasium.envs.mujoco.ant_v5:AntEnv": _Rules(2, _ant_stands, has_contacts=True),
}


def keywords_of(task: Task) -> Keywords:
    """Those that were given, and the defaults of the release that is installed."""
    assert task.spec
    parameters = inspect.signature(task.classes[0]).parameters
    return {name: parameter.default for name, parameter in parameters.items()} | task.spec.kwargs


def _is_unpatched(kind: type) -> bool:
    """Whether all its methods are Gymnasium's own, since the direct path would pass over a script's."""
    members = (getattr(member, "fget", member) for base in kind.__mro__ for member in vars(base).values())
    home = (str(Path(gym.__file__).parent), typing.__file__)
    return all(member.__code__.co_filename.startswith(home) for member in members if inspect.isfunction(member))


def steps_directly(task: Task) -> bool:
    """Whether it is a locomotion task with Gymnasium's own code, on which the direct path has proved itself."""
    if task.steps_directly is None:
        spec = task.spec
        task.steps_directly = (
            spec is not None
            and spec.entry_point in tuple(_RULES)
            and not (spec.kwargs.keys() - _KNOWN_KEYWORDS or spec.additional_wrappers or task.settings.wrappers)
            and all(map(_is_unpatched, task.classes))
            and _agrees_with_gymnasium(task)
        )
    return task.steps_directly


def _agrees_with_gymnasium(task: Task) -> bool:
    """To the last bit, over a few steps of random play. A release that lacks something that we call does not."""
    rng, actions, results = np.random.default_rng(0), task.interface.actions, []
    played = actions.decode(rng.normal(size=(_PROOF_STEPS, actions.size)))
    with contextlib.suppress(Exception):
        for make in (GymnasiumBatch, lambda task: LocomotionBatch(task, 1)):
            with contextlib.closing(make(task)) as batch:
                batch.add()
                first = batch.reset(0, 0)
                results.append(np.hstack([first, *(x[0] for row in played for x in batch.step(row[None])[:4])]))
    return len(results) == 2 and np.array_equal(results[0], results[1])


def make_batch(task: Task, size: int) -> Batch:
    """Room for `size` environments."""
    return LocomotionBatch(task, size) if steps_directly(task) else GymnasiumBatch(task)


class LocomotionBatch:
    """Each environment is one row of MuJoCo state. They take turns in one workspace, which so stays in cache."""

    def __init__(self, task: Task, size: int) -> None:
        # Not at the top, where it would read MUJOCO_GL before a task's module has set it.
        import mujoco
        from mujoco.batch import Batch as Simulations

        self._mujoco, self._whole_state = mujoco, int(mujoco.mjtState.mjSTATE_INTEGRATION)
        assert task.spec
        self._rules, self._given = _RULES[str(task.spec.entry_point)], keywords_of(task)
        self._time_limit = task.interface.time_limit or np.inf
        self._hidden = self._rules.hidden_positions * self._given["exclude_current_positions_from_observation"]
        self._env = cast(Any, task.make().unwrapped)
        self._simulations = Simulations(self._env.model, size, nthread=1)
        self._control, self._qpos, self._qvel = map(self._simulations.bind, ("ctrl", "qpos", "qvel"))
        self._duration = self._env.dt
        self._x = np.zeros(size)
        self._steps = np.zeros(size, int)
        self._indices = np.arange(size)

    def add(self) -> None:
        """The rows exist already, and carry nothing between episodes."""

    def reset(self, index: int, seed: int | None) -> Float[np.ndarray, " size"]:
        observation, _ = self._env.reset(seed=seed)
        data = self._env.data
        self._mujoco.mj_getState(self._env.model, data, self._simulations.state[index], self._whole_state)
        self._x[index] = data.xpos[1, 0] if self._rules.has_contacts else data.qpos[0]
        self._steps[index] = 0
        return observation

    def step(self, actions: Float[np.ndarray, "envs actions"], first: int = 0) -> Outcome:
        rows = slice(first, first + len(actions))
        rules, given, qpos, qvel = self._rules, self._given, self._qpos[rows], self._qvel[rows]
        self._control[rows] = actions
        costs = given["ctrl_cost_weight"] * np.add.reduce(actions * actions, axis=1)
        if rules.has_contacts:
            x, forces = self._step_with_contacts(rows)
            costs = costs + given["contact_cost_weight"] * np.square(forces).sum(axis=1)
            felt = [qvel, forces[:, 6:]] if given["include_cfrc_ext_in_observation"] else [qvel]
        else:
            self._simulations.step(self._indices[rows], self._env.frame_skip)
            x = qpos[:, 0]
            felt = [qvel.clip(-rules.max_velocity, rules.max_velocity) if rules.max_velocity else qvel]
        rewards = given["forward_reward_weight"] * ((x - self._x[rows]) / self._duration)
        self._x[rows] = x
        terminated = np.zeros(len(actions), bool)
        if rules.healthy:
            healthy = rules.healthy(qpos, qvel, given)
            terminated = ~healthy & bool(given["terminate_when_unhealthy"])
            rewards += healthy * given["healthy_reward"]
        steps = self._steps[rows]
        steps += 1
        observations = np.concatenate([qpos[:, self._hidden :], *felt], axis=1)
        return Outcome(observations, rewards - costs, terminated, steps >= self._time_limit, [{}] * len(actions))

    def _step_with_contacts(self, rows: slice) -> tuple[Float[np.ndarray, " envs"], Float[np.ndarray, "envs forces"]]:
        """Ant's torso position and the forces on each body, which take a call that MuJoCo's batch lacks."""
        mujoco, whole_state = self._mujoco, self._whole_state
        model, data, states = self._env.model, self._env.data, self._simulations.state[rows]
        x, forces = np.empty(len(states)), np.empty((len(states), model.nbody, 6))
        for row, state in enumerate(states):
            mujoco.mj_setState(model, data, state, whole_state)
            mujoco.mj_step(model, data, self._env.frame_skip)
            mujoco.mj_rnePostConstraint(model, data)
            mujoco.mj_getState(model, data, state, whole_state)
            x[row], forces[row] = data.xpos[1, 0], data.cfrc_ext
        return x, forces.reshape(len(states), -1).clip(*self._given["contact_force_range"])

    def masks(self) -> None:
        return None

    def close(self) -> None:
        self._env.close()
