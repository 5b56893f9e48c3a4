"""A `gymnasium.vector.VectorEnv` that the user built, in any of its autoreset modes. It stays theirs to close."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from jaxtyping import Bool

from taylorpg.envs.batch import Outcome
from taylorpg.envs.composite import action_codec
from taylorpg.envs.interface import Interface
from taylorpg.envs.layers import running_normaliser_error
from taylorpg.envs.masks import MASK_KEY, task_masks
from taylorpg.envs.observations import ObservationCodec
from taylorpg.envs.vector import NO_ANCHOR, Anchor, Bookmark
from taylorpg.errors import SettingError, TaskError
from taylorpg.seeding import Stream
from taylorpg.settings import TaskSettings


class VectorTask:
    """What `Task` is for a factory. Its environments exist already, so they cannot be sent to workers or made anew."""

    def __init__(self, envs: gym.vector.VectorEnv, settings: TaskSettings) -> None:
        if settings.env_kwargs or settings.wrappers:
            raise SettingError("A vector environment is made already. Apply env_kwargs and wrappers when you build it.")
        self.envs, self.settings = envs, settings
        spec = envs.unwrapped.spec
        self.name = spec.id if spec else type(envs.unwrapped).__name__
        limits = self.attribute("_max_episode_steps") or [getattr(envs.unwrapped, "max_episode_steps", None)]
        actions = action_codec(envs.single_action_space, settings.action_scale)
        self.interface = Interface(
            ObservationCodec.of(envs.single_observation_space), actions, max(filter(None, limits), default=None)
        )

    def has(self, name: str) -> bool:
        """Asking an AsyncVectorEnv for an attribute that its environments lack would end its workers."""
        envs: Any = self.envs.unwrapped
        return hasattr(envs, "call") and all(envs.call("has_wrapper_attr", name))

    def attribute(self, name: str) -> Sequence[Any]:
        envs: Any = self.envs.unwrapped
        return envs.get_attr(name) if self.has(name) else ()

    def refuse_running_normalisers(self) -> None:
        layer: Any = self.envs
        while isinstance(layer, gym.vector.VectorWrapper) and not getattr(layer, "update_running_mean", False):
            layer = layer.env
        if isinstance(layer, gym.vector.VectorWrapper) or any(self.attribute("update_running_mean")):
            raise running_normaliser_error("NormalizeObservation or NormalizeReward")

    def __enter__(self) -> "VectorTask":
        return self

    def __exit__(self, *failure: object) -> None:
        """It stays open."""


class UserVectorEnvs:
    def __init__(self, task: VectorTask, seed: int) -> None:
        self._task, self._envs, self._seed = task, task.envs, seed
        self._codec = task.interface.observations
        declared = self._envs.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(self._envs.unwrapped, "autoreset_mode", declared))
        self._has_mask_method = task.settings.action_masks and task.has("action_masks")
        self._resetting = np.zeros(self._envs.num_envs, bool)
        self.observations = self._codec.empty(0)

    def add(self, bookmark: Bookmark) -> bool:
        if not len(self.observations):
            self._see(*self._envs.reset(seed=Stream.EPISODE.task_seed(self._seed, 0, bookmark.number + bookmark.steps)))
        return not bookmark.observation.size

    def masks(self) -> Bool[np.ndarray, "envs choices"] | None:
        observations, infos = self._latest
        given: Any = observations.get(MASK_KEY) if isinstance(observations, dict) else None
        given = self.apply("call", "action_masks", [((), {})]) if self._has_mask_method else infos.get(MASK_KEY, given)
        if given is None or not self._task.settings.action_masks:
            return None
        actions = self._task.interface.actions
        allowed = np.ones((len(given), sum(actions.choices)), bool)
        for env in np.flatnonzero(~self._resetting & infos.get(f"_{MASK_KEY}", True)):
            allowed[env] = task_masks(given[env], actions)
        return allowed

    def step(self, actions: Any) -> Outcome:
        observations, rewards, terminated, truncated, infos = self._envs.step(
            self._task.interface.actions.batched(actions)
        )
        self._see(observations, infos)
        terminated, truncated, final = np.array(terminated, bool), np.array(truncated, bool), self.observations
        ended, is_real = terminated | truncated, None
        if self._mode == AutoresetMode.NEXT_STEP:
            is_real, self._resetting = ~self._resetting, ended
        elif self._mode == AutoresetMode.SAME_STEP and ended.any():
            final = final.copy()
            final[ended] = self._codec.encode_each([infos["final_obs"][env] for env in np.flatnonzero(ended)])
            infos = infos.get("final_info", {})
        elif ended.any():
            observations, first = self._envs.reset(options={"reset_mask": ended.copy()})
            self._see(observations, _after_partial_reset(infos, first, ended))
        own_infos = [_info_of(infos, env) if is_over else {} for env, is_over in enumerate(ended.tolist())]
        rewards = np.where(True if is_real is None else is_real, np.asarray(rewards, np.float64), 0)
        return Outcome(final, rewards, terminated, truncated, own_infos, is_real)

    def apply(self, method: str, name: str, arguments: Sequence[Any]) -> list[Any]:
        envs: Any = self._envs.unwrapped
        if not hasattr(envs, "call"):
            raise TaskError(f"{type(envs).__name__} has no single environments to reach. Use it directly.")
        if method == "set_attr":
            return envs.set_attr(name, list(arguments)) or []
        return list(
            envs.get_attr(name) if method == "get_attr" else envs.call(name, *arguments[0][0], **arguments[0][1])
        )

    def new_anchors(self) -> list[Anchor | None]:
        return [NO_ANCHOR] * self._envs.num_envs

    def close(self) -> None:
        """It stays open."""

    def _see(self, observations: Any, infos: Any) -> None:
        if not isinstance(infos, dict):
            raise TaskError("The vector environment gives its infos as a list. Remove DictInfoToList.")
        self.observations, self._latest = self._codec.encode_batch(observations), (observations, infos)


def _info_of(infos: dict[str, Any], env: int) -> dict[str, Any]:
    """From Gymnasium's arrays, each of which may have one called `_name` that says who gave it."""
    arrays = {name: array for name, array in infos.items() if isinstance(array, np.ndarray) and array.ndim == 1}
    return {
        name: array[env]
        for name, array in arrays.items()
        if name[0] != "_" and arrays.get(f"_{name}", [1] * (env + 1))[env]
    }


def _after_partial_reset(
    stepped: dict[str, Any], first: dict[str, Any], ended: Bool[np.ndarray, " envs"]
) -> dict[str, Any]:
    """The masks of those that were reset, among those of the rest."""
    if MASK_KEY not in stepped:
        return first
    masks, given = stepped[MASK_KEY].copy(), stepped.get(f"_{MASK_KEY}", True) & ~ended
    if MASK_KEY in first:
        masks[ended], given = first[MASK_KEY][ended], given | ended
    return {MASK_KEY: masks, f"_{MASK_KEY}": given}
