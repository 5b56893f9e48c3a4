"""The action masks of a user's vector environment, taken apart so that each environment's is read by itself."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces
from jaxtyping import Bool

from taylorpg.envs import masks
from taylorpg.envs.composite import Actions
from taylorpg.envs.mask_forms import mask_flags, task_masks
from taylorpg.envs.nesting import pick
from taylorpg.envs.vector_layers import VectorLayers


class VectorMasks:
    """It looks in the same places, and in the same order, as `MaskReader`."""

    def __init__(self, layers: VectorLayers, actions: Actions, enabled: bool) -> None:
        self._layers, self._actions, self._enabled = layers, actions, enabled
        self._count = layers.outer[0].num_envs
        self._in_infos: dict[int, Any] = {}
        self._is_first = True

    def see(self, observations: Any, infos: dict[str, Any], only: Bool[np.ndarray, " envs"] | None = None) -> None:
        """Take what a step or a reset gave. After a partial reset, the infos are `only` those of some."""
        if not self._enabled:
            return
        self._observations = observations
        self._in_infos = {} if only is None else {env: mask for env, mask in self._in_infos.items() if not only[env]}
        if key := masks.mask_key(infos):
            given = np.ones(self._count, bool) & infos.get(f"_{key}", True) & (True if only is None else only)
            self._in_infos |= {env: _row(infos[key], env) for env in np.flatnonzero(given).tolist()}
        if self._is_first and self._actions.choices and not (key or self._in_observation or self._attribute):
            keys = [key for space in self._layers.observation_spaces for key in masks.keys_of(space)]
            masks.warn_of_doubtful_names([*self._layers.names, *keys, *infos])
        self._is_first = False

    def read(self, is_acting: Bool[np.ndarray, " envs"]) -> Bool[np.ndarray, "envs choices"] | None:
        if not self._enabled:
            return None
        if self._attribute and (
            self._attribute[1] == masks.MASK_METHOD or not (self._in_infos or self._in_observation)
        ):
            mask_of = self._from_attribute(*self._attribute)
        elif self._in_infos or self._in_observation:
            mask_of = self._in_infos.get if self._in_infos or not self._in_observation else self._in_observation
        else:
            return None
        allowed = np.ones((self._count, sum(self._actions.choices)), bool)
        for env in np.flatnonzero(is_acting).tolist():
            allowed[env] = task_masks(mask_of(env), self._actions)
        return allowed

    def _from_attribute(self, owner: Any, name: str) -> Callable[[int], Any]:
        if owner is None:
            return self._layers.outer[-1].get_attr(name).__getitem__
        batch = masks.read_attribute(owner, name)
        if isinstance(batch, tuple):
            # It may hold a mask for each environment, as `call` gives them, or a batch for each part.
            batch = mask_flags(batch, self._actions, self._count)
        return lambda env: _row(batch, env)

    @cached_property
    def _attribute(self) -> tuple[Any, str] | None:
        """A mask of the vector environment itself, or else, with no owner, one that each environment has."""
        if own := masks.mask_attribute(self._layers.outer, self._actions):
            return own
        # Only the usual method is tried beside a mask that is given anyway: another might need arguments.
        tries_others = self._actions.choices and not (self._in_infos or self._in_observation)
        found = filter(self._layers.has, [masks.MASK_METHOD, *(sorted(masks.MASK_NAMES) if tries_others else ())])
        return next(((None, name) for name in found if not np.isscalar(self._layers.attribute(name)[0])), None)

    @cached_property
    def _in_observation(self) -> Callable[[int], Any] | None:
        """Finds an environment's mask in its observation, which may have been flattened."""
        outer = self._layers.observation_spaces[0]
        if path := masks.mask_path(outer):
            return lambda env: _row(pick(self._observations, path), env)
        for space in self._layers.observation_spaces if self._actions.choices else ():
            if (
                (inner_path := masks.mask_path(space))
                and space.is_np_flattenable
                and spaces.flatten_space(space) == outer
            ):
                return lambda env: pick(spaces.unflatten(space, self._observations[env]), inner_path)
        return None


def _row(batch: Any, env: int) -> Any:
    """One environment's share of a batch. In infos, a key `_name` says which environments gave `name`."""
    if isinstance(batch, Mapping):
        return {key: _row(inner, env) for key, inner in batch.items() if not str(key).startswith("_")}
    if isinstance(batch, tuple):
        return tuple(_row(inner, env) for inner in batch)
    return None if batch is None else batch[env]
