"""A task: how to make it, and what an agent needs to know about it."""

import contextlib
import functools
import importlib.machinery
import logging
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium as gym

from taylorpg.envs.actions import ActionCodec
from taylorpg.envs.observations import ObservationCodec
from taylorpg.errors import SettingError, TaskError, suggest

Factory = Callable[[], gym.Env]


@dataclass(frozen=True)
class Interface:
    """What an agent sees of its task."""

    observations: ObservationCodec
    actions: ActionCodec
    time_limit: int | None

    @classmethod
    def of(cls, env: gym.Env) -> "Interface":
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), gym.Space):
                raise TaskError(f"The task has no {name}. Set it to a Gymnasium space in __init__.")
        return cls(ObservationCodec.of(env.observation_space), ActionCodec.of(env.action_space), _limit(env))

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Interface":
        observations = ObservationCodec.from_json(stored["observations"])
        return cls(observations, ActionCodec.from_json(stored["actions"]), stored["time_limit"])


@dataclass(frozen=True)
class Task:
    name: str
    factory: Factory
    interface: Interface
    spec: gym.envs.registration.EnvSpec | None
    """Set only for a task given by id, since a factory may have changed anything."""

    def make(self) -> gym.Env:
        return _make(self.factory, self.name)


def open_task(source: str | Factory, kwargs: Mapping[str, Any] | None = None) -> Task:
    """Make the task once, to learn its spaces and to fail early if it cannot be made."""
    if isinstance(source, gym.Env) or not (isinstance(source, str) or callable(source)):
        raise TaskError(
            "The task must be an id or a function that makes a new environment, such as "
            f"`lambda: MyEnv()`, not a {type(source).__name__}."
        )
    by_id = isinstance(source, str)
    maker = functools.partial(_make_id, source) if isinstance(source, str) else source
    factory = functools.partial(maker, **(kwargs or {}))
    name = str(source) if by_id else "from the factory"
    with contextlib.closing(_make(factory, name)) as env:
        if not by_id:
            name = env.spec.id if env.spec else type(env.unwrapped).__name__
        return Task(name, factory, Interface.of(env), env.spec if by_id else None)


def names_module_within(task_id: str, folder: Path) -> bool:
    """Whether making the task could import a file of `folder`, by way of the working folder."""
    path = Path.cwd()
    for name in filter(None, task_id.rpartition(":")[0].split(".")):
        path = path / name
        files = [Path(f"{path}{suffix}") for suffix in ("", *importlib.machinery.all_suffixes())]
        if any(file.exists() and file.resolve().is_relative_to(folder.resolve()) for file in files):
            return True
    return False


@contextlib.contextmanager
def task_failures() -> Iterator[None]:
    """Report whatever goes wrong while a task runs as the task's failure."""
    try:
        yield
    except TaskError:
        raise
    except SettingError as error:
        raise TaskError(f"The task broke Gymnasium's interface: {error}") from error
    except Exception as error:
        raise TaskError(f"The task raised {describe_exception(error)}.") from error
    except SystemExit as error:
        # A subclass is our own SIGTERM. A task's exit(0) must not pass for a finished run.
        if type(error) is not SystemExit:
            raise
        raise TaskError(f"The task raised {describe_exception(error)}. Remove its call to exit.") from error


def describe_exception(error: BaseException) -> str:
    """The type, text and place of an exception, in one line."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"


def _make(factory: Factory, name: str) -> gym.Env:
    try:
        with _mujoco_warnings_logged():
            env = factory()
    except TaskError:
        raise
    except Exception as error:
        raise TaskError(f"Making the task {name} failed with {describe_exception(error)}.") from error
    if not isinstance(env, gym.Env):
        raise TaskError(f"The factory returned a {type(env).__name__}. It must return one gymnasium.Env.")
    return env


def _make_id(task_id: str, /, **kwargs: Any) -> gym.Env:
    module, _, name = task_id.rpartition(":")
    if module and str(Path.cwd()) not in sys.path:
        # Installed commands, unlike `python`, do not search the working folder.
        sys.path.append(str(Path.cwd()))
    try:
        return gym.make(task_id, **kwargs)
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        raise TaskError(
            f"Unknown task {task_id!r}. {suggest(name, gym.registry, otherwise=str(error))} "
            "Give a task of your own as module:Name-v0."
        ) from error


@contextlib.contextmanager
def _mujoco_warnings_logged() -> Iterator[None]:
    """Loading a model can warn, and MuJoCo's own handler leaves a log file in the working folder."""
    import mujoco

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(logging.getLogger("taylorpg.mujoco").info)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)


def _limit(env: gym.Env) -> int | None:
    limits = [env.spec.max_episode_steps if env.spec else None]
    while isinstance(env, gym.Wrapper):
        if isinstance(env, gym.wrappers.TimeLimit):
            limits.append(env._max_episode_steps)
        env = env.env
    return min((int(limit) for limit in limits if limit), default=None)
