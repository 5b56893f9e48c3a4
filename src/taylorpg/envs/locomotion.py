"""Gymnasium's six locomotion tasks, stepping MuJoCo directly and scoring all environments at once."""

import contextlib
import inspect
import typing
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
from jaxtyping import Float

from taylorpg.envs.batch import Batch, GymnasiumBatch, Outcome
from taylorpg.envs.locomotion_rules import KNOWN_KEYWORDS, RULES, Body, Keywords
from taylorpg.envs.task import Task

_PROOF_STEPS = 40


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
            and spec.entry_point in tuple(RULES)
            and not (spec.kwargs.keys() - KNOWN_KEYWORDS or spec.additional_wrappers or task.settings.wrappers)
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
        self._rules, self._given = RULES[str(task.spec.entry_point)], keywords_of(task)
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
        body, fields = self._rules.body, {name: getattr(data, name)[None] for name in self._rules.fields}
        self._x[index] = body(self._env.model, fields, self._given).x[0] if body else data.qpos[0]
        self._steps[index] = 0
        return observation

    def step(self, actions: Float[np.ndarray, "envs actions"], first: int = 0) -> Outcome:
        rows = slice(first, first + len(actions))
        rules, given, qpos, qvel = self._rules, self._given, self._qpos[rows], self._qvel[rows]
        self._control[rows] = actions
        controls = self._control[rows] if rules.costs_controls else actions
        costs = given["ctrl_cost_weight"] * np.add.reduce(controls * controls, axis=1)
        if rules.body:
            body = self._step_with_contacts(rows)
            x, costs, felt = body.x, costs + body.contact_costs, [qvel, *body.felt]
        else:
            self._simulations.step(None if len(actions) == len(self._x) else self._indices[rows], self._env.frame_skip)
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

    def _step_with_contacts(self, rows: slice) -> Body:
        """The forces on each body take a call that MuJoCo's batch lacks."""
        assert self._rules.body
        mujoco, whole_state = self._mujoco, self._whole_state
        model, data, states = self._env.model, self._env.data, self._simulations.state[rows]
        sources = {name: getattr(data, name) for name in self._rules.fields}
        fields = {name: np.empty((len(states), *source.shape)) for name, source in sources.items()}
        for row, state in enumerate(states):
            mujoco.mj_setState(model, data, state, whole_state)
            mujoco.mj_step(model, data, self._env.frame_skip)
            mujoco.mj_rnePostConstraint(model, data)
            mujoco.mj_getState(model, data, state, whole_state)
            for name, source in sources.items():
                fields[name][row] = source
        return self._rules.body(model, fields, self._given)

    def masks(self) -> None:
        return None

    def close(self) -> None:
        self._env.close()
