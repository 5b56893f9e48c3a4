"""Targets for action values, and the scale on which the critics learn them."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.estimators import heads
from taylorpg.expansion import Expansion
from taylorpg.horizons.gradients import ratio
from taylorpg.learners.descent import Trainable
from taylorpg.learners.off_policy.replay import Sequences
from taylorpg.networks.modules import Network

ByHead = Float[np.ndarray, "time sequences heads"]
_NEWEST_SCALE = 0.3


def q_lambda(discount: Expansion, lam: float, sequences: Sequences, next_values: ByHead) -> ByHead:
    """Peng's Q(λ): G_t = r_t + γ [V(x_{t+1}) + λ (G_{t+1} − V(x_{t+1}))], and likewise for each Taylor head.

    That is the λ-return of the on-policy estimator. V(x_t) cancels in it, so the first row's may be anything.
    """
    return heads.advantages(
        discount,
        lam,
        rewards=sequences.rewards,
        terminated=sequences.terminated,
        truncated=sequences.is_cut,
        values=np.roll(next_values, 1, axis=0),
        next_values=next_values,
    ).targets


class Scale(NamedTuple):
    """PopArt (van Hasselt and others, 2016): a value is level + spread · output."""

    level: Float[np.ndarray, " heads"]
    spread: Float[np.ndarray, " heads"]

    @classmethod
    def first(cls, discount: Expansion, sequences: Sequences) -> "Scale":
        """The constant value that has no mean error, so that an offset in the rewards need not be learnt."""
        lost = 1 - discount.gamma * (1 - sequences.terminated.mean())
        level = sequences.rewards.mean() / lost if lost else 0.0
        return cls(np.full(discount.order + 1, level), np.zeros(discount.order + 1))

    def values(self, outputs: ByHead) -> ByHead:
        return self.level + self.spread * outputs

    def outputs(self, values: ByHead) -> ByHead:
        return ratio(values - self.level, self.spread).astype(np.float32)

    def towards(self, targets: ByHead) -> "Scale":
        level = self.level + _NEWEST_SCALE * (targets.mean((0, 1)) - self.level)
        variance = self.spread**2 + _NEWEST_SCALE * (((targets - level) ** 2).mean((0, 1)) - self.spread**2)
        return Scale(level, np.sqrt(variance))

    def converted(self, critic: Trainable, old: "Scale") -> Trainable:
        """`critic`, which is on the `old` scale, with a head that gives the same values on this one."""

        def with_new_head(network: Network) -> Network:
            weight, bias = network.head
            factor = np.repeat(ratio(old.spread, self.spread), len(bias) // len(self.level))
            bias = (factor * bias).reshape(len(self.level), -1)
            bias[:, 0] += ratio(old.level - self.level, self.spread)
            return network.with_head(factor * weight, bias.ravel())

        assert critic.average
        return critic._replace(network=with_new_head(critic.network), average=with_new_head(critic.average))
