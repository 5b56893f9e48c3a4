"""`train` and `resume`."""

import contextlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from taylorpg.envs.task import Factory, Task, names_module_within, open_task
from taylorpg.errors import RunError, SettingError
from taylorpg.learn.agent import Agent
from taylorpg.learn.display import progress_bar
from taylorpg.learn.limits import require_memory
from taylorpg.learn.loop import Callback, Training
from taylorpg.learn.policy import Architecture
from taylorpg.learn.record import tensorboard_writer_class
from taylorpg.learn.state import load_state
from taylorpg.runs.config import read_toml, setting_keys, with_overrides
from taylorpg.runs.folder import PathLike, RunFolder, locked
from taylorpg.runs.settings import Settings


def train(
    env: str | Factory | None = None,
    *,
    out: PathLike | None = None,
    config: PathLike | None = None,
    callback: Callback | None = None,
    progress: bool = True,
    **settings: Any,
) -> Agent:
    """Train an agent. Its `summary` says how the run went.

    Args:
        env: A Gymnasium id, `module:Name-v0`, or a function that makes a new environment.
        out: The run's folder. Without one nothing is kept but the agent that is returned.
        config: A TOML file of settings, which the other arguments override.
        callback: Called with a `Progress` after each update. It returns False to save and stop.
        progress: Whether to print the discounts and a progress bar.
        settings: Any of docs/settings.md, such as `steps`, `seed`, `gamma` or `order`.
    """
    chosen, out = gather_settings(env, out, config, settings)
    with tempfile.TemporaryDirectory() if out is None else contextlib.nullcontext(out) as folder:
        run = RunFolder(folder)
        run.refuse_if_used()
        task = open_task(str(chosen.env) if env is None else env, chosen.env_kwargs)
        chosen = complete_for(task, chosen)
        with locked(run.path):
            run.refuse_if_used()
            run.write_settings(chosen)
            return _carry_on(run, task, chosen, callback, progress)


def resume(
    run: PathLike,
    *,
    env: str | Factory | None = None,
    steps: int | None = None,
    workers: int | None = None,
    callback: Callback | None = None,
    progress: bool = True,
) -> Agent:
    """Carry a run on from its last checkpoint, to the result it would have had if never stopped.

    Args:
        env: The factory, for a run that was made from one.
        steps: A new total. The learning rate then follows the schedule for that total.
        workers: Processes that collect, which never changes the result.
    """
    folder = RunFolder(run)
    folder.read_settings()
    with locked(folder.path):
        stored = folder.read_settings()
        changes: dict[str, Any] = {"steps": steps, "workers": workers}
        settings = replace(stored, **{name: value for name, value in changes.items() if value is not None})
        if isinstance(env, str) and stored.env not in (None, env):
            raise SettingError(f"{folder.path} trains on {stored.env}, not {env}. Leave env out.")
        task = open_task(task_source(folder, stored, env, "resume"), stored.env_kwargs)
        settings = complete_for(task, settings)
        return _carry_on(folder, task, settings, callback, progress, stored)


def gather_settings(
    env: str | Factory | None, out: PathLike | None, config: PathLike | None, given: dict[str, Any]
) -> tuple[Settings, PathLike | None]:
    """The settings and the run's folder, from arguments laid over a file."""
    values = with_overrides({} if config is None else setting_keys(read_toml(Path(config))), given)
    configured_out = values.pop("out", None)
    if not isinstance(configured_out, str | None):
        raise SettingError(f"out must be a path in quotes, not {configured_out!r}.")
    if env is not None:
        values["env"] = env if isinstance(env, str) else None
    settings = Settings.from_mapping(values)
    if not (env or settings.env):
        raise SettingError("No task is given. Name one, such as Swimmer-v5, or set env in the config file.")
    return settings, configured_out if out is None else out


def task_source(run: RunFolder, settings: Settings, env: str | Factory | None, call: str) -> str | Factory:
    """The task of a stored run, for the function named `call`."""
    if env is not None:
        return env
    if settings.env is None:
        raise RunError(
            f"{run.path} was made from a factory, which cannot be stored. "
            f"In Python, call taylorpg.{call}({str(run.path)!r}, env=factory)."
        )
    if names_module_within(settings.env, run.path):
        raise RunError(
            f"The task {settings.env} is code inside {run.path}, which is never run unasked. If you trust it, move "
            f"it out of the run, or in Python call taylorpg.{call}({str(run.path)!r}, env={settings.env!r})."
        )
    return settings.env


def complete_for(task: Task, settings: Settings) -> Settings:
    """The settings with γ' filled in, after every check that can be made before training."""
    settings = settings.for_time_limit(task.interface.time_limit)
    require_memory(architecture_for(task, settings), settings)
    if settings.tensorboard:
        tensorboard_writer_class()
    return settings


def architecture_for(task: Task, settings: Settings) -> Architecture:
    return Architecture(task.interface, settings.hidden, settings.time_limit == "observe")


def _carry_on(
    run: RunFolder,
    task: Task,
    settings: Settings,
    callback: Callback | None,
    progress: bool,
    stored: Settings | None = None,
) -> Agent:
    architecture = architecture_for(task, settings)
    with contextlib.ExitStack() as stack:
        # Workers have one BLAS thread, and the same arithmetic here keeps a seed's result the same.
        stack.enter_context(threadpool_limits(1, user_api="blas"))
        state = load_state(run, architecture, settings)
        done = state.updates * settings.batch
        if state.updates > settings.updates:
            raise SettingError(f"{run.path} already has {done:,} steps. steps is the new total: give more than that.")
        if stored is not None and stored.steps != settings.steps:
            run.write_settings(replace(stored, steps=settings.steps))
        callbacks = [stack.enter_context(progress_bar(task.name, settings, done))] if progress else []
        return Training(run, task, architecture, settings, state).finish([*callbacks, *filter(None, [callback])])
