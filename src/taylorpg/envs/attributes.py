"""What an environment and its wrappers carry from one episode to the next."""

import inspect
import json
from collections.abc import Callable, Container, Iterable
from typing import Any, NamedTuple, TypeVar

import gymnasium as gym

from taylorpg.envs.changes import Path, Snapshot, apply_changes
from taylorpg.envs.layers import layers
from taylorpg.envs.plain import GENERATORS

MIN_SPACING, MAX_SPACING, _STEPS_PER_ITEM = 256, 20_000, 20
_CHECKERS = (gym.wrappers.PassiveEnvChecker, gym.wrappers.OrderEnforcing)

Result = TypeVar("Result")


class Saved(NamedTuple):
    """What an environment carried into an episode, and what callbacks have done to it since."""

    changed: list[Any]
    hidden: list[str]
    """The attributes that could not be saved."""
    events: list[Any]
    """Pairs of a step since then, and the changes that were made before it."""

    @classmethod
    def from_bytes(cls, text: bytes) -> "Saved":
        return cls(*json.loads(text or b"[[], [], []]"))

    def to_bytes(self) -> bytes:
        return json.dumps(self).encode() if any(self) else b""


class Attributes:
    """Saves what differs from just after the first reset. The rest, such as a port or a path, is made anew.

    Args:
        env: Just after its first reset; None for one that carries nothing.
        shared: The ids of objects to leave alone.
    """

    def __init__(self, env: gym.Env | None, shared: Container[int] = ()) -> None:
        stack = layers(env) if env else []
        own = [layer for layer in stack if not isinstance(layer, _CHECKERS)]
        self._layers = {f"{place} {type(layer).__name__}": layer for place, layer in enumerate(own)}
        checkers = {id(layer) for layer in stack if isinstance(layer, _CHECKERS)}
        self._is_skipped = lambda value: id(value) in shared or id(value) in checkers
        self._first = Snapshot(self._layers, self._is_skipped)
        self.spacing = MIN_SPACING
        """How many steps should pass before the next save, for saves to cost little."""

    @property
    def generators(self) -> list[Any]:
        """The random generators that it held on construction."""
        return [node.value for node in self._first.nodes.values() if type(node.value) in GENERATORS and node.contents]

    def saved_across(self, reset: Callable[[], Result]) -> tuple[Result, Saved]:
        """What `reset` returns, and the attributes from before it, with the names of those that cannot be saved."""
        changed, unsaved, closed = self._first.changes()
        doubtful = {path: self._attribute(path) for path in unsaved | closed}
        result = reset()
        self.space_for(changed)
        # What the reset replaces is not carried.
        return result, Saved(
            changed, _names(path for path, old in doubtful.items() if self._attribute(path) is old), []
        )

    def changed_by(self, action: Callable[[], Result], sets: str | None = None) -> tuple[Result, list[Any], list[str]]:
        """What `action` returns, the changes that it made, and the names of those that it may have made unseen.

        Args:
            sets: The attribute, if all that the action does is to assign to one.
        """
        only = sets if sets and all(_merely_stores(layer, sets) for layer in self._layers.values()) else None
        before = Snapshot(self._layers, self._is_skipped, only)
        result = action()
        changed, unsaved, closed = before.changes()
        return result, changed, _names(unsaved | closed)

    def restore(self, changed: list[Any], only: Callable[[gym.Env], bool] = lambda layer: True) -> None:
        apply_changes(self._layers, changed, only)

    def space_for(self, changed: list[Any]) -> None:
        """Set `spacing` by what a save holds, so that after a restore the later saves fall where they would have."""
        self.spacing = min(
            MIN_SPACING + _STEPS_PER_ITEM * self._first.items + len(json.dumps(changed)) // 4, MAX_SPACING
        )

    def _attribute(self, path: Path) -> Any:
        return vars(self._layers[path[0]]).get(path[1])


def _merely_stores(layer: gym.Env, name: str) -> bool:
    """Whether assigning runs none of the task's code, which might change anything."""
    is_property = hasattr(inspect.getattr_static(type(layer), name, None), "__set__")
    return not is_property and type(layer).__setattr__ is object.__setattr__


def _names(paths: Iterable[Path]) -> list[str]:
    return sorted(f"{layer.split()[1]}.{name}" for layer, name in paths)
