"""Anything that a user may give as a controller, in the one form that is played."""

import functools
import importlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from taylorpg.envs.interface import Interface
from taylorpg.envs.nesting import nest, pick
from taylorpg.envs.task import search_working_folder
from taylorpg.errors import SettingError, TaskError, describe_exception, import_extra
from taylorpg.networks.agent import Agent, load
from taylorpg.storage.paths import user_path

Decide = Callable[[Any, int, np.ndarray | None], Any]
"""The action for an observation, the episode's step and the mask."""


@dataclass(frozen=True)
class Driver:
    begin: Callable[[Interface, bool, np.random.Generator], Decide]
    """Starts an episode of a task, given whether to take the likeliest actions."""
    agent: Agent | None = None
    """If it is one of ours."""


def is_import(text: str) -> bool:
    return bool(re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", text)) and not user_path(text).exists()


def open_controller(given: Any) -> Driver:
    """From a function, an object with `predict`, an agent, a run, an SB3 model or file, or `module:name`."""
    if isinstance(given, str) and is_import(given):
        given = imported(given)
    elif isinstance(given, str | os.PathLike) and user_path(given).suffix.lower() != ".zip":
        given = load(given)
    if isinstance(given, Agent):
        return Driver(functools.partial(_begin_agent, given), given)
    if isinstance(given, str | os.PathLike) or hasattr(given, "get_vec_normalize_env"):
        import_extra("stable_baselines3", "A model of Stable-Baselines3", "stable-baselines3")
        return Driver(importlib.import_module("taylorpg.evaluation.sb3_models").opened(given))
    if isinstance(given, type):
        raise SettingError(f"The controller {given.__name__} is a class. Give an object made from it.")
    if not callable(getattr(given, "predict", given)):
        raise SettingError(
            "A controller is a function from an observation to an action, an object with predict, an agent, a run, "
            f"an SB3 file or module:name, not a {type(given).__name__}."
        )
    return Driver(functools.partial(_begin_rule, given))


def imported(text: str) -> Any:
    module, name = text.split(":")
    search_working_folder()
    try:
        return functools.reduce(getattr, name.split("."), importlib.import_module(module))
    except Exception as error:
        raise SettingError(
            f"Cannot import the controller {text} ({describe_exception(error)}). Write module:name, for a module in "
            "the working folder or one that is installed."
        ) from error


def _begin_agent(agent: Agent, interface: Interface, deterministic: bool, rng: np.random.Generator) -> Decide:
    predict = functools.partial(agent.predict, deterministic=deterministic, rng=rng, memory=agent.new_memory())
    allowed = np.ones(sum(interface.actions.choices), bool) if agent.policy.masked else None
    return lambda observation, step, mask: predict(observation, step, action_mask=allowed if mask is None else mask)


def _begin_rule(rule: Any, interface: Interface, deterministic: bool, rng: np.random.Generator) -> Decide:
    # A rule with a state of its own, such as a PID loop, must not carry it into the next episode.
    getattr(rule, "reset", lambda: None)()
    predict = getattr(rule, "predict", rule)

    def decide(observation: Any, step: int, mask: np.ndarray | None) -> Any:
        try:
            action = predict(observation)
        except Exception as error:
            raise TaskError(
                f"The controller failed on step {step + 1} ({describe_exception(error)}). It is given one observation."
            ) from error
        # As SB3's `predict` does, some give a state beside the action.
        has_state = isinstance(action, tuple) and len(action) == 2 and action[1] is None
        return conformed(interface, action[0] if has_state else action)

    return decide


def conformed(interface: Interface, action: Any) -> Any:
    """An action in the task's own types. It is clipped to the bounds, which hold for an agent too."""
    parts = {}
    for path, codec in interface.actions.parts.items():
        try:
            values = np.asarray(pick(action, path), float).reshape(1, codec.size)
        except (LookupError, TypeError, ValueError):
            values = np.full((1, codec.size), np.nan)
        if codec.misfits(values, np.inf).any():
            kind = "finite numbers" if codec.continuous else f"whole numbers from {codec.low} to {codec.high}"
            where = "".join(f"[{key!r}]" for key in path)
            raise TaskError(f"The controller gave {action!r}, but action{where} must be {kind} of shape {codec.shape}.")
        values = values.clip(*codec.box[2:])
        values = values if codec.dtype.startswith("float") else values.round()
        parts[path] = codec.single(values.astype(codec.dtype).reshape(1, *codec.shape))
    return nest(parts)
