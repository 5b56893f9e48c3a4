"""A trained policy made to try what it has given up, since a choice that is never made shows no gradient."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from taylorpg.networks.distributions import Categorical, Distribution, Gaussian, Mixed
from taylorpg.networks.policy import Policy

# All other choices together keep about a twentieth of the chance.
_LARGEST_GAP = 3.0


class ExploringPolicy(Policy):
    def distribution(
        self, units: Float[np.ndarray, "*batch units"], masks: Bool[np.ndarray, "*batch choices"] | None = None
    ) -> Distribution:
        return self._loosened(super().distribution(units, masks))

    def _loosened(self, trained: Distribution) -> Any:
        if isinstance(trained, Mixed):
            return Mixed(self._loosened(trained.box), self._loosened(trained.choice))
        if isinstance(trained, Gaussian):
            return trained._replace(mean=trained.mean.clip(*self.architecture.interface.actions.flat_bounds))
        return Categorical(np.where(trained.possible, loosened_logits(trained.logits), trained.logits))


def loosened_logits(logits: Float[np.ndarray, "*batch choices"]) -> Float[np.ndarray, "*batch choices"]:
    floor = logits.max(-1, keepdims=True) - _LARGEST_GAP - np.log(max(logits.shape[-1] - 1, 1), dtype=np.float32)
    return np.maximum(logits, floor)
