"""A trained agent, and its two files."""

import contextlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from taylorpg.envs.interface import Interface
from taylorpg.envs.masks import checked_masks
from taylorpg.envs.wrapper_state import restore_wrappers, wrapper_state
from taylorpg.errors import RunError, SettingError
from taylorpg.networks.architecture import GAUSSIAN, SQUASHED, Architecture
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import RunningStatistics
from taylorpg.settings import TaskSettings
from taylorpg.storage.files import FORMAT, DamagedFile, check_format, read_tensors, write_tensors, write_whole
from taylorpg.storage.paths import PathLike
from taylorpg.storage.run import AGENT_JSON, AGENT_TENSORS, RunFolder

_STATISTICS = ("observation_count", "observation_mean", "observation_variance")
_WRAPPER_STATE = "wrapper_state"
_PARAMETER = re.compile(r"(image\d+_)?(weight|bias)\d+|log_std|gru_(weight_ih|weight_hh|bias|bias_n)")


@dataclass(frozen=True)
class Summary:
    """How a call to `train` or `resume` went."""

    steps: int
    final_return: float | None
    """The mean over episodes that ended in the last tenth of the run, or before its last one; None if none ended."""
    steps_per_second: float
    resumed_from: int
    """The steps that the run had before this call."""
    restarted_episodes: int
    """Environments that could not be put back where the checkpoint left them."""
    unsaved_state: tuple[str, ...] = ()
    """What the task carries between episodes that the checkpoint could not hold, if this call resumed from one."""
    stepping: str | None = None
    """How the task was stepped: gymnasium, direct (MuJoCo) or compiled (JAX). None if nothing was left to do."""
    isolated: bool = False
    """Whether the task was seen to change nothing outside its environments, such as a variable of its module."""
    baseline_return: float | None = None
    """The mean return of `baseline` on the episodes that the run is evaluated on."""
    evaluation_return: float | None = None
    """The agent's on those, if the run has a baseline, a start or limits."""
    findings: tuple[str, ...] = ()
    """What went wrong in the run, each with its cure."""


class Origin(NamedTuple):
    """What `evaluate` needs to make an agent's task again."""

    folder: Path | None = None
    settings: TaskSettings | None = None
    attributes: bytes = b""
    """What one of training's environments carried, or its wrappers' part of that."""
    format: int = FORMAT

    def wrapper_state(self) -> bytes:
        """Up to format 2 an agent's files did not hold it, and only its run's checkpoint did."""
        if self.folder and self.format <= 2 and not self.attributes:
            with contextlib.suppress(DamagedFile):
                if checkpoint := RunFolder.that_holds(self.folder).read_checkpoint():
                    return wrapper_state(checkpoint.tensors.get("episodes.anchor_attributes.0", np.zeros(0)).tobytes())
        return wrapper_state(self.attributes)


class Memory:
    """What a recurrent agent remembers of one episode, or of one for each observation in a batch."""

    def __init__(self) -> None:
        self.state: np.ndarray | None = None

    def reset(self, ended: Any = True) -> None:
        """Forget, as is needed whenever an episode ends: everything, or in a batch the rows where `ended` is true."""
        if self.state is not None:
            self.state[np.asarray(ended, bool)] = 0


class Agent:
    """Maps a task's raw observations to its actions. Predicting never changes what it has learnt."""

    def __init__(self, policy: Policy, task: str, summary: Summary | None = None, origin: Origin | None = None) -> None:
        self.policy = policy
        self.task = task
        self.summary = summary
        self.origin = origin or Origin()

    def __repr__(self) -> str:
        return f"Agent(task={self.task!r}, summary={self.summary})"

    def predict(
        self,
        observation: Any,
        step: Any = None,
        *,
        deterministic: bool = True,
        rng: np.random.Generator | None = None,
        action_mask: Any = None,
        memory: Memory | None = None,
    ) -> Any:
        """The action for one observation, or an array of actions for a batch.

        Args:
            observation: As the task gives it, or a batch of those.
            step: Steps taken so far in the episode; one number, or one per observation. Only an agent
                trained with `time_limit="observe"` uses it.
            deterministic: Take the likeliest action. If False, sample one with `rng`.
            action_mask: True for each choice that is allowed, or a batch of such masks. An agent that was
                trained with masks needs it.
            memory: From `new_memory`; each call updates it. An agent that was trained with `recurrent` needs it.
        """
        architecture = self.policy.architecture
        rows, is_batch = architecture.interface.observations.encode(observation)
        if not np.isfinite(rows).all():
            raise SettingError("The observation holds NaN or infinity. Pass finite numbers.")
        noise = None if deterministic else architecture.noise(np.random.default_rng(rng), len(rows))
        steps, masks = self._steps(step, len(rows)), self._masks(action_mask, len(rows))
        codec = architecture.interface.actions
        actions: Any = codec.decode(self.policy.act(rows, steps, noise, masks, self._state(memory, len(rows))))
        return codec.batched(actions) if is_batch else codec.single(actions)

    def new_memory(self) -> Memory:
        """An empty memory for `predict`. An agent that is not recurrent ignores it."""
        return Memory()

    def _state(self, memory: Memory | None, count: int) -> np.ndarray | None:
        if not self.policy.architecture.recurrent:
            return None
        if not isinstance(memory, Memory):
            raise SettingError(
                "This agent has memory. Make one for each episode with memory = agent.new_memory(), "
                "and pass it on every step: predict(observation, memory=memory)."
            )
        if memory.state is None:
            memory.state = np.zeros((count, self.policy.architecture.memory_units), np.float32)
        if len(memory.state) != count:
            raise SettingError(f"This memory is of {len(memory.state)} episodes, not {count}. Make a new one.")
        return memory.state

    def _masks(self, action_mask: Any, count: int) -> np.ndarray | None:
        if action_mask is not None:
            return checked_masks(action_mask, self.policy.architecture.interface.actions, count)
        if self.policy.masked:
            raise SettingError(
                "This agent was trained with action masks, and does not know which actions are allowed. "
                "Pass the task's: predict(observation, action_mask=mask). Or train with action_masks=False."
            )
        return None

    def _steps(self, step: Any, count: int) -> np.ndarray:
        architecture = self.policy.architecture
        if not architecture.observes_time:
            return np.zeros(count)
        if step is None:
            raise SettingError("This agent observes time. Pass the episode's step: predict(observation, step=t).")
        steps, limit = np.asarray(step), architecture.interface.time_limit
        if steps.shape not in ((), (count,)) or not np.all((steps >= 0) & (steps <= limit)):
            raise SettingError(f"step must be one number from 0 to {limit}, or one for each observation.")
        return np.broadcast_to(steps, count)

    def restore_wrappers(self, env: gym.Env) -> None:
        """Give the wrappers round `env` the statistics of the observations that they had in training.

        `evaluate` does this itself. Call it before a loop of your own, if a wrapper of yours keeps such statistics.
        """
        restore_wrappers(env, self.origin.wrapper_state())

    def save(self, folder: PathLike) -> None:
        """Write the agent alone into a folder that holds no run or agent, for `taylorpg.load`."""
        run = RunFolder(folder)
        run.refuse_if_used()
        write_agent(self, run.path)


def write_agent(agent: Agent, folder: Path) -> None:
    policy = agent.policy
    description = _description(agent.task, policy.masked, policy.architecture)
    write_whole(folder / AGENT_JSON, json.dumps(description, indent=1).encode())
    statistics = dict(zip(_STATISTICS, policy.statistics, strict=False))
    state = agent.origin.wrapper_state()
    wrappers = {_WRAPPER_STATE: np.frombuffer(state, np.uint8)} if state else {}
    write_tensors(folder / AGENT_TENSORS, {**policy.parameters, **statistics, **wrappers}, {"agent": description})


def _description(task: str, masked: bool, architecture: Architecture) -> dict[str, Any]:
    return {"format": FORMAT, "task": task, "masked": masked, **asdict(architecture)}


def load(run: PathLike) -> Agent:
    """The agent of a run folder, as of its last checkpoint. This reads two data files and runs no code."""
    folder = RunFolder(run)
    json_file, tensors_file = folder.path / AGENT_JSON, folder.path / AGENT_TENSORS
    cure = "Check the path."
    if folder.settings_file.exists():
        cure = f"To write it, run: taylorpg resume {folder.path}"
    if not (json_file.is_file() and tensors_file.is_file()):
        raise RunError(f"{folder.path} holds no agent. {cure}")
    try:
        description = json.loads(json_file.read_bytes())
        check_format(json_file, description["format"])
        architecture, task, masked = _architecture(description), description["task"], description.get("masked", False)
        _refuse_unknown(json_file, list(_unknown_keys(description, _description(task, masked, architecture))))
        tensors, info = read_tensors(tensors_file)
        if info["agent"] != description:
            raise ValueError(f"it does not describe {AGENT_TENSORS}")
    except DamagedFile as error:
        raise DamagedFile(f"{error} {cure}") from error
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise DamagedFile(f"{json_file} is damaged ({error}). {cure}") from error
    samples, mean, variance = (tensors.pop(name) for name in _STATISTICS)
    statistics = RunningStatistics(samples, mean, variance, np.zeros_like(mean))
    state = tensors.pop(_WRAPPER_STATE, np.zeros(0)).tobytes()
    _refuse_unknown(tensors_file, [name for name in tensors if not _PARAMETER.fullmatch(name)])
    origin = Origin(folder.path, None, state, description["format"])
    return Agent(Policy(architecture, tensors, statistics, masked), task, origin=origin)


def _architecture(description: dict[str, Any]) -> Architecture:
    names = ("observes_time", "activation", "recurrent", "head")
    options = {name: description[name] for name in names if name in description}
    if options.get("head", GAUSSIAN) not in (GAUSSIAN, SQUASHED):
        raise RunError(f"The agent has a {options['head']} head, which this taylorpg does not know. Upgrade taylorpg.")
    return Architecture(Interface.from_json(description["interface"]), tuple(description["hidden"]), **options)


def _unknown_keys(stored: Any, understood: Any) -> Iterator[str]:
    """The keys, at any depth, that are lost when a description is read and then written again."""
    if isinstance(stored, dict) and isinstance(understood, dict):
        for key, value in stored.items():
            yield from _unknown_keys(value, understood[key]) if key in understood else [key]
    elif isinstance(stored, list) and isinstance(understood, list | tuple):
        for pair in zip(stored, understood, strict=False):
            yield from _unknown_keys(*pair)


def _refuse_unknown(file: Path, keys: list[str]) -> None:
    """A later release may add a key that changes how the agent acts."""
    if keys:
        raise RunError(f"{file} has the key {keys[0]!r}, which this taylorpg does not know. Upgrade taylorpg.")
