"""What a rollout buffer needs beyond SB3's own."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from jaxtyping import Float
from stable_baselines3.common.buffers import RolloutBuffer

from taylorpg.errors import SettingError
from taylorpg.estimators import weighted_advantages


class TaylorBuffer(RolloutBuffer):
    """Mixed into whichever buffer SB3 or the user chose. `values` and `returns` stay one number for each step.

    The algorithm fills in the attributes below.
    """

    estimate: Callable[[np.ndarray], None] | None = None
    """Sets the advantages, given which episodes ended on the last step. Without it the parent's arithmetic does."""
    head_values: Float[np.ndarray, "samples heads"]
    head_targets: Float[np.ndarray, "samples heads"]
    higher_terms: Float[np.ndarray, "samples orders"] | None = None
    """The advantage's terms above order 0."""
    weights: Float[np.ndarray, "samples orders"] | None = None
    normalise: bool = False

    def compute_returns_and_advantage(self, last_values: Any, dones: np.ndarray) -> None:
        if self.estimate:
            self.estimate(dones)
        else:
            super().compute_returns_and_advantage(last_values, dones)

    def _get_samples(self, batch_inds: np.ndarray, *others: Any, **options: Any) -> Any:
        samples, changes = super()._get_samples(batch_inds, *others, **options), {}
        if self.estimate:
            changes = {"old_values": self.head_values[batch_inds], "returns": self.head_targets[batch_inds]}
        if self.weights is not None:
            terms = self.advantages[batch_inds]
            if self.higher_terms is not None:
                higher = self.higher_terms[batch_inds]
                terms = np.hstack([terms - higher.sum(axis=1, keepdims=True), higher])
            normalise = self.normalise and len(terms) > 1
            changes["advantages"] = weighted_advantages(terms, self.weights[batch_inds], normalise=normalise)
        return samples._replace(**{name: self._as_samples(array) for name, array in changes.items()})

    def _as_samples(self, array: np.ndarray) -> Any:
        """A recurrent buffer pads its sequences to one length."""
        pad = getattr(self, "pad", None)
        return pad(array).flatten(0, 1) if pad else self.to_torch(array, copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_buffer, (type(self).__bases__[1],), vars(self)


@functools.cache
def _mixed(kind: type) -> Any:
    return type(f"Taylor{kind.__name__}", (TaylorBuffer, kind), {})


def _new_buffer(kind: type) -> Any:
    return object.__new__(_mixed(kind))


def as_taylor_buffer(buffer: RolloutBuffer, replaces_advantages: bool) -> Any:
    kind = type(buffer)
    if replaces_advantages and kind.compute_returns_and_advantage is not RolloutBuffer.compute_returns_and_advantage:
        raise SettingError(
            f"{kind.__name__} computes its own advantages, which ours would replace. "
            "Remove its compute_returns_and_advantage, or use order=0."
        )
    # Not through rollout_buffer_class, which would turn off SB3's choice of the Dict buffer.
    buffer.__class__ = _mixed(kind)
    return buffer
