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
from taylorpg.envs.observations import ObservationCodec
from taylorpg.envs.vector import NO_ANCHOR, Anchor, Bookmark
from taylorpg.envs.vector_layers import VectorLayers
from taylorpg.envs.vector_masks import VectorMasks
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
        actions = action_codec(envs.single_action_space, settings.action_scale)
        observations = ObservationCodec.of(envs.single_observation_space)
        self.layers = VectorLayers(envs, actions)
        self.interface = Interface(observations, actions, self.layers.time_limit)

    def refuse_running_normalisers(self) -> None:
        outer = [getattr(layer, "update_running_mean", False) for layer in self.layers.outer]
        if any(outer) or any(self.layers.attribute("update_running_mean")):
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
        self._masks = VectorMasks(task.layers, task.interface.actions, task.settings.action_masks)
        self._resetting = np.zeros(self._envs.num_envs, bool)
        self.observations = self._codec.empty(0)

    def add(self, bookmark: Bookmark) -> bool:
        if not len(self.observations):
            self._see(*self._envs.reset(seed=Stream.EPISODE.task_seed(self._seed, 0, bookmark.number + bookmark.steps)))
        return not bookmark.observation.size

    def masks(self) -> Bool[np.ndarray, "envs choices"] | None:
        return self._masks.read(~self._resetting)

    def step(self, actions: Any) -> Outcome:
        observations, rewards, terminated, truncated, infos = self._envs.step(
            self._task.interface.actions.batched(actions)
        )
        self._see(observations, infos)
        terminated, truncated, final = np.array(terminated, bool), np.array(truncated, bool), self.observations
        ended, is_real, final_infos = terminated | truncated, None, infos
        if self._mode == AutoresetMode.NEXT_STEP:
            is_real, self._resetting = ~self._resetting, ended
        elif self._mode == AutoresetMode.SAME_STEP and ended.any():
            final = final.copy()
            final[ended] = self._codec.encode_each([infos["final_obs"][env] for env in np.flatnonzero(ended)])
            final_infos = infos.get("final_info", {})
        elif ended.any():
            self._see(*self._envs.reset(options={"reset_mask": ended.copy()}), only=ended)
        own_infos = [
            _info_of(final_infos if is_over else infos, env) if is_over or self._task.settings.limits else {}
            for env, is_over in enumerate(ended.tolist())
        ]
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

    def _see(self, observations: Any, infos: Any, only: Bool[np.ndarray, " envs"] | None = None) -> None:
        if not isinstance(infos, dict):
            raise TaskError("The vector environment gives its infos as a list. Remove DictInfoToList.")
        self.observations = self._codec.encode_batch(observations)
        self._masks.see(observations, infos, only)


def _info_of(infos: dict[str, Any], env: int) -> dict[str, Any]:
    """From Gymnasium's arrays, each of which may have one called `_name` that says who gave it."""
    arrays = {name: array for name, array in infos.items() if isinstance(array, np.ndarray) and array.ndim == 1}
    return {
        name: array[env]
        for name, array in arrays.items()
        if name[0] != "_" and arrays.get(f"_{name}", [1] * (env + 1))[env]
    }
