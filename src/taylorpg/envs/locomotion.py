"""Gymnasium's five locomotion tasks, stepping MuJoCo directly and scoring all environments at once.

Observations, rewards and flags equal Gymnasium's to the last bit, so the arithmetic below keeps
Gymnasium's order and float types.
"""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
from jaxtyping import Bool, Float

from taylorpg.envs.batch import Batch, GymnasiumBatch, Outcome
from taylorpg.envs.task import Task

# The releases on which tests/test_locomotion.py has passed.
KNOWN_GYMNASIUM = ("1.4.",)
KNOWN_MUJOCO = ("4.2.",)
_TIME_LIMIT = 1000

Positions = Float[np.ndarray, "envs nq"]
Velocities = Float[np.ndarray, "envs nv"]


def _hopper_stands(qpos: Positions, qvel: Velocities) -> Bool[np.ndarray, " envs"]:
    bounded = (np.abs(np.concatenate([qpos[:, 2:], qvel], axis=1)) < 100).all(axis=1)
    return bounded & (qpos[:, 1] > 0.7) & (np.abs(qpos[:, 2]) < 0.2)


def _walker_stands(qpos: Positions, qvel: Velocities) -> Bool[np.ndarray, " envs"]:
    return (qpos[:, 1] > 0.8) & (qpos[:, 1] < 2.0) & (np.abs(qpos[:, 2]) < 1.0)


def _ant_stands(qpos: Positions, qvel: Velocities) -> Bool[np.ndarray, " envs"]:
    finite = np.isfinite(np.concatenate([qpos, qvel], axis=1)).all(axis=1)
    return finite & (qpos[:, 2] >= 0.2) & (qpos[:, 2] <= 1.0)


@dataclass(frozen=True)
class _Rules:
    hidden_positions: int
    control_cost: float
    healthy: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    max_velocity: float | None = None
    contact_cost: float = 0.0


_RULES = {
    "gymnasium.envs.mujoco.swimmer_v5:SwimmerEnv": _Rules(2, 1e-4),
    "gymnasium.envs.mujoco.half_cheetah_v5:HalfCheetahEnv": _Rules(1, 0.1),
    "gymnasium.envs.mujoco.hopper_v5:HopperEnv": _Rules(1, 1e-3, _hopper_stands, max_velocity=10.0),
    "gymnasium.envs.mujoco.walker2d_v5:Walker2dEnv": _Rules(1, 1e-3, _walker_stands, max_velocity=10.0),
    "gymnasium.envs.mujoco.ant_v5:AntEnv": _Rules(2, 0.5, _ant_stands, contact_cost=5e-4),
}


def releases_are_known() -> bool:
    import mujoco

    return gym.__version__.startswith(KNOWN_GYMNASIUM) and mujoco.__version__.startswith(KNOWN_MUJOCO)


def _is_unpatched(kind: type) -> bool:
    """Whether all its methods are Gymnasium's own, since the direct path would pass over a script's."""
    members = (getattr(member, "fget", member) for base in kind.__mro__ for member in vars(base).values())
    home = (str(Path(gym.__file__).parent), typing.__file__)
    return all(member.__code__.co_filename.startswith(home) for member in members if inspect.isfunction(member))


def steps_directly(task: Task) -> bool:
    """Whether it is an unmodified locomotion task, on known releases."""
    spec = task.spec
    return (
        spec is not None
        and spec.entry_point in tuple(_RULES)
        and not (spec.kwargs or spec.additional_wrappers or task.settings.wrappers)
        and spec.max_episode_steps == _TIME_LIMIT
        and releases_are_known()
        and all(map(_is_unpatched, task.classes))
    )


def make_batch(task: Task, size: int) -> Batch:
    """Room for `size` environments."""
    if task.spec and steps_directly(task):
        return LocomotionBatch(task, size, _RULES[str(task.spec.entry_point)])
    return GymnasiumBatch(task)


class LocomotionBatch:
    """Each environment is one row of MuJoCo state. They take turns in one workspace, which so stays in cache."""

    def __init__(self, task: Task, size: int, rules: _Rules) -> None:
        # Not at the top, where it would read MUJOCO_GL before a task's module has set it.
        import mujoco
        from mujoco.batch import Batch as Simulations

        self._mujoco, self._whole_state = mujoco, int(mujoco.mjtState.mjSTATE_INTEGRATION)
        self._rules = rules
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
        self._x[index] = data.xpos[1, 0] if self._rules.contact_cost else data.qpos[0]
        self._steps[index] = 0
        return observation

    def step(self, actions: Float[np.ndarray, "envs actions"], first: int = 0) -> Outcome:
        rows = slice(first, first + len(actions))
        rules, qpos, qvel = self._rules, self._qpos[rows], self._qvel[rows]
        self._control[rows] = actions
        costs = rules.control_cost * np.add.reduce(actions * actions, axis=1)
        if rules.contact_cost:
            x, forces = self._step_with_contacts(rows)
            costs = costs + rules.contact_cost * np.square(forces).sum(axis=1)
            felt = [qvel, forces[:, 6:]]
        else:
            self._simulations.step(self._indices[rows], self._env.frame_skip)
            x = qpos[:, 0]
            felt = [qvel.clip(-rules.max_velocity, rules.max_velocity) if rules.max_velocity else qvel]
        rewards = (x - self._x[rows]) / self._duration
        self._x[rows] = x
        terminated = np.zeros(len(actions), bool)
        if rules.healthy:
            terminated = ~rules.healthy(qpos, qvel)
            rewards += ~terminated
        steps = self._steps[rows]
        steps += 1
        observations = np.concatenate([qpos[:, rules.hidden_positions :], *felt], axis=1)
        return Outcome(observations, rewards - costs, terminated, steps >= _TIME_LIMIT, [{}] * len(actions))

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
        return x, forces.reshape(len(states), -1).clip(-1.0, 1.0)

    def masks(self) -> None:
        return None

    def close(self) -> None:
        self._env.close()
