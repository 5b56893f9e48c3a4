"""Action masks, wherever a task gives them."""

from typing import Any

import gymnasium as gym
import numpy as np
from jaxtyping import Bool

from taylorpg.envs.composite import Actions, CompositeCodec
from taylorpg.envs.nesting import pick
from taylorpg.errors import SettingError, TaskError

MASK_KEY = "action_mask"


class MaskReader:
    """Reads `env.action_masks()`, or else `action_mask` in the info or in a Dict observation."""

    def __init__(self, env: gym.Env, actions: Actions, enabled: bool) -> None:
        self._actions, self._enabled = actions, enabled
        self._method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None

    def __call__(self, observation: Any, info: dict[str, Any]) -> Bool[np.ndarray, " choices"] | None:
        if not self._enabled:
            return None
        if callable(self._method):
            mask = self._method()
        elif info and MASK_KEY in info:
            mask = info[MASK_KEY]
        else:
            mask = observation.get(MASK_KEY) if isinstance(observation, dict) else None
        return None if mask is None else task_masks(mask, self._actions)


def task_masks(mask: Any, actions: Actions) -> Bool[np.ndarray, " choices"]:
    try:
        return checked_masks(mask, actions, 1)[0]
    except SettingError as error:
        raise TaskError(f"{error} To ignore the task's masks, set action_masks=false (--no-action-masks).") from None


def checked_masks(masks: Any, actions: Actions, count: int) -> Bool[np.ndarray, "count choices"]:
    """One flag for each choice of each entry: from flat masks, or from a mask for each entry or part."""
    if not actions.choices:
        raise SettingError("An action mask needs discrete actions, and these are a Box.")
    if isinstance(actions, CompositeCodec) and isinstance(masks, dict | tuple):
        parts = [(pick(masks, path), codec) for path, codec in actions.parts.items() if codec.choices]
        return np.hstack([checked_masks(mask, codec, count) for mask, codec in parts])
    choices = actions.choices
    by_entry = isinstance(masks, tuple) and len(masks) == len(choices) and np.ndim(masks[0]) > 0
    flags = np.asarray(np.concatenate(masks, axis=-1) if by_entry else masks)
    if flags.size != count * sum(choices):
        raise SettingError(f"The action mask has shape {flags.shape}, but an action has {sum(choices)} choices.")
    allowed = flags.reshape(count, -1).astype(bool)
    if flags.dtype != bool and (flags.ravel() != allowed.ravel()).any():
        raise SettingError("An action mask must hold 1 or True for what is allowed, and 0 or False for the rest.")
    if not np.logical_or.reduceat(allowed, np.cumsum((0, *choices[:-1])), axis=1).all():
        raise SettingError("The action mask allows no action. Allow at least one until the episode has ended.")
    return allowed
