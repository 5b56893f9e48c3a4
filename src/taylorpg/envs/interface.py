"""What an agent sees of its task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from taylorpg.envs.actions import ActionCodec
from taylorpg.envs.observations import ObservationCodec


@dataclass(frozen=True)
class Interface:
    observations: ObservationCodec
    actions: ActionCodec
    time_limit: int | None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Interface":
        observations = ObservationCodec.from_json(stored["observations"])
        return cls(observations, ActionCodec.from_json(stored["actions"]), stored["time_limit"])

    def has_spaces_of(self, other: "Interface") -> bool:
        """Parts of an observation are found by their keys, so their order does not matter."""
        ours, theirs = self.observations, other.observations
        same_observations = (set(ours.parts), ours.dtype) == (set(theirs.parts), theirs.dtype)
        return same_observations and replace(self.actions, scale=other.actions.scale) == other.actions
