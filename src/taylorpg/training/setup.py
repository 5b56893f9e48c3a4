"""From a user's arguments, or a stored run, to a task and settings that have passed every check."""

from dataclasses import replace
from typing import Any

from gymnasium.vector import VectorEnv

from taylorpg.envs.interface import Interface
from taylorpg.envs.layers import refuse_running_normalisers
from taylorpg.envs.observations import PRIVILEGED
from taylorpg.envs.task import Factory, Task, code_within
from taylorpg.envs.user_vector import VectorTask
from taylorpg.errors import RunError, SettingError
from taylorpg.learners import require_learnable
from taylorpg.networks.agent import load
from taylorpg.networks.architecture import GAUSSIAN, SQUASHED, Architecture
from taylorpg.settings import SAC, Settings, TaskSettings
from taylorpg.settings.files import read_toml, setting_keys, with_overrides
from taylorpg.storage.paths import PathLike, user_path
from taylorpg.storage.run import Checkpoint, RunFolder
from taylorpg.storage.tensorboard import writer_class
from taylorpg.training.memory import require_memory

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
    """The networks of a run that starts from another have that one's shape, unless told otherwise."""
    if (source := Settings.from_mapping(values).network.init_from) is None:
        return values
    architecture = load(source).policy.architecture
    return {name: getattr(architecture, name) for name in _SHAPE} | values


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


def match_source(task: Task | VectorTask, settings: Settings) -> None:
    """Have the task's spaces read just as they were by the run that `init_from` names, if it names one."""
    if settings.network.init_from is None:
        return
    source = load(settings.network.init_from).policy.architecture
    if not task.interface.has_spaces_of(source.interface):
        raise SettingError(f"init_from needs the same spaces, and {settings.network.init_from} was trained on others.")
    task.interface = replace(source.interface, time_limit=task.interface.time_limit)
    wanted = architecture_for(task, settings)
    if wanted.head != source.head:
        cure = 'Set algo="sac".' if source.head == SQUASHED else 'Drop algo="sac".'
        raise SettingError(f"init_from cannot take an agent between SAC and PPO, whose networks differ. {cure}")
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
    """What `eval_every` plays: `source` if given, or else the stored id, or else the training task."""
    if source is None and settings.run.eval_env == _FACTORY:
        raise SettingError(
            "This run is evaluated on a factory, which cannot be stored. In Python, pass it again as eval_env."
        )
    source = settings.run.eval_env if source is None else source
    if settings.run.eval_every is None:
        if source is not None:
            raise SettingError("eval_env is for eval_every. Give that too, or drop it.")
        return None
    if source is None:
        if isinstance(task, VectorTask):
            raise SettingError("eval_every cannot borrow from a vector environment. Give eval_env, an id or a factory.")
        return task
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
    head = SQUASHED if settings.optimiser.algo == SAC else GAUSSIAN
    return Architecture(task.interface, network.hidden, observes_time, network.activation, network.recurrent, head)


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
    if module := code_within(named, run.path) or code_within(TaskSettings(env=settings.run.eval_env), run.path):
        raise RunError(
            f"The module {module} is code inside {run.path}, which is never run unasked. If you trust it, move it out "
            f"of the run. For a task, you can also call taylorpg.{call}({str(run.path)!r}, env=...) in Python."
        )
    return settings.task.env if env is None else env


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
