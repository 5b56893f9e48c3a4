"""From any form of action mask to one flag for each choice of each entry."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from jaxtyping import Bool

from taylorpg.envs.actions import ActionCodec
from taylorpg.envs.composite import Actions, CompositeCodec
from taylorpg.envs.nesting import Path, pick
from taylorpg.errors import SettingError, TaskError

Masks = Bool[np.ndarray, "count choices"]
# In Gymnasium's mask for MultiBinary, 0 and 1 fix an entry, and this leaves it free.
_EITHER = 2


def task_masks(mask: Any, actions: Actions) -> Bool[np.ndarray, " choices"]:
    try:
        return checked_masks(mask, actions, 1)[0]
    except SettingError as error:
        raise TaskError(f"{error} To ignore the task's masks, set action_masks=false (--no-action-masks).") from None


def checked_masks(masks: Any, actions: Actions, count: int) -> Masks:
    """From flat masks or those of Gymnasium's `sample`: `count` of them in a row, or one with a batch in each array."""
    if not actions.choices:
        raise SettingError("An action mask needs discrete actions, and these are a Box.")
    allowed = mask_flags(masks, actions, count)
    if not np.logical_or.reduceat(allowed, np.cumsum((0, *actions.choices[:-1])), axis=1).all():
        raise SettingError("The action mask allows no action. Allow at least one until the episode has ended.")
    return allowed


def mask_flags(masks: Any, actions: Actions, count: int) -> Masks:
    if masks is None:
        return np.ones((count, sum(actions.choices)), bool)
    if not (isinstance(masks, Mapping) or _is_nested(masks)):
        return _from_array(np.asarray(masks), actions, count)
    readings = [_by_row, _by_part if isinstance(actions, CompositeCodec) else _by_entry]
    # Both fit when there are as many rows as parts. A tuple of arrays is then read as Gymnasium batches a Tuple.
    if isinstance(masks, tuple) and not any(isinstance(inner, tuple | Mapping) for inner in masks):
        readings.reverse()
    for reading in readings:
        with contextlib.suppress(LookupError, TypeError, ValueError):
            return reading(masks, actions, count)
    with contextlib.suppress(TypeError, ValueError):
        # Lists of lists, such as the rows of a board.
        return _from_array(np.array(masks, float), actions, count)
    parts = ", ".join(f"{_label(path)} has {codec.choices}" for path, codec in actions.parts.items() if codec.choices)
    raise SettingError(
        f"The action mask {masks!r:.200} does not fit {count} action(s), where {parts} choices. "
        "Give a flag of 0 or 1 for each choice: joined in one array, or nested as the action is."
    )


def _is_nested(masks: Any) -> bool:
    if isinstance(masks, np.ndarray):
        return masks.dtype == object and masks.ndim > 0 and not np.isscalar(masks.flat[0])
    return isinstance(masks, list | tuple) and not all(map(np.isscalar, masks))


def _label(path: Path) -> str:
    return "action" + "".join(f"[{key!r}]" for key in path)


def _by_row(masks: Any, actions: Actions, count: int) -> Masks:
    if isinstance(masks, Mapping) or len(masks) != count:
        raise ValueError("not one mask for each row")
    return np.vstack([mask_flags(mask, actions, 1) for mask in masks])


def _by_part(masks: Any, actions: Actions, count: int) -> Masks:
    def part(path: Path) -> Any:
        """None for a Dict or a Tuple stands for all that is in it."""
        return None if any(pick(masks, path[:depth]) is None for depth in range(len(path))) else pick(masks, path)

    parts = [(part(path), codec) for path, codec in actions.parts.items() if codec.choices]
    if count > 1 and any(mask is not None and not _is_nested(mask) and len(mask) != count for mask, _ in parts):
        raise ValueError("not a batch for each part")
    return np.hstack([mask_flags(mask, codec, count) for mask, codec in parts])


def _by_entry(masks: Any, actions: Any, count: int) -> Masks:
    entries = list(masks)
    # A MultiDiscrete with several axes has a level of tuples for each.
    while len(entries) < actions.size and all(isinstance(inner, list | tuple | np.ndarray) for inner in entries):
        if not (entries := [entry for inner in entries for entry in inner]):
            break
    columns = [
        np.ones((count, size), bool) if entry is None else np.atleast_2d(entry)
        for entry, size in zip(entries, actions.choices, strict=True)
    ]
    if [column.shape for column in columns] != [(count, size) for size in actions.choices]:
        raise ValueError("not one mask for each entry")
    return _from_array(np.hstack(columns), actions, count)


def _from_array(flags: np.ndarray, actions: Actions, count: int) -> Masks:
    if _is_multi_binarys(flags, actions, count):
        return np.stack([flags != 1, flags != 0], axis=-1).reshape(count, -1)
    if flags.size != count * sum(actions.choices) or (count > 1 and flags.ndim > 1 and len(flags) != count):
        rows = f", and there are {count} observations" if count > 1 else ""
        raise SettingError(
            f"The action mask has shape {flags.shape}, but an action has {sum(actions.choices)} choices{rows}."
        )
    allowed = flags.reshape(count, -1).astype(bool)
    if flags.dtype != bool and (flags.ravel() != allowed.ravel()).any():
        raise SettingError("An action mask must hold 1 or True for what is allowed, and 0 or False for the rest.")
    return allowed


def _is_multi_binarys(flags: np.ndarray, actions: Actions, count: int) -> bool:
    """Booleans are not: there, True could as well mean "may be 1" as "must be 1"."""
    return (
        flags.size == count * len(actions.choices)
        and flags.dtype.kind in "iu"
        and isinstance(actions, ActionCodec)
        and (actions.dtype, set(actions.choices)) == ("int8", {2})
        and bool(np.isin(flags, (0, 1, _EITHER)).all())
    )
