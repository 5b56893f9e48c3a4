"""How much each step of an episode counts in the policy update."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float, Int

from taylorpg.arrays import Array
from taylorpg.errors import SettingError, suggest
from taylorpg.expansion import Expansion

WEIGHTINGS = ("uniform", "gamma", "gamma-prime", "taylor", "full")
PAPER_WEIGHT_ORDER = 100


@dataclass(frozen=True)
class Weighting:
    """One of `WEIGHTINGS`. `weight_order` is the order of `taylor`, apart from the advantage's."""

    name: str
    expansion: Expansion
    weight_order: int | None = None

    def __post_init__(self) -> None:
        if self.name not in WEIGHTINGS:
            raise SettingError(f"Unknown weighting {self.name!r}. {suggest(str(self.name), WEIGHTINGS)}")
        if self.name != "taylor" and self.weight_order is not None:
            raise SettingError("weight_order is the order of weighting 'taylor'. Choose that, or drop it.")
        if self.name == "taylor" and self.weight_order is None:
            object.__setattr__(self, "weight_order", PAPER_WEIGHT_ORDER)
        self._curves()

    def _curves(self) -> list[Expansion]:
        expansion = self.expansion
        if self.name == "full":
            return [replace(expansion, order=order) for order in range(expansion.order, -1, -1)]
        if self.weight_order is not None:
            return [replace(expansion, order=self.weight_order)]
        discount = {"uniform": 1.0, "gamma": expansion.gamma, "gamma-prime": expansion.gamma_prime}[self.name]
        return [Expansion(discount, discount, 0)]

    def __call__(self, t: Int[np.ndarray, "*shape"]) -> Float[np.ndarray, "*shape #heads"]:
        """The weights at episode steps `t`: one each, or for `full` w_{K−k}(t) for each head k."""
        distinct, position = np.unique(t, return_inverse=True)
        table = np.stack([curve.weights(distinct) for curve in self._curves()], axis=-1)
        return table[position.reshape(np.shape(t))]


def weighted_advantages(
    terms: Float[Array, "samples heads"], weights: Float[Array, " samples #heads"], *, normalise: bool = True
) -> Float[Array, " samples"]:
    """Σ_k weights_k · terms_k over the heads.

    Normalising comes first, so that a sample of weight 0 gives no gradient. Each term is centred and
    all share one scale, which keeps the orders in proportion.
    """
    if normalise:
        terms = terms - terms.mean(0)
        terms = terms / ((terms.sum(-1) ** 2).mean() ** 0.5 + 1e-8)
    return (weights * terms).sum(-1)
