"""The additions that PPO and TRPO share. Collection and training remain SB3's own code."""

from typing import Any

import numpy as np
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import explained_variance, obs_as_tensor

from taylorpg.errors import TaylorPGError
from taylorpg.estimators import Weighting
from taylorpg.expansion import DEFAULT_ORDER, Expansion, default_gamma_prime
from taylorpg.sb3.buffer import TaylorBuffer, as_taylor_buffer
from taylorpg.sb3.heads import all_heads, make_heads

_ROWS_AT_ONCE = 256


class TaylorAlgorithm(OnPolicyAlgorithm):
    """Goes before an on-policy algorithm in a class's bases.

    Args:
        gamma_prime: γ', the discount to reach for. Default: 1, or 1 − 1/T for a short task or a weighting.
        order: K. Default: 1. Order 0 with uniform weighting is the parent, exactly.
        weighting: uniform, gamma, gamma-prime, taylor or full.
        weight_order: The order of weighting taylor. Default: 100.
    """

    rollout_buffer: TaylorBuffer
    normalize_advantage: bool

    def __init__(
        self,
        *args: Any,
        gamma_prime: float | None = None,
        order: int | None = None,
        weighting: str = "uniform",
        weight_order: int | None = None,
        **kwargs: Any,
    ) -> None:
        self.gamma_prime, self.weighting, self.weight_order = gamma_prime, weighting, weight_order
        self.order, self._order_given = DEFAULT_ORDER if order is None else order, bool(order)
        self._episode_steps = np.zeros(0, int)
        self._weight_sum, self._weight_count = 0.0, 0
        super().__init__(*args, **kwargs)

    @property
    def expansion(self) -> Expansion:
        return Expansion(self.gamma, self._gamma_prime(), self.order)

    def _gamma_prime(self) -> float:
        if self.gamma_prime is not None:
            return self.gamma_prime
        if self.num_timesteps:
            # Only 0.2.0 saved a model without its γ', and this is the one that it had.
            return max(self.gamma, 0.999)
        # A TimeLimit round a task that has no spec keeps its number nowhere public.
        name = "_max_episode_steps"
        limits = self.env.get_attr(name) if self.env is not None and self.env.has_attr(name) else []
        limit = max(filter(None, limits), default=None)
        return default_gamma_prime(
            self.gamma, limit, order_given=self._order_given, weighted=self.weighting != "uniform"
        )

    def _setup_model(self) -> None:
        self.gamma_prime = self._gamma_prime()
        # Refuses impossible settings before anything is built.
        self._step_weighting()
        super()._setup_model()
        self.critic_heads = make_heads(self.policy, self.order) if self.order else None
        self.rollout_buffer = as_taylor_buffer(self.rollout_buffer, self.order)
        self.rollout_buffer.evaluate_rollout = self._evaluate_rollout
        if len(self._episode_steps) != self.n_envs:
            self._episode_steps = np.zeros(self.n_envs, int)

    def collect_rollouts(self, env: Any, callback: Any, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        rollout_buffer.start_rollout(self.expansion)
        if not super().collect_rollouts(env, callback, rollout_buffer, n_rollout_steps):
            return False
        rollout_buffer.weights = self._weights(rollout_buffer.episode_starts)
        return True

    def train(self) -> None:
        buffer, normalise = self.rollout_buffer, self.normalize_advantage
        # SB3 would normalise after the weighting. The buffer does it before.
        buffer.normalise, self.normalize_advantage = normalise, normalise and buffer.weights is None
        try:
            with all_heads(self.policy, self.critic_heads):
                super().train()
        finally:
            self.normalize_advantage = normalise
        for head in range(self.order):
            fit = explained_variance(buffer.higher_values[:, head], buffer.higher_returns[:, head])
            self.logger.record(f"train/explained_variance_{head + 1}", fit)
        self.logger.record("train/effective_horizon", self.expansion.horizon)

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        if (
            self.order
            and exact_match
            and isinstance(load_path_or_dict, dict)
            and "critic_heads" not in load_path_or_dict
        ):
            # Not a ValueError or RuntimeError, which `load` takes for a file from an old SB3.
            raise TaylorPGError(
                "These parameters have no critic heads above order 0. Load them with the class that saved them, "
                "and copy the policy into a new model: new.policy.load_state_dict(old.policy.state_dict())"
            )
        super().set_parameters(load_path_or_dict, exact_match, device)

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        """SB3 calls this on every step, and it is the last place in which a truncation can be seen."""
        super()._update_info_buffer(infos, dones)
        if not self.order:
            return
        buffer = self.rollout_buffer
        for env in np.flatnonzero(dones):
            final = infos[env].get("terminal_observation")
            if final is not None and infos[env].get("TimeLimit.truncated"):
                buffer.truncated[buffer.pos, env] = True
                buffer.final_heads[buffer.pos, env] = self._heads(self.policy.obs_to_tensor(final)[0])[0]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        modules, tensors = super()._get_torch_save_params()
        return [*modules, "critic_heads"] if self.order else modules, tensors

    def _heads(self, observations: Any) -> np.ndarray:
        with torch.no_grad(), all_heads(self.policy, self.critic_heads):
            return self.policy.predict_values(observations).cpu().numpy().reshape(-1, self.order + 1)

    def _evaluate_rollout(self) -> np.ndarray:
        buffer = self.rollout_buffer
        stored: Any = buffer.observations
        steps = max(1, _ROWS_AT_ONCE // self.n_envs)

        def rows(array: np.ndarray, start: int) -> np.ndarray:
            return array[start : start + steps].reshape(-1, *array.shape[2:])

        chunks = [
            {key: rows(array, start) for key, array in stored.items()}
            if isinstance(stored, dict)
            else rows(stored, start)
            for start in range(0, buffer.buffer_size, steps)
        ]
        heads = [self._heads(obs_as_tensor(chunk, self.device)) for chunk in (*chunks, self._last_obs)]  # type: ignore[arg-type]
        return np.concatenate(heads).reshape(buffer.buffer_size + 1, self.n_envs, -1)

    def _step_weighting(self) -> Weighting:
        return Weighting(self.weighting, self.expansion, self.weight_order)

    def _weights(self, episode_starts: np.ndarray) -> np.ndarray | None:
        """Each sample's weights, in the buffer's flat order and with mean 1 over all of training."""
        if self.weighting == "uniform":
            return None
        steps = np.empty(episode_starts.shape, int)
        for row, starts in enumerate(episode_starts):
            steps[row] = self._episode_steps = np.where(starts, 0, self._episode_steps + 1)
        weights = self._step_weighting()(steps)
        self._weight_sum += float(weights[..., 0].sum())
        self._weight_count += steps.size
        return self.rollout_buffer.swap_and_flatten(weights * self._weight_count / self._weight_sum).astype(np.float32)
