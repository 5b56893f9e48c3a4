"""What a controller does, or once did, as examples for a policy to copy."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.envs.interface import Interface
from taylorpg.envs.nesting import nest, pick
from taylorpg.envs.observations import Rows
from taylorpg.errors import SettingError, describe_exception, import_extra
from taylorpg.evaluation.controllers import Decide, Driver
from taylorpg.evaluation.playing import Player
from taylorpg.evaluation.traces import column_names, layout, side_by_side
from taylorpg.networks.architecture import Architecture
from taylorpg.storage.logs import Log, plain_name
from taylorpg.storage.paths import user_path

MINARI = "minari:"
# Each episode's actions stray by one of these, where their bounds are ±1, so that the copy learns the way back.
_STRAYING = (0.0, 0.1, 0.3)
# A logged action may pass its bounds by this part of their range, as a sensor's reading might.
_SLACK = 0.05


class Demonstrations(NamedTuple):
    observations: Rows
    steps: Int[np.ndarray, " samples"]
    masks: Bool[np.ndarray, "samples choices"] | None
    actions: Float[np.ndarray, "samples entries"]
    """In the policy's units."""


def is_log(given: Any) -> bool:
    if isinstance(given, str | os.PathLike):
        path = user_path(given)
        return str(given).startswith(MINARI) or (path.is_file() and path.suffix.lower() != ".zip")
    return hasattr(given, "iterate_episodes") or hasattr(given, "keys")


def logged(given: Any, interface: Interface, needs_steps: bool) -> Demonstrations:
    """From a file, a dict of columns, a DataFrame, a Minari dataset or `minari:ID`."""
    if isinstance(given, str) and given.startswith(MINARI):
        minari = import_extra("minari", "A Minari dataset", "minari[hdf5]")
        try:
            given = minari.load_dataset(given.removeprefix(MINARI))
        except Exception as error:
            raise SettingError(f"Minari cannot open {given} ({describe_exception(error)}).") from error
    if hasattr(given, "iterate_episodes"):
        given = _minari_columns(given.iterate_episodes(), interface)
    log = Log.read(user_path(given)) if isinstance(given, str | os.PathLike) else Log.of(given)
    names = {(kind, path): _names_in(log, kind, path, shape) for kind, path, shape in layout(interface)}
    masks = column_names("mask", (), (sum(interface.actions.choices),)) if "mask_0" in log.names else []
    columns = log.numbers([*(name for own in names.values() for name in own), *masks, *["step"] * needs_steps])
    observations, actions = {}, []
    for part in interface.observations.parts:
        values = side_by_side(columns, own := names["observation", part.path])
        if part.choices:
            chosen = values - part.start
            _require_fit(log, own, (chosen < 0) | (chosen >= part.choices) | (chosen % 1 > 0))
        observations[part.path] = values.reshape(-1, *part.shape)
    for path, codec in interface.actions.parts.items():
        values = side_by_side(columns, own := names["action", path])
        _require_fit(log, own, codec.misfits(values, _SLACK))
        actions.append(codec.encode(values))
    rows = interface.observations.encode_batch(nest(observations))
    steps = columns["step"] if needs_steps else np.zeros(len(rows))
    return Demonstrations(rows, steps, side_by_side(columns, masks) > 0 if masks else None, np.hstack(actions))


def played(player: Player, env: gym.Env, count: int) -> Demonstrations:
    """`count` steps, with the controller's own action for each, whatever noise was added to that."""
    codec, shown = player.interface.actions, []
    aimless = Architecture(player.interface, hidden=(), observes_time=False)
    outputs, log_std = np.zeros((1, aimless.outputs), "f"), np.zeros(aimless.box_size, "f")
    is_box, allowed = np.arange(codec.size) < aimless.box_size, np.ones(sum(codec.choices), bool)

    def begin(interface: Interface, deterministic: bool, rng: np.random.Generator) -> Decide:
        decide, spread = player.driver.begin(interface, deterministic, rng), rng.choice(_STRAYING)

        def stray(observation: Any, step: int, mask: np.ndarray | None) -> Any:
            action = decide(observation, step, mask)
            flat = np.hstack([own.encode(np.reshape(pick(action, path), (1, -1))) for path, own in codec.parts.items()])
            shown.append((interface.observations.encode_each([observation])[0], step, mask, flat[0]))
            anywhere = aimless.distribution(outputs, log_std, None if mask is None else mask[None])
            drawn, is_replaced = anywhere.sample(aimless.noise(rng, 1)), rng.random(flat.size) < spread / 2
            actions: Any = codec.decode(
                np.where(is_box, flat + spread * drawn, np.where(is_replaced, drawn, flat)).astype("f")
            )
            return codec.single(actions)

        return stray

    replace(player, driver=Driver(begin, player.driver.agent)).play_for(env, count)
    rows, steps, masks, actions = zip(*shown, strict=True)
    has_masks = any(mask is not None for mask in masks)
    filled = np.array([allowed if mask is None else mask for mask in masks]) if has_masks else None
    return Demonstrations(np.array(rows), np.array(steps), filled, np.array(actions))


def _names_in(log: Log, kind: str, path: tuple[str | int, ...], shape: tuple[int, ...]) -> list[str]:
    """One number may be named with or without `_0`. One too many means that the log is of another task."""
    *names, beyond = column_names(kind, path, (int(np.prod(shape)) + 1,))
    if plain_name(beyond) in log.names:
        raise SettingError(f"{log.label} has the column {beyond}, but the task has only {names[0]} to {names[-1]}.")
    if len(names) == 1 and plain_name(names[0]) not in log.names:
        return column_names(kind, path, ())
    return names


def _require_fit(log: Log, names: list[str], misfits: Bool[np.ndarray, "samples names"]) -> None:
    for row, column in np.argwhere(misfits)[:1]:
        raise log.refuse(names[column], row, "which lies outside the task's space. Check its units.")


def _minari_columns(episodes: Iterable[Any], interface: Interface) -> dict[str, np.ndarray]:
    """An episode has one observation more than it has actions."""
    parts: dict[str, list[np.ndarray]] = {}
    for episode in episodes:
        parts.setdefault("step", []).append(np.arange(length := len(episode.rewards)))
        for kind, path, shape in layout(interface):
            try:
                values = np.reshape(pick(getattr(episode, f"{kind}s"), path)[:length], (length, int(np.prod(shape))))
            except (LookupError, TypeError, ValueError) as error:
                raise SettingError(f"The dataset's {kind}s are not those of this task ({error}).") from error
            for name, column in zip(column_names(kind, path, shape), values.T, strict=True):
                parts.setdefault(name, []).append(column)
    return {name: np.concatenate(columns) for name, columns in parts.items()}
