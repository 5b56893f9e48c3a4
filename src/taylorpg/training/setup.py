"""From a user's arguments, or a stored run, to a task and settings that have passed every check."""

from dataclasses import replace
from typing import Any

from gymnasium.vector import VectorEnv

from taylorpg.envs.interface import Interface
from taylorpg.envs.layers import refuse_running_normalisers
from taylorpg.envs.task import Factory, Task
from taylorpg.envs.user_vector import VectorTask
from taylorpg.errors import RunError, SettingError
from taylorpg.evaluation.stored_tasks import cure_for_spaces
from taylorpg.learners import head_for, require_learnable
from taylorpg.networks.architecture import Architecture
from taylorpg.settings import Settings
from taylorpg.settings.files import read_toml, setting_keys, with_overrides
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import Checkpoint, RunFolder
from taylorpg.storage.tensorboard import writer_class
from taylorpg.training.memory import require_memory
from taylorpg.training.starting import agent_to_copy, as_text

Source = str | Factory | VectorEnv
# Stands in settings.toml for an eval_env that cannot be stored.
_FACTORY = "a factory"
_PLAYGROUND_LIMIT = (
    " Release 0.3.0 ignored the episode_length and action_repeat of MuJoCo Playground's tasks. For one of those, set "
    "action_repeat to 1 in its config, and pass env=(task, {})."
)
_SHAPE = ("hidden", "activation", "recurrent")


def gather_settings(
    env: Source | None, out: PathLike | None, config: PathLike | None, given: dict[str, Any]
) -> tuple[Settings, PathLike | None]:
    """The settings and the run's folder, from arguments laid over a file."""
    values = with_overrides({} if config is None else setting_keys(read_toml(user_path(config))), given)
    configured_out = values.pop("out", None)
    if not isinstance(configured_out, str | None):
        raise SettingError(f"out must be a path in quotes, not {configured_out!r}.")
    if env is not None:
        values["env"] = env if isinstance(env, str) else None
    if isinstance(env, VectorEnv) and values.setdefault("envs", env.num_envs) != env.num_envs:
        raise SettingError(f"The vector environment has {env.num_envs} environments, not {values['envs']}. Drop envs.")
    settings = Settings.from_mapping(with_inherited_shape(values))
    if not (env or settings.task.env):
        raise SettingError("No task is given. Name one, such as Swimmer-v5, or set env in the config file.")
    return settings, configured_out if out is None else out


def with_inherited_shape(values: dict[str, Any]) -> dict[str, Any]:
    """The networks of a run that starts from an agent have that one's shape, unless told otherwise."""
    storable = values | {name: as_text(values[name]) for name in ("init_from", "baseline") if name in values}
    agent = agent_to_copy(values.get("init_from"), Settings.from_mapping(storable).optimiser.algo)
    return {name: getattr(agent.policy.architecture, name) for name in _SHAPE if agent} | storable


def open_task(source: Source, settings: Settings) -> Task | VectorTask:
    if not isinstance(source, VectorEnv):
        return Task(source, settings.task)
    if source.num_envs != settings.run.envs:
        raise SettingError(
            f"The run has {settings.run.envs} environments, and this vector environment {source.num_envs}."
        )
    return VectorTask(source, settings.task)


def require_trainable(task: Task | VectorTask) -> None:
    """What a new run asks of its task. A stored one has been accepted already."""
    if isinstance(task, VectorTask):
        task.refuse_running_normalisers()
    elif task.unused:
        refuse_running_normalisers(task.unused)
    for codec in task.interface.actions.parts.values() if task.settings.action_scale is None else ():
        codec.require_known_scale()


def match_source(task: Task | VectorTask, settings: Settings, given: Any = None) -> None:
    """Have the task's spaces read just as they were by the agent that `init_from` is or names, if there is one."""
    if not (agent := agent_to_copy(settings.network.init_from if given is None else given, settings.optimiser.algo)):
        return
    source = agent.policy.architecture
    if not task.interface.has_spaces_of(source.interface):
        raise SettingError(f"init_from needs the same spaces, and {settings.network.init_from} was trained on others.")
    task.interface = replace(source.interface, time_limit=task.interface.time_limit)
    wanted = architecture_for(task, settings)
    for name in (*_SHAPE, "observes_time"):
        if getattr(wanted, name) != getattr(source, name):
            raise SettingError(f"init_from needs the same networks, and its run has {name} = {getattr(source, name)}.")


def eval_env_setting(source: str | Factory | None) -> dict[str, str]:
    return {} if source is None else {"eval_env": source if isinstance(source, str) else _FACTORY}


def with_eval_env(run: RunFolder, settings: Settings, source: str | Factory) -> Settings:
    """For `resume`. Scores on another task cannot be ranked with those that chose the best agent so far."""
    stored = settings.run.eval_env
    if isinstance(source, str) and stored not in (None, _FACTORY, source):
        raise SettingError(f"{run.path} is evaluated on {stored}, not {source}. Leave eval_env out.")
    return settings if stored else settings.changed(**eval_env_setting(source))


def evaluation_task(task: Task | VectorTask, settings: Settings, source: str | Factory | None) -> Task | None:
    """What evaluations play: `source` if given, or else the stored id, or else the training task."""
    if source is None and settings.run.eval_env == _FACTORY:
        raise SettingError(
            "This run is evaluated on a factory, which cannot be stored. In Python, pass it again as eval_env."
        )
    source = settings.run.eval_env if source is None else source
    needs_it = "eval_every" if settings.run.eval_every else "baseline" if settings.run.baseline else None
    if not (needs_it or settings.network.init_from or settings.task.limits):
        if source is not None:
            raise SettingError("eval_env is for eval_every. Give that too, or drop it.")
        return None
    if source is None:
        if isinstance(task, VectorTask) and needs_it:
            raise SettingError(
                f"{needs_it} cannot borrow from a vector environment. Give eval_env, an id or a factory."
            )
        return task if isinstance(task, Task) else None
    with Task(source, replace(settings.task, env_kwargs={})) as own:
        if not own.interface.has_spaces_of(task.interface):
            raise SettingError(f"The spaces of eval_env, {own.name}, are not those of the task.")
    return own


def complete_for(task: Task | VectorTask, settings: Settings) -> Settings:
    """The settings with their defaults for this task filled in, if this machine can run them."""
    settings = settings.for_time_limit(task.interface.time_limit)
    require_learnable(architecture := architecture_for(task, settings), settings)
    require_memory(architecture, settings)
    if settings.run.tensorboard:
        writer_class()
    return settings


def architecture_for(task: Task | VectorTask, settings: Settings) -> Architecture:
    network, observes_time = settings.network, settings.discount.time_limit == "observe"
    head = head_for(settings.optimiser.algo)
    return Architecture(task.interface, network.hidden, observes_time, network.activation, network.recurrent, head)


def match_checkpoint(task: Task | VectorTask, checkpoint: Checkpoint) -> None:
    """Have the task's observations flattened just as they were for the checkpoint."""
    stored = Interface.from_json(checkpoint.info["interface"])
    if not task.interface.has_spaces_of(stored):
        raise RunError(f"This task's spaces are not those that the run was trained on. {cure_for_spaces(task, stored)}")
    # A run keeps a miscounted limit: format 1's under repeated actions, and format 2's in a vector environment.
    if isinstance(task, Task) and checkpoint.info["format"] > 1 and task.interface.time_limit != stored.time_limit:
        cure = _PLAYGROUND_LIMIT.format(stored.time_limit) if task.is_jax and checkpoint.info["format"] == 2 else ""
        raise RunError(
            f"This task's time limit is {task.interface.time_limit}, and the run was trained with {stored.time_limit}. "
            f"Use its task.{cure}"
        )
    task.interface = stored
