"""How far the gradients of different curves agree, once their noise is set aside."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import stdtrit


class Agreement(NamedTuple):
    cosines: Float[np.ndarray, "curves curves"]
    """Between gradients from different groups. Noise shrinks them, so the diagonal is the share that is signal."""
    raw_cosines: Float[np.ndarray, "curves curves"]
    """With their shared noise left in: near 1 if two curves give the same update."""
    left_out: Float[np.ndarray, "groups curves curves"]
    """`cosines` without each group in turn, for the jackknife."""

    @property
    def value(self) -> Float[np.ndarray, " curves"]:
        """Each curve's agreement with the far-sighted one."""
        return self.cosines[-1].clip(-1, 1)

    @property
    def margin(self) -> Float[np.ndarray, " curves"]:
        return jackknife_margin(self.left_out[:, -1], 0.025)

    @property
    def noise(self) -> Float[np.ndarray, " curves"]:
        """The share of each measured gradient's squared length that is noise."""
        return np.clip(1 - self.cosines.diagonal(), 0, 1)


def compare(gradients: Float[np.ndarray, "groups curves parameters"]) -> Agreement:
    """From independent estimates."""
    total, own_products = gradients.sum(axis=0), np.einsum("iap,ibp->iab", gradients, gradients)
    all_products = own_products.sum(axis=0)

    def cosines(summed: np.ndarray, same_group: np.ndarray | float, count: float) -> np.ndarray:
        products = summed @ summed.T
        lengths = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
        # Products between different groups hold no shared noise.
        shared = (products - same_group) / (1 - 1 / count)
        return np.divide(shared, lengths, out=np.zeros_like(lengths), where=lengths > 0)

    count = len(gradients)
    left_out = [cosines(total - gradients[i], all_products - own_products[i], count - 1) for i in range(count)]
    return Agreement(cosines(total, all_products, count), cosines(total, 0.0, np.inf), np.array(left_out))


def jackknife_margin(left_out: Float[np.ndarray, " groups *shape"], tail: float) -> Float[np.ndarray, "*shape"]:
    count = len(left_out)
    return stdtrit(count - 1, 1 - tail) * np.sqrt((count - 1) * left_out.var(axis=0))
