"""What an agent sees of its task."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from taylorpg.envs.composite import Actions, action_codec_from_json
from taylorpg.envs.observations import ObservationCodec


@dataclass(frozen=True)
class Interface:
    observations: ObservationCodec
    actions: Actions
    time_limit: int | None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Interface":
        observations = ObservationCodec.from_json(stored["observations"])
        return cls(observations, action_codec_from_json(stored["actions"]), stored["time_limit"])

    def has_spaces_of(self, other: "Interface") -> bool:
        """Parts are found by their keys, so their order does not matter."""
        ours, theirs = self.observations, other.observations
        same_observations = (set(ours.parts), ours.dtype) == (set(theirs.parts), theirs.dtype)
        own, others = (
            {path: replace(codec, scale=None) for path, codec in side.actions.parts.items()} for side in (self, other)
        )
        return same_observations and own == others
