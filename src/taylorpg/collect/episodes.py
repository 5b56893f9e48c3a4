"""The episodes in progress: their returns so far, and what leads back to them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from taylorpg.collect.rollout import Rollout
from taylorpg.envs.attributes import Saved
from taylorpg.envs.vector import Anchor, Bookmark
from taylorpg.estimators.running import running_returns
from taylorpg.networks.architecture import Architecture

MAX_RESIMULATED_STEPS = 100_000
MAX_RESIMULATED_BYTES = 64 * 2**20


class Ended(NamedTuple):
    """The episodes that ended in one rollout, in order."""

    offsets: Int[np.ndarray, " episodes"]
    """Steps from the start of the rollout, counted over all environments."""
    returns: Float[np.ndarray, " episodes"]
    lengths: Int[np.ndarray, " episodes"]
    infos: list[dict[str, float]]
    envs: Int[np.ndarray, " episodes"]
    numbers: Int[np.ndarray, " episodes"]
    """How many episodes that environment had begun before."""
    costs: Float[np.ndarray, "episodes limits"]
    """The sums of the numbers in `info` that have limits."""


class Started(NamedTuple):
    """How environments were found once they had been put at their bookmarks."""

    lost: Bool[np.ndarray, " envs"]
    """Whether the episode could not be re-simulated, so that the next one began."""
    observations: Float[np.ndarray, "envs size"]
    anchors: list[Anchor | None]


class Episodes(NamedTuple):
    number: Int[np.ndarray, " envs"]
    """How many episodes the environment began before this one, which fixes this one's seed."""
    steps: Int[np.ndarray, " envs"]
    returns: Float[np.ndarray, " envs"]
    observations: Float[np.ndarray, "envs size"]
    anchor_number: Int[np.ndarray, " envs"]
    anchor_age: Int[np.ndarray, " envs"]
    anchor_attributes: tuple[UInt8[np.ndarray, " bytes"], ...]
    actions: Float[np.ndarray, "time envs entries"]
    """The latest, back to the oldest anchor that is within the limits."""
    memory: Float[np.ndarray, "envs memory"]
    """The policy's."""
    simulator: UInt8[np.ndarray, " bytes"]
    """A compiled task's state and parameters."""
    as_objects: bool
    """Whether a callback has reached into the environments, which must from then on be Gymnasium's own."""
    shares_state: bool
    """Whether stepping has changed something outside the environments, which no checkpoint holds."""
    costs: Float[np.ndarray, "envs limits"]
    """So far in each episode."""

    @classmethod
    def first(cls, num_envs: int, architecture: Architecture) -> "Episodes":
        zero, nothing = np.zeros(num_envs, np.int64), (np.zeros(0, np.uint8),) * num_envs
        actions = np.zeros((0, num_envs, architecture.interface.actions.size), np.float32)
        memory = np.zeros((num_envs, architecture.memory_units), np.float32)
        returns, unseen = np.zeros(num_envs), np.zeros((num_envs, 0))
        return cls(zero, zero, returns, unseen, zero, zero, nothing, actions, memory, nothing[0], False, False, unseen)

    def bookmarks(self, envs: range) -> list[Bookmark]:
        return [
            Bookmark(
                env,
                int(self.number[env]),
                int(self.steps[env]),
                self.returns[env],
                self.observations[env],
                Anchor(int(self.anchor_number[env]), int(self.anchor_age[env]), self.anchor_attributes[env].tobytes()),
                self.actions[:, env],
            )
            for env in envs
        ]

    def unsaved_state(self) -> list[str]:
        """What the task carries between episodes that these do not hold."""
        names = {name for saved in self.anchor_attributes for name in Saved.from_bytes(saved.tobytes()).hidden}
        return sorted(names) + ["what its environments share"] * self.shares_state

    def after_start(self, started: Started) -> "Episodes":
        steps, returns = (np.where(started.lost, 0, column) for column in (self.steps, self.returns))
        return self.anchored(started.anchors)._replace(
            number=self.number + started.lost, steps=steps, returns=returns, observations=started.observations
        )

    def after(self, rollout: Rollout, length: int) -> tuple["Episodes", Ended]:
        """The episodes after `rollout`, which counts as `length` steps of each, and those that ended in it."""
        ended, steps = rollout.ended, rollout.steps[:-1]
        returns = running_returns(rollout.rewards, steps, 1.0, self.returns)
        costs = self._running_costs(rollout)
        infos = list(map(iter, rollout.final_infos))
        in_order = [next(infos[env]) for env in ended.nonzero()[1].tolist()]
        later = self._replace(anchor_age=self.anchor_age + len(ended)).anchored(rollout.anchors)
        limit = min(MAX_RESIMULATED_STEPS, MAX_RESIMULATED_BYTES // rollout.actions[0].nbytes)
        actions = np.concatenate([self.actions, rollout.actions])
        needed = later.anchor_age[later.anchor_age <= limit].max(initial=0)
        later = later._replace(
            number=self.number + ended.sum(axis=0),
            steps=rollout.steps[-1].copy(),
            returns=np.where(ended[-1], 0, returns[-1]),
            observations=rollout.observations[-1].copy(),
            memory=rollout.memories[1],
            costs=costs[-1],
            actions=actions[max(len(actions) - needed, 0) :],
        )
        offsets = np.flatnonzero(ended) * length // len(ended) + 1
        numbers = (self.number + ended.cumsum(axis=0) - 1)[ended]
        return later, Ended(
            offsets, returns[ended], steps[ended] + 1, in_order, ended.nonzero()[1], numbers, costs[ended]
        )

    def _running_costs(self, rollout: Rollout) -> Float[np.ndarray, "time envs limits"]:
        if rollout.costs is None:
            return np.zeros((*rollout.rewards.shape, 0))
        costs = np.nan_to_num(rollout.costs) * rollout.is_real[..., None]
        return running_returns(costs, rollout.steps[:-1, :, None], 1.0, self.costs if self.costs.size else costs[0] * 0)

    def anchored(self, anchors: Sequence[Anchor | None]) -> "Episodes":
        number, age, attributes = self.anchor_number.copy(), self.anchor_age.copy(), list(self.anchor_attributes)
        for env, anchor in enumerate(anchors):
            if anchor:
                number[env], age[env] = anchor.number, anchor.age
                attributes[env] = np.frombuffer(anchor.attributes, np.uint8)
        return self._replace(anchor_number=number, anchor_age=age, anchor_attributes=tuple(attributes))
