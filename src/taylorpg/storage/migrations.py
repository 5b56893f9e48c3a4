"""Reading what earlier formats stored as today's format would have stored it."""

import itertools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

# Settings that format 1 lacked, each with the value under which its runs were made.
FORMAT_1_SETTINGS: dict[str, Any] = {"action_masks": False, "action_scale": "bounds", "learner": "classic"}
_FORMAT_2_PATHS = (
    (r"^(actor|critic)\.(network|adam\.mu|adam\.nu)\.", r"\1.\2.transposed."),
    (r"\.encoder\.layers\.", ".dense."),
    (r"\.layers\.", "."),
    (r"\.cell\.", ".gru."),
    (r"\.wild_share$", ".outlier_share"),
    (r"^pace$", "rate_scale"),
    (r"^discount\.shares$", "discount.horizon.shares"),
    (r"^earlier\.", "history."),
    (r"^(?=actor|critic|rate_scale|history|observations|masked|discount)", "learner."),
)


def migrate_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Every later format writes `action_masks`."""
    return dict(stored) if "action_masks" in stored else FORMAT_1_SETTINGS | dict(stored)


def migrate_checkpoint(
    tensors: Mapping[str, np.ndarray], info: Mapping[str, Any], initial: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The arrays of a checkpoint by path. `initial` is a new run's, and supplies what the format did not store."""
    if info["format"] > 2:
        return dict(tensors)
    old = tensors if info["format"] == 2 else _format_1_as_2(tensors, info, initial)
    return dict(initial) | {_path_in_format_3(path): array for path, array in old.items()}


def learnt_by_another_rule(info: Mapping[str, Any]) -> bool:
    """Whether a checkpoint's settings now learn otherwise. Format 2 stored no constants, and its rules have changed."""
    stored = info["settings"]
    is_adaptive = stored.get("learner") == '"adaptive"' or stored.get("reuse", "1") != "1"
    return info["format"] == 2 and (is_adaptive or stored["gamma"] == '"auto"')


def _path_in_format_3(path: str) -> str:
    for old, new in _FORMAT_2_PATHS:
        path = re.sub(old, new, path)
    return path


def _format_1_as_2(
    tensors: Mapping[str, np.ndarray], info: Mapping[str, Any], initial: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """But for the networks, whose paths come from `initial`."""
    new = {name: np.asarray(info[name]) for name in ("updates", "episodes_ended", "seconds")}
    for name in ("actor", "critic"):
        new[f"{name}.adam.count"] = tensors[f"{name}.steps"]
        for old, path in (("parameters", "network"), ("momentum", "adam.mu"), ("mean_square", "adam.nu")):
            new |= _split(tensors[f"{name}.{old}"], f"learner.{name}.{path}.", initial)
    moved = {"returns": "discount.returns", "weights": "discount.weights", "trace": "discount.trace"}
    for old, array in tensors.items():
        group, _, member = old.partition(".")
        if group not in ("actor", "critic"):
            new[f"{moved.get(group, group)}.{'samples' if member == 'count' else member}"] = array
    actions = tensors["episodes.actions"]
    return new | {
        "discount.running_returns": tensors["episodes.discounted"],
        "episodes.anchor_number": tensors["episodes.number"],
        "episodes.anchor_age": tensors["episodes.steps"],
        "episodes.actions": np.concatenate(actions) if actions.size else initial["episodes.actions"],
    }


def _split(flat: np.ndarray, prefix: str, initial: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Format 1 joined each layer's weight [inputs, outputs] and bias, in order, and then the log std."""
    shapes = {path: array.shape for path, array in initial.items() if path.startswith(prefix)}
    ends = list(itertools.accumulate(int(np.prod(shape)) for shape in shapes.values()))
    pieces = np.split(flat, ends[:-1])
    return {path: piece.reshape(shape[::-1]).T for (path, shape), piece in zip(shapes.items(), pieces, strict=True)}
