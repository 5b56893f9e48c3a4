"""How far each order's gradient agrees with the far-sighted one, and what follows from that."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

# What counts as a gain in agreement worth having, as agreeing well, and as being the same update.
WORTHWHILE, WELL, SAME = 0.1, 0.5, 0.95


class Agreement(NamedTuple):
    """Arrays over the curves, of which the last is the far-sighted one."""

    value: np.ndarray
    """The cosine with the far-sighted gradient. On average, noise shrinks it towards 0."""
    noise: np.ndarray
    """The share of the measured gradient's squared length that is noise."""
    raw_cosine: np.ndarray
    """The cosine with their shared noise left in: near 1 if the two are the same update."""
    left_out: np.ndarray
    """`value` without each copy in turn, for the jackknife."""

    @property
    def margin(self) -> np.ndarray:
        return jackknife_margin(self.left_out, 0.025)


class Verdict(NamedTuple):
    name: str
    """too-short, long-enough or cannot-tell."""
    order: int | None
    """The order to try, if the discount is too short."""
    text: str


def compare(gradients: np.ndarray) -> Agreement:
    """From independent estimates [copies, curves, parameters]."""
    total, own_products = gradients.sum(axis=0), np.einsum("iap,ibp->iab", gradients, gradients)
    all_products = own_products.sum(axis=0)

    def cosines(summed: np.ndarray, same_copy: np.ndarray | float, count: float) -> np.ndarray:
        products = summed @ summed.T
        lengths = np.sqrt(np.outer(products.diagonal(), products.diagonal()))
        # Products between different copies hold no shared noise.
        shared = (products - same_copy) / (1 - 1 / count)
        return np.divide(shared, lengths, out=np.zeros_like(lengths), where=lengths > 0)

    count = len(gradients)
    whole = cosines(total, all_products, count)
    left_out = [cosines(total - gradients[i], all_products - own_products[i], count - 1)[-1] for i in range(count)]
    return Agreement(
        whole[-1].clip(-1, 1), np.clip(1 - whole.diagonal(), 0, 1), cosines(total, 0.0, np.inf)[-1], np.array(left_out)
    )


def jackknife_margin(left_out: np.ndarray, tail: float) -> np.ndarray:
    count = len(left_out)
    return stdtrit(count - 1, 1 - tail) * np.sqrt((count - 1) * left_out.var(axis=0))


def judge(agreement: Agreement, orders: list[int], own_order: int) -> Verdict:
    own = orders.index(own_order)
    gains = (agreement.value - agreement.value[own])[own + 1 :]
    # Every longer horizon is a chance of a false alarm, so they share the 5%.
    margins = jackknife_margin((agreement.left_out.T - agreement.left_out[:, own]).T[:, own + 1 :], 0.05 / len(gains))
    better = (gains > margins) & (gains > WORTHWHILE)
    if better.any():
        place = own + 1 + int(np.argmax(better & (gains >= 0.75 * gains[better].max())))
        order = orders[place] if place < len(orders) else 2 * max(orders[-1], 1)
        return Verdict(
            "too-short",
            order,
            f"The discount is too short here: a longer horizon agrees with the far-sighted gradient by "
            f"{agreement.value[place]:.2f}, and this run's by {agreement.value[own]:.2f}. "
            f"Try --order {order}, and confirm it with taylorpg study.",
        )
    agrees = agreement.value[own] - agreement.margin[own] > WELL and (gains + margins).max() < 2 * WORTHWHILE
    if agrees or agreement.raw_cosine[own] > SAME:
        return Verdict("long-enough", None, "The discount is long enough here: a longer one would point the same way.")
    return Verdict(
        "cannot-tell",
        None,
        f"These data cannot tell: {agreement.noise[-1]:.0%} of the far-sighted gradient is noise, and no order "
        "agrees with it clearly better than this run's. Raise --steps, or compare orders with taylorpg study.",
    )
