"""What a rollout buffer needs beyond SB3's own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer

from taylorpg.errors import SettingError
from taylorpg.estimators import advantages, weighted_advantages
from taylorpg.expansion import Expansion


class TaylorBuffer(RolloutBuffer):
    """Mixed into whichever buffer SB3 or the user chose. `values` and `returns` remain those of head 0.

    The algorithm fills in the attributes below.
    """

    expansion: Expansion
    evaluate_rollout: Callable[[], np.ndarray]
    """All heads at each observation and at the one after the last, [T + 1, N, K + 1]."""
    truncated: np.ndarray
    final_heads: np.ndarray
    """All heads at the last observation of a truncated episode, and 0 on other steps, [T, N, K + 1]."""
    weights: np.ndarray | None = None
    normalise: bool = False

    def start_rollout(self, expansion: Expansion) -> None:
        self.expansion = expansion
        self.truncated = np.zeros((self.buffer_size, self.n_envs), bool)
        self.final_heads = np.zeros((*self.truncated.shape, expansion.order + 1))

    def compute_returns_and_advantage(self, last_values: Any, dones: np.ndarray) -> None:
        if self.expansion.order == 0:
            # The parent's own arithmetic, so that order 0 is the parent to the last bit.
            super().compute_returns_and_advantage(last_values, dones)
            return
        heads = self.evaluate_rollout()
        ended = np.vstack([self.episode_starts[1:], dones]).astype(bool)
        estimate = advantages(
            self.expansion,
            self.gae_lambda,
            # SB3 has added γ·V(last observation) to a truncated step's reward, and marked the step terminal.
            rewards=self.rewards - self.expansion.gamma * self.final_heads[..., 0],
            terminated=ended & ~self.truncated,
            truncated=self.truncated,
            values=heads[:-1],
            next_values=np.where(self.truncated[..., None], self.final_heads, heads[1:]),
        )
        self.advantages = estimate.advantages.astype(np.float32)
        self.returns = estimate.targets[..., 0].astype(np.float32)
        self.higher_values, self.higher_returns, self.higher_terms = (
            self.swap_and_flatten(array[..., 1:].astype(np.float32))
            for array in (heads[:-1], estimate.targets, estimate.terms)
        )

    def _get_samples(self, batch_inds: np.ndarray, env: Any = None) -> Any:
        samples, changes = super()._get_samples(batch_inds, env), {}
        if self.expansion.order:
            # SB3 flattens the values that it compares with these, so its loss averages over the heads.
            changes["old_values"] = np.hstack([self.values[batch_inds], self.higher_values[batch_inds]])
            changes["returns"] = np.hstack([self.returns[batch_inds], self.higher_returns[batch_inds]])
        if self.weights is not None:
            terms = self.advantages[batch_inds]
            if self.expansion.order:
                higher = self.higher_terms[batch_inds]
                terms = np.hstack([terms - higher.sum(axis=1, keepdims=True), higher])
            normalise = self.normalise and len(terms) > 1
            changes["advantages"] = weighted_advantages(terms, self.weights[batch_inds], normalise=normalise)
        return samples._replace(**{name: self.to_torch(array.ravel(), copy=False) for name, array in changes.items()})


def as_taylor_buffer(buffer: RolloutBuffer, order: int) -> Any:
    kind = type(buffer)
    if order and kind.compute_returns_and_advantage is not RolloutBuffer.compute_returns_and_advantage:
        raise SettingError(
            f"{kind.__name__} computes its own advantages, which Taylor advantages would replace. "
            "Remove its compute_returns_and_advantage, or use order=0."
        )
    # Not through rollout_buffer_class, which would turn off SB3's choice of the Dict buffer.
    buffer.__class__ = type(f"Taylor{kind.__name__}", (TaylorBuffer, kind), {})
    return buffer
