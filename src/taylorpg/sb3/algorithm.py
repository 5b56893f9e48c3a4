"""The additions that all four algorithms share. Collection and training remain SB3's own code."""

import contextlib
import inspect
from typing import Any

import numpy as np
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file

from taylorpg.errors import SettingError
from taylorpg.estimators import Weighting
from taylorpg.expansion import DEFAULT_GAMMA, Expansion
from taylorpg.sb3.buffer import TaylorBuffer, as_taylor_buffer
from taylorpg.sb3.critics import Critic, LadderCritic, OrderCritic
from taylorpg.sb3.reading import Reader
from taylorpg.sb3.saving import KEY, OPTIMISER, migrate_parameters
from taylorpg.settings import AUTO, DiscountSettings
from taylorpg.settings.groups import FIXING_SETTINGS


class TaylorAlgorithm(OnPolicyAlgorithm):
    """Goes before an on-policy algorithm in a class's bases.

    Without `gamma` or any of these, the horizon is automatic.

    Args:
        gamma_prime: γ', the discount to reach for. Default: 1, or 1 − 1/T for a short task or a weighting.
        order: K. Default: 1. Order 0 with uniform weighting is the parent, exactly.
        weighting: uniform (the default), gamma, gamma-prime, taylor or full.
        weight_order: The order of weighting taylor. Default: 100.
    """

    rollout_buffer: TaylorBuffer
    normalize_advantage: bool
    critic: Critic | None

    def __init__(
        self,
        *args: Any,
        gamma_prime: float | None = None,
        order: int | None = None,
        weighting: str | None = None,
        weight_order: int | None = None,
        **kwargs: Any,
    ) -> None:
        given = inspect.signature(super().__init__).bind_partial(*args, **kwargs).arguments
        is_fixed = any(value is not None for value in (gamma_prime, order, weighting, weight_order))
        if isinstance(kwargs.get("gamma"), str) and kwargs["gamma"] == AUTO:
            if is_fixed:
                raise SettingError('gamma_prime, order and weighting belong to a fixed discount. Drop gamma="auto".')
            del kwargs["gamma"], given["gamma"]
        if gamma_prime is not None:
            Expansion(given.get("gamma", DEFAULT_GAMMA), gamma_prime, 0)
        self.automatic = not is_fixed and "gamma" not in given
        self.gamma_prime, self.order = gamma_prime, order
        self.weighting, self.weight_order = weighting or "uniform", weight_order
        self._episode_steps = np.zeros(0, int)
        self._weight_sum, self._weight_count = 0.0, 0
        super().__init__(*args, **kwargs)

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Any:
        changed = kwargs.keys() | (kwargs.get("custom_objects") or {}).keys()
        if changed.intersection({"gamma", *FIXING_SETTINGS}):
            kwargs["automatic"] = False
        return super().load(*args, **kwargs)

    @property
    def expansion(self) -> Expansion:
        """The discount curve in use, or if the horizon is automatic, the plain one nearest to it."""
        if isinstance(self.critic, LadderCritic):
            return self.critic.expansion
        # γ may have been raised since γ' was chosen, and at 1 it leaves nothing to reach for.
        return Expansion(self.gamma, max(self.gamma, self.gamma_prime or 0), (self.order or 0) * (self.gamma < 1))

    def _setup_model(self) -> None:
        # A file of the parent's, or of 0.2.0, does not say whether it is automatic.
        self.automatic = self.automatic and self.order is None and self.gamma == DEFAULT_GAMMA
        self.critic = None
        if not self.automatic:
            self._fix_discount()
        super()._setup_model()
        has_heads = self.automatic or bool(self.order)
        self.rollout_buffer = as_taylor_buffer(self.rollout_buffer, has_heads)
        if has_heads:
            Reader(self).require_linear_critic()
            self.critic = LadderCritic(self) if self.automatic else OrderCritic(self)
            self.rollout_buffer.estimate = self._estimate
        if len(self._episode_steps) != self.n_envs:
            self._episode_steps = np.zeros(self.n_envs, int)

    def _fix_discount(self) -> None:
        """Fill in the order and γ', and refuse impossible settings before anything is built."""
        if self.gamma_prime is None and self.order is not None and self.num_timesteps:
            # Only 0.2.0 saved a model with an order and without its γ', and this is the one that it had.
            self.gamma_prime = max(self.gamma, 0.999)
        # A loaded model's γ may have been raised past its γ', and at 1 it leaves nothing to reach for.
        settings = DiscountSettings(
            gamma=self.gamma,
            gamma_prime=None if self.gamma_prime is None else max(self.gamma, self.gamma_prime),
            order=0 if self.gamma == 1 else self.order,
            weighting=self.weighting,
            weight_order=self.weight_order,
        ).for_time_limit(self._time_limit())
        self.gamma_prime = settings.gamma_prime if self.gamma_prime is None else self.gamma_prime
        self.order = settings.order if self.order is None else self.order

    def _time_limit(self) -> int | None:
        # A TimeLimit round a task that has no spec keeps its number nowhere public, and a VecEnv need not answer.
        name = "_max_episode_steps"
        with contextlib.suppress(Exception):
            if self.env is not None and self.env.has_attr(name):
                return max(map(int, filter(None, self.env.get_attr(name))))
        return None

    def collect_rollouts(self, env: Any, callback: Any, rollout_buffer: Any, *args: Any, **kwargs: Any) -> bool:
        if self.critic:
            self.critic.start_rollout()
        if not super().collect_rollouts(env, callback, rollout_buffer, *args, **kwargs):
            return False
        estimated = self.critic.returns if self.critic else None
        if self.critic and estimated is not None and not np.array_equal(rollout_buffer.returns, estimated, True):
            self.critic.take_edits(rollout_buffer.returns)
        rollout_buffer.weights = self._weights(rollout_buffer.episode_starts)
        return True

    def train(self) -> None:
        buffer, normalise = self.rollout_buffer, self.normalize_advantage
        # SB3 would normalise after the weighting. The buffer does it before.
        buffer.normalise, self.normalize_advantage = normalise, normalise and buffer.weights is None
        try:
            with self.critic.training() if self.critic else contextlib.nullcontext():
                super().train()
        finally:
            self.normalize_advantage = normalise
        with contextlib.suppress(SettingError):
            self.logger.record("train/effective_horizon", (self.critic or self.expansion).horizon)

    def get_parameters(self) -> dict[str, dict]:
        parameters = super().get_parameters()
        if self.critic:
            parameters[OPTIMISER][KEY] = self.critic.saved()
        return parameters

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        parameters = load_path_or_dict
        if not isinstance(parameters, dict):
            parameters = load_from_zip_file(parameters, device=device, load_data=False)[1]
        parameters = migrate_parameters(parameters, self.policy)
        super().set_parameters(parameters, exact_match, device)
        if self.critic and OPTIMISER in parameters:
            self.critic.restore(parameters[OPTIMISER].get(KEY))

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "critic"]

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        """SB3 calls this on every step, and it is the last place in which a truncation can be seen."""
        super()._update_info_buffer(infos, dones)
        if self.critic:
            self.critic.note_step(infos, dones)

    def _estimate(self, dones: np.ndarray) -> None:
        assert self.critic
        self.critic.estimate(dones, self.episode_steps(self.rollout_buffer.episode_starts) if self.automatic else None)

    def _step_weighting(self) -> Weighting:
        return Weighting(self.weighting, self.expansion, self.weight_order)

    def episode_steps(self, episode_starts: np.ndarray) -> np.ndarray:
        """Each step's place in its episode. This moves the clocks on, so it is called once for a rollout."""
        steps = np.empty(episode_starts.shape, int)
        for row, starts in enumerate(episode_starts):
            steps[row] = self._episode_steps = np.where(starts, 0, self._episode_steps + 1)
        return steps

    def _weights(self, episode_starts: np.ndarray) -> np.ndarray | None:
        """Each sample's weights, in the buffer's flat order and with mean 1 over all of training."""
        if self.weighting == "uniform":
            return None
        weights = self._step_weighting()(self.episode_steps(episode_starts))
        self._weight_sum += float(weights[..., 0].sum())
        self._weight_count += episode_starts.size
        return self.rollout_buffer.swap_and_flatten(weights * self._weight_count / self._weight_sum).astype(np.float32)
