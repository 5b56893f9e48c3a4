"""From a user's arguments, or a stored run, to a task and settings that have passed every check."""

from typing import Any

from taylorpg.envs.interface import Interface
from taylorpg.envs.layers import refuse_running_normalisers
from taylorpg.envs.task import Factory, Task, names_module_within
from taylorpg.errors import RunError, SettingError
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.settings.files import read_toml, setting_keys, with_overrides
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import Checkpoint, RunFolder
from taylorpg.storage.tensorboard import writer_class
from taylorpg.training.memory import require_memory


def gather_settings(
    env: str | Factory | None, out: PathLike | None, config: PathLike | None, given: dict[str, Any]
) -> tuple[Settings, PathLike | None]:
    """The settings and the run's folder, from arguments laid over a file."""
    values = with_overrides({} if config is None else setting_keys(read_toml(user_path(config))), given)
    configured_out = values.pop("out", None)
    if not isinstance(configured_out, str | None):
        raise SettingError(f"out must be a path in quotes, not {configured_out!r}.")
    if env is not None:
        values["env"] = env if isinstance(env, str) else None
    settings = Settings.from_mapping(values)
    if not (env or settings.task.env):
        raise SettingError("No task is given. Name one, such as Swimmer-v5, or set env in the config file.")
    return settings, configured_out if out is None else out


def require_trainable(task: Task) -> None:
    """What a new run asks of its task. A stored one has been accepted already."""
    assert task.unused is not None
    refuse_running_normalisers(task.unused)
    if task.settings.action_scale is None:
        task.interface.actions.require_known_scale()


def complete_for(task: Task, settings: Settings) -> Settings:
    """The settings with their defaults for this task filled in, if this machine can run them."""
    settings = settings.for_time_limit(task.interface.time_limit)
    require_memory(architecture_for(task, settings), settings)
    if settings.run.tensorboard:
        writer_class()
    return settings


def architecture_for(task: Task, settings: Settings) -> Architecture:
    return Architecture(task.interface, settings.network.hidden, settings.discount.time_limit == "observe")


def stored_task(run: RunFolder, settings: Settings, env: str | Factory | None, call: str) -> Task:
    """The task of a stored run, for the function named `call`."""
    stored = settings.task.env
    if env is None and stored is None:
        raise RunError(
            f"{run.path} was made from a factory, which cannot be stored. "
            f"In Python, call taylorpg.{call}({str(run.path)!r}, env=factory)."
        )
    if env is None and names_module_within(str(stored), run.path):
        raise RunError(
            f"The task {stored} is code inside {run.path}, which is never run unasked. If you trust it, move "
            f"it out of the run, or in Python call taylorpg.{call}({str(run.path)!r}, env={stored!r})."
        )
    return Task(str(stored) if env is None else env, settings.task)


def match_checkpoint(task: Task, checkpoint: Checkpoint) -> None:
    """Have the task's observations flattened just as they were for the checkpoint."""
    stored = Interface.from_json(checkpoint.info["interface"])
    # Format 1 could miscount the limit of a task that repeats its actions.
    limit = task.interface.time_limit if checkpoint.info["format"] > 1 else stored.time_limit
    if not task.interface.has_spaces_of(stored) or limit != stored.time_limit:
        raise RunError("This task's spaces or time limit are not those that the run was trained on. Use its task.")
    task.interface = stored
