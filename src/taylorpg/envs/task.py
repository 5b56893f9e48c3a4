"""A task: how to make it, and what the first environment made of it showed."""

import ast
import contextlib
import functools
import hashlib
import importlib
import importlib.machinery
import importlib.metadata
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

import gymnasium as gym

from taylorpg.envs.composite import action_codec
from taylorpg.envs.failures import OLD_API, close_env, task_failures, warn_if_closed
from taylorpg.envs.interface import Interface
from taylorpg.envs.layers import layers, may_repeat_steps, time_limit
from taylorpg.envs.observations import ObservationCodec
from taylorpg.envs.wrapping import WrapperCall, wrap
from taylorpg.errors import TaskError, suggest
from taylorpg.settings import TaskSettings
from taylorpg.system.processes import Offspring

Factory = Callable[[], gym.Env]
_JAX_LIBRARIES = ("gymnax", "brax")


class Task:
    """Opening a task makes one environment, to learn its spaces and to fail early. `make` hands that one out first."""

    environments_made: ClassVar[int] = 0
    """In this process, of any task."""

    def __init__(self, source: str | Factory, settings: TaskSettings | None = None) -> None:
        if _jax_form(source):
            source = functools.partial(_as_it_is, source)
        if isinstance(source, gym.Env) or not (isinstance(source, str) or callable(source)):
            raise TaskError(
                "Here the task must be an id or a function that makes one new environment, such as "
                f"`lambda: MyEnv()`, not a {type(source).__name__}."
            )
        self.settings = settings or TaskSettings()
        self.name = source if isinstance(source, str) else "from the factory"
        maker = functools.partial(_make_id, source) if isinstance(source, str) else source
        self.factory = functools.partial(maker, **self.settings.env_kwargs)
        self._wrappers = [WrapperCall.parse(text) for text in self.settings.wrappers]
        if self._wrappers:
            search_working_folder()
        self.steps_directly: bool | None = None
        """For `envs.locomotion` to find out, once."""
        self.offspring: Offspring | None = Offspring()
        self._spare: list[gym.Env] = []
        self.keep([env := self.make()])
        try:
            self._inspect(env, by_id=isinstance(source, str))
        except BaseException:
            self.close()
            raise

    def _inspect(self, env: gym.Env, by_id: bool) -> None:
        for name in ("observation_space", "action_space"):
            if not isinstance(space := getattr(env, name, None), gym.Space):
                cure = "Set it to a Gymnasium space in __init__." if space is None else OLD_API
                raise TaskError(f"The task has no {name} of Gymnasium's. {cure}")
        spec = env.spec
        # Only for a task given by id, since a factory may have changed anything.
        self.spec = spec if by_id else None
        if not by_id:
            self.name = spec.id if spec else type(env.unwrapped).__name__
        self.classes = [type(layer) for layer in layers(env)]
        self.is_jax = self.classes[0].__name__ == "GymnaxEnv" and self.classes[0].__module__.startswith("taylorpg")
        if self.is_jax and not by_id:
            self.name = env.unwrapped.functions.name  # type: ignore[attr-defined]
        entry = spec and spec.entry_point
        self.creator = gym.envs.registration.load_env_creator(entry) if isinstance(entry, str) else entry
        actions = action_codec(env.action_space, self.settings.action_scale)
        self.interface = Interface(ObservationCodec.of(env.observation_space), actions, time_limit(env, actions))
        if may_repeat_steps(env):
            # Measuring its time limit has stepped it.
            self.close()
            self.keep([self.make()])

    @property
    def unused(self) -> gym.Env | None:
        """What `make` will hand out next, if that exists already."""
        return self._spare[0] if self._spare else None

    def keep(self, envs: list[gym.Env]) -> None:
        """Have `make` hand these out before it makes any."""
        self._spare += envs

    def make(self, **keywords: Any) -> gym.Env:
        """A new environment, which the caller must close."""
        if keywords:
            self.close()
        Task.environments_made += 1
        if self._spare:
            return self._spare.pop(0)
        with task_failures(f"Making the task {self.name}"), _mujoco_warnings_logged():
            env = self.factory(**keywords)
            if form := _jax_form(env):
                env = _adapter(form).as_gymnasium(*env if isinstance(env, tuple) else [env])
        if not isinstance(env, gym.Env):
            is_old = hasattr(env, "step") and not hasattr(env, "num_envs")
            cure = OLD_API if is_old else "Pass a vector environment to train itself."
            raise TaskError(f"The factory returned a {type(env).__name__}, not one gymnasium.Env. {cure}")
        warn_if_closed(env)
        with task_failures(f"Wrapping the task {self.name}"):
            return wrap(env, self._wrappers)

    def code_digest(self) -> str:
        """Of the user's own files that define the task, comments and layout aside. Empty for an installed task."""
        parts = [self.creator, *(base for kind in self.classes for base in kind.__mro__)]
        modules = sorted(filter(is_users_own, {getattr(part, "__module__", None) or "builtins" for part in parts}))
        files = [Path(getattr(sys.modules.get(name), "__file__", None) or "") for name in modules]
        sources = [ast.unparse(ast.parse(file.read_bytes())) for file in files if file.suffix == ".py"]
        return hashlib.sha256("".join(sources).encode()).hexdigest() if sources else ""

    def close(self) -> None:
        while self._spare:
            close_env(self._spare.pop())

    def __enter__(self) -> "Task":
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()
        if self.offspring:
            self.offspring.release()

    @contextlib.contextmanager
    def environment(self) -> Iterator[gym.Env]:
        """A new one, which is closed afterwards."""
        env = self.make()
        try:
            yield env
        finally:
            close_env(env)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_spare": [], "offspring": None}


def is_users_own(module: str) -> bool:
    """As opposed to Python's, an installed library's or ours."""
    package, file = module.split(".")[0], getattr(sys.modules.get(module), "__file__", None) or ""
    is_library = package in sys.stdlib_module_names or "site-packages" in file or "dist-packages" in file
    return module == "__main__" or not (is_library or package in ("taylorpg", "gymnasium"))


def code_within(settings: TaskSettings, folder: Path) -> str | None:
    """A module that making the task would import from `folder`, by way of the working folder."""
    modules = [(settings.env or "").rpartition(":")[0], *(WrapperCall.parse(text).module for text in settings.wrappers)]
    return next((module for module in modules if _is_within(module, folder)), None)


def _is_within(module: str, folder: Path) -> bool:
    path = Path.cwd()
    for name in filter(None, module.split(".")):
        path = path / name
        files = [Path(f"{path}{suffix}") for suffix in ("", *importlib.machinery.all_suffixes())]
        if any(file.exists() and file.resolve().is_relative_to(folder.resolve()) for file in files):
            return True
    return False


def _jax_form(made: Any) -> str | None:
    """The library in whose form a JAX environment is, alone or as the first of a pair."""
    env = made[0] if isinstance(made, tuple) and len(made) == 2 else made
    if isinstance(env, type | gym.Env):
        return None
    # On the class, since these may be properties that compute.
    is_brax = hasattr(type(env), "observation_size") and hasattr(type(env), "action_size")
    return "gymnax" if hasattr(env, "default_params") else "brax" if is_brax else None


def _adapter(form: str) -> Any:
    """Each loads JAX."""
    return importlib.import_module(f"taylorpg.envs.{form}_form")


def _as_it_is(env: Any) -> Any:
    """A JAX environment holds no state, so it is its own factory."""
    return env


def search_working_folder() -> None:
    """Installed commands, unlike `python`, do not."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))


def _make_id(task_id: str, /, **kwargs: Any) -> gym.Env:
    module, _, name = task_id.rpartition(":")
    if module:
        search_working_folder()
        importlib.import_module(module)
    if module == "taylorpg.suite" and "/" not in name:
        # The user may have registered a task of their own under the short id.
        name = f"taylorpg/{name}"
    namespace, slash, within = name.partition("/")
    if slash and name not in gym.registry:
        if namespace in _JAX_LIBRARIES:
            return _adapter(namespace).make_by_name(within, **kwargs)
        # Packages such as MinAtar still register through this, which Gymnasium no longer loads.
        for plugin in importlib.metadata.entry_points(group="gymnasium.envs", name=namespace):
            plugin.load()()
    if name in gym.registry and isinstance(entry := gym.registry[name].entry_point, str):
        # If this task uses MuJoCo, that is loaded now, in the order that the task's own imports give.
        gym.envs.registration.load_env_creator(entry)
    try:
        with _mujoco_warnings_logged():
            return gym.make(name, **kwargs)
    except (gym.error.UnregisteredEnv, gym.error.DeprecatedEnv) as error:
        raise TaskError(
            f"Unknown task {task_id!r}. {suggest(name, gym.registry, otherwise=str(error))} "
            "Give a task of your own as module:Name-v0."
        ) from error


@contextlib.contextmanager
def _mujoco_warnings_logged() -> Iterator[None]:
    """Loading a model can warn, and MuJoCo's own handler leaves a log file in the working folder."""
    with contextlib.ExitStack() as stack:
        if mujoco := sys.modules.get("mujoco"):
            stack.callback(mujoco.set_mju_user_warning, mujoco.get_mju_user_warning())
            mujoco.set_mju_user_warning(logging.getLogger("taylorpg.mujoco").info)
        yield
