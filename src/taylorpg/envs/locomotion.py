"""Gymnasium's five locomotion tasks, stepping MuJoCo directly and scoring all copies at once.

Observations, rewards and flags equal Gymnasium's to the last bit, so the arithmetic below keeps
Gymnasium's order and float types.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from taylorpg.envs.batch import Batch, GymnasiumBatch, Outcome
from taylorpg.envs.task import Task

# The releases on which tests/test_locomotion.py has passed.
KNOWN_GYMNASIUM = ("1.4.",)
KNOWN_MUJOCO = ("4.2.",)
_TIME_LIMIT = 1000


def _hopper_stands(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    bounded = (np.abs(np.concatenate([qpos[:, 2:], qvel], axis=1)) < 100).all(axis=1)
    return bounded & (qpos[:, 1] > 0.7) & (np.abs(qpos[:, 2]) < 0.2)


def _walker_stands(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    return (qpos[:, 1] > 0.8) & (qpos[:, 1] < 2.0) & (np.abs(qpos[:, 2]) < 1.0)


def _ant_stands(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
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


def make_batch(task: Task, size: int) -> Batch:
    """The direct path for an unmodified locomotion task on known releases, and Gymnasium otherwise."""
    spec = task.spec
    if (
        spec is not None
        and isinstance(spec.entry_point, str)
        and spec.entry_point in _RULES
        and not spec.kwargs
        and not spec.additional_wrappers
        and spec.max_episode_steps == _TIME_LIMIT
        and gym.__version__.startswith(KNOWN_GYMNASIUM)
        and mujoco.__version__.startswith(KNOWN_MUJOCO)
    ):
        return LocomotionBatch(task, size, _RULES[spec.entry_point])
    return GymnasiumBatch(task, size)


class LocomotionBatch:
    def __init__(self, task: Task, size: int, rules: _Rules) -> None:
        self._rules = rules
        self._env: Any = task.make().unwrapped
        model = self._env.model
        self._data = [mujoco.MjData(model) for _ in range(size)]
        # Each attribute of MjData builds a new view, which costs more than the copy it is for.
        self._views = [(data, data.ctrl, data.qpos, data.qvel) for data in self._data]
        self._qpos, self._qvel = np.zeros((size, model.nq)), np.zeros((size, model.nv))
        self._x = np.zeros(size)
        self._steps = np.zeros(size, int)

    def reset(self, copy: int, seed: int) -> np.ndarray:
        # Gymnasium draws the first state itself, into this copy's data.
        data = self._env.data = self._data[copy]
        observation, _ = self._env.reset(seed=seed)
        self._x[copy] = data.xpos[1, 0] if self._rules.contact_cost else data.qpos[0]
        self._steps[copy] = 0
        return observation

    def step(self, actions: np.ndarray, copies: slice = slice(None)) -> Outcome:
        rules, model, frames = self._rules, self._env.model, self._env.frame_skip
        qpos, qvel = self._qpos[copies], self._qvel[copies]
        for row, (data, control, position, velocity) in enumerate(self._views[copies]):
            control[:] = actions[row]
            mujoco.mj_step(model, data, frames)
            qpos[row] = position
            qvel[row] = velocity

        seen_velocity = (
            qvel if rules.max_velocity is None else qvel.clip(-rules.max_velocity, rules.max_velocity)
        )
        columns = [qpos[:, rules.hidden_positions :], seen_velocity]
        costs = rules.control_cost * np.square(actions).sum(axis=1)
        x = qpos[:, 0]
        if rules.contact_cost:
            x, forces = self._torso_and_contacts(copies)
            columns.append(forces[:, 6:])
            costs = costs + rules.contact_cost * np.square(forces).sum(axis=1)
        rewards = (x - self._x[copies]) / (model.opt.timestep * frames)
        self._x[copies] = x
        terminated = np.zeros(len(actions), bool)
        if rules.healthy:
            terminated = ~rules.healthy(qpos, qvel)
            rewards += ~terminated
        self._steps[copies] += 1
        truncated = self._steps[copies] >= _TIME_LIMIT
        return Outcome(np.concatenate(columns, axis=1), rewards - costs, terminated, truncated)

    def _torso_and_contacts(self, copies: slice) -> tuple[np.ndarray, np.ndarray]:
        """Ant measures progress at its torso, and feels the forces on each body after the world's."""
        for data in self._data[copies]:
            mujoco.mj_rnePostConstraint(self._env.model, data)
        forces = np.array([data.cfrc_ext.ravel() for data in self._data[copies]])
        return np.array([data.xpos[1, 0] for data in self._data[copies]]), forces.clip(-1.0, 1.0)

    def close(self) -> None:
        self._env.close()
