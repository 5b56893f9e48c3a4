"""What the wrappers round a user's vector environment, and those inside it, imply."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from taylorpg.envs.composite import Actions
from taylorpg.envs.failures import close_env, task_failures
from taylorpg.envs.layers import any_may_repeat, count_inner_steps, layers, time_limit
from taylorpg.envs.masks import names_in

# How Gymnasium prints an environment with one time limit at most, and no wrapper that could hide anything.
_PLAIN = re.compile(
    r"(<RecordEpisodeStatistics)?(<TimeLimit)?(<OrderEnforcing)?(<PassiveEnvChecker)?<\w+( instance|<[^<> ]+)>+"
)


class VectorLayers:
    def __init__(self, envs: gym.vector.VectorEnv, actions: Actions) -> None:
        self.outer: list[Any] = [envs]
        """From the outermost vector wrapper to the vector environment itself."""
        while isinstance(self.outer[-1], gym.vector.VectorWrapper):
            self.outer.append(self.outer[-1].env)
        self._base = self.outer[-1]
        self.observation_spaces = [layer.single_observation_space for layer in self.outer]
        """Of one environment, outermost first, as far in as can be seen."""
        self.names: list[Any] = []
        """The attributes and observation keys of the environments that could be seen."""
        with task_failures():
            limit = max(filter(None, self._inspect_members(actions)), default=None)
        if limit and any_may_repeat(self.outer[:-1]):
            action = actions.batched(actions.decode(np.zeros((envs.num_envs, actions.size))))  # type: ignore[arg-type]
            limit = math.ceil(limit / max(1, *count_inner_steps(envs, [self._base], action)))
        self.time_limit: int | None = limit
        """The most steps that an episode can take, counted as the agent does."""

    def has(self, name: str) -> bool:
        """Asking an AsyncVectorEnv for an attribute that its environments lack would end its workers."""
        return hasattr(self._base, "call") and all(self._base.call("has_wrapper_attr", name))

    def attribute(self, name: str) -> Sequence[Any]:
        """Each environment's, or what it returns if it is a method."""
        return self._base.get_attr(name) if self.has(name) else ()

    def _inspect_members(self, actions: Actions) -> list[int | None]:
        """Look at one environment of each kind, and give their time limits."""
        limits = list(self.attribute("_max_episode_steps"))
        if not isinstance(self._base, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv):
            return limits or [getattr(self._base, "max_episode_steps", None)]
        limits = limits or [getattr(self._base, "max_episode_steps", None)] * self._base.num_envs
        kinds = {kind: index for index, kind in enumerate(zip(self._base.call("__str__"), limits, strict=True))}
        found = []
        for (description, limit), index in kinds.items():
            with self._member(index, description) as env:
                if env is not None:
                    self.observation_spaces += [layer.observation_space for layer in reversed(layers(env))]
                    self.names += names_in(env)
                found.append((env and time_limit(env, actions)) or limit)
        return found

    @contextlib.contextmanager
    def _member(self, index: int, description: str) -> Iterator[gym.Env | None]:
        """One that is in another process is made once more here, but only if its wrappers need looking at."""
        if isinstance(self._base, gym.vector.SyncVectorEnv):
            yield self._base.envs[index]
        elif _PLAIN.fullmatch(description):
            yield None
        else:
            env = self._base.env_fns[index]()
            try:
                yield env
            finally:
                close_env(env)
