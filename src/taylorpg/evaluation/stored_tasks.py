"""Making the task of a stored run again."""

from dataclasses import replace
from typing import Any

from taylorpg.envs.interface import Interface
from taylorpg.envs.observations import PRIVILEGED
from taylorpg.envs.task import Factory, Task, code_within
from taylorpg.envs.user_vector import VectorTask
from taylorpg.errors import RunError
from taylorpg.settings import Settings, TaskSettings
from taylorpg.storage.paths import user_path
from taylorpg.storage.run import RunFolder


def stored_task(run: RunFolder, settings: Settings, env: str | Factory | None, call: str) -> Task:
    return Task(stored_source(run, settings, env, call), settings.task)


def stored_source(run: RunFolder, settings: Settings, env: Any, call: str) -> Any:
    """`env`, or else the task of a stored run, for the function named `call`."""
    if env is None and settings.task.env is None:
        raise RunError(
            f"{run.path} was made from a factory or a vector environment, which cannot be stored. "
            f"In Python, call taylorpg.{call}({str(run.path)!r}, env=factory)."
        )
    # Whoever gives the task has chosen to trust that, but has not seen the wrappers.
    named = settings.task if env is None else replace(settings.task, env=None)
    # Controllers are opened only by a run that has not begun.
    controllers = [] if run.checkpoint_files() else [settings.run.baseline or "", settings.network.init_from or ""]
    imports = (code_within(TaskSettings(env=name), run.path) for name in (settings.run.eval_env, *controllers))
    files = (user_path(name) for name in controllers if name.lower().endswith(".zip"))
    pickles = (file.name for file in files if file.resolve().is_relative_to(run.path.resolve()))
    if module := code_within(named, run.path) or next(filter(None, (*imports, *pickles)), None):
        raise RunError(
            f"The module {module} is code inside {run.path}, which is never run unasked. If you trust it, move it out "
            f"of the run. For a task, you can also call taylorpg.{call}({str(run.path)!r}, env=...) in Python."
        )
    return settings.task.env if env is None else env


def cure_for_spaces(task: Task | VectorTask, trained: Interface) -> str:
    """For a task whose spaces are not those that an agent was trained on."""
    absent = set(trained.observations.parts) - set(task.interface.observations.parts)
    hidden = sorted(str(part.path[0]) for part in absent if part.path and str(part.path[0]).startswith(PRIVILEGED))
    if not (hidden and isinstance(task, Task) and task.is_jax):
        return "Use its task."
    return (
        f"Its agent sees {hidden[0]}, which only a simulator can know, and which is now left out. Train a new agent, "
        "or use taylorpg 0.3.0 for this one. Its `predict` still works, given the task's whole observation."
    )
