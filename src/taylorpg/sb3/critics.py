"""A model's critic heads with the rule that they serve: an order at a fixed γ, or the trainer's automatic horizon."""

import contextlib
import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
from jaxtyping import Float
from threadpoolctl import threadpool_limits

from taylorpg.errors import SettingError
from taylorpg.estimators import advantages
from taylorpg.estimators.ladder import RUNGS
from taylorpg.expansion import Expansion
from taylorpg.sb3.heads import CriticHeads, set_layer
from taylorpg.sb3.reading import Reader
from taylorpg.sb3.saturation import saturation_cost
from taylorpg.sb3.saving import as_tensors, from_tensors, migrate_ladder
from taylorpg.settings import Settings
from taylorpg.targets.automatic import AutomaticDiscount, nearest_rung
from taylorpg.targets.rule import Experience, breaks, critic_metrics

ByHead = Float[np.ndarray, "time envs heads"]


class Critic(ABC):
    def __init__(self, model: Any, count: int) -> None:
        self._model, self.heads = model, CriticHeads(model.policy, count)
        self._metrics: dict[str, float] = {}
        self.returns: np.ndarray | None = None
        """As `estimate` left them in the buffer."""

    @property
    @abstractmethod
    def horizon(self) -> float: ...

    @abstractmethod
    def estimate(self, dones: np.ndarray, steps: Any) -> None:
        """Fill in the model's buffer."""

    @abstractmethod
    def take_edits(self, returns: Float[np.ndarray, "time envs"]) -> None:
        """The buffer's returns, which a callback has changed since `estimate`."""

    @abstractmethod
    def _hand_back(self) -> None:
        """After an update, give the policy's own value layer what the heads have learnt."""

    def start_rollout(self) -> None:
        self._finals: dict[tuple[int, int], Any] = {}

    def note_step(self, infos: list[dict[str, Any]], dones: np.ndarray) -> None:
        for env in np.flatnonzero(dones).tolist():
            final = infos[env].get("terminal_observation")
            if final is not None and infos[env].get("TimeLimit.truncated"):
                self._finals[self._model.rollout_buffer.pos, env] = copy.deepcopy(final)

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        with self.heads.training_for(self._model.policy):
            yield
        self._hand_back()
        for name, value in self._metrics.items():
            self._model.logger.record(f"train/{name}", value)

    def saved(self) -> dict[str, Any]:
        return {"heads": self.heads.saved()}

    def restore(self, saved: dict[str, Any] | None) -> None:
        """Heads that were saved for another rule, or not at all, start afresh."""
        self.heads = CriticHeads(self._model.policy, len(self.heads.bias))
        if self._fits(saved):
            assert saved
            self.heads.restore(saved["heads"])

    def _fits(self, saved: dict[str, Any] | None) -> bool:
        return bool(
            saved
            and ("ladder" in saved) == ("ladder" in self.saved())
            and len(saved["heads"]["bias"]) == len(self.heads.bias)
        )

    def experience(self, dones: np.ndarray, steps: Any) -> Experience:
        model, buffer, reader = self._model, self._model.rollout_buffer, Reader(self._model)
        truncated = np.zeros(buffer.rewards.shape, bool)
        for place in self._finals:
            truncated[place] = True
        (features, following), (weights, biases) = reader.critic_features(dones, self._finals), self.heads.arrays
        # SB3 has added γ·V(last observation) to a truncated step's reward, and marked the step terminal.
        own_weights, own_bias = self.own_layer()
        rewards = buffer.rewards - model.gamma * truncated * (following @ own_weights + own_bias)[..., 0].astype(float)
        terminated = np.vstack([buffer.episode_starts[1:], dones]).astype(bool) & ~truncated
        finals = following[breaks(terminated | truncated)]
        progress = min(1 - model._current_progress_remaining, 1)
        return Experience(
            rewards,
            terminated,
            truncated,
            steps,
            features @ weights + biases,
            finals @ weights + biases,
            features,
            finals,
            weights,
            None,
            progress,
            reader.linearised,
        )

    def own_layer(self) -> tuple[Float[np.ndarray, "features 1"], Float[np.ndarray, " 1"]]:
        layer = self._model.policy.value_net
        return layer.weight.detach().cpu().numpy().T, layer.bias.detach().cpu().numpy()

    def _fill(self, advantage: Float[np.ndarray, "time envs"], values: ByHead, targets: ByHead, shown: int) -> None:
        """SB3's own explained variance is that of the head `shown`."""
        buffer = self._model.rollout_buffer
        values, targets = values.astype(np.float32), targets.astype(np.float32)
        buffer.advantages, buffer.values, buffer.returns = (
            advantage.astype(np.float32),
            values[..., shown],
            targets[..., shown],
        )
        buffer.head_values, buffer.head_targets = map(buffer.swap_and_flatten, (values, targets))
        self.returns = buffer.returns.copy()


class OrderCritic(Critic):
    """Head 0 is the policy's own value."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, model.order + 1)

    @property
    def horizon(self) -> float:
        return self._model.expansion.horizon

    def estimate(self, dones: np.ndarray, steps: Any) -> None:
        model, (weights, biases) = self._model, self.heads.arrays
        weights[:, :1], biases[:1] = self.own_layer()
        set_layer(self.heads, weights, biases)
        seen, used = self.experience(dones, steps), slice(model.expansion.order + 1)
        found = advantages(
            model.expansion,
            model.gae_lambda,
            rewards=seen.rewards,
            terminated=seen.terminated,
            truncated=seen.truncated,
            values=seen.values[..., used],
            next_values=seen.next_values()[..., used],
        )
        targets = seen.values.copy()
        targets[..., used] = found.targets
        self._fill(found.advantages, seen.values, targets, 0)
        model.rollout_buffer.higher_terms = model.rollout_buffer.swap_and_flatten(found.terms.astype(np.float32))[:, 1:]
        self._metrics = {k: v for k, v in critic_metrics(seen.values, targets).items() if k != "value_loss"}

    def take_edits(self, returns: Float[np.ndarray, "time envs"]) -> None:
        buffer = self._model.rollout_buffer
        buffer.head_targets[:, :1] = buffer.swap_and_flatten(np.asarray(returns))

    def _hand_back(self) -> None:
        weights, biases = self.heads.arrays
        set_layer(self._model.policy.value_net, weights[:, :1], biases[:1])


class LadderCritic(Critic):
    """The policy's own value is kept at that of the rung nearest to the horizon."""

    def __init__(self, model: Any) -> None:
        super().__init__(model, RUNGS)
        # The trainer's short trace trusts the critic more than the parent's deserves.
        settings = Settings.from_mapping({"lam": model.gae_lambda, "constants": {"short_lam": model.gae_lambda}})
        self._rule = AutomaticDiscount(settings.discount, settings.constants.horizon)
        self._constants = settings.constants.learner
        self.state, self._level = self._rule.initial_state(model.n_envs), 0.0

    @property
    def horizon(self) -> float:
        return self.state.reach

    @property
    def expansion(self) -> Expansion:
        return self._rule.expansion(self.state)

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        model = self._model
        # TRPO would take the cost for a part of its KL.
        is_ppo = hasattr(model, "clip_range")
        progress = min(1 - model._current_progress_remaining, 0.999)
        with (
            super().training(),
            saturation_cost(model.policy, progress, self._constants) if is_ppo else contextlib.nullcontext(),
        ):
            yield

    def start_rollout(self) -> None:
        super().start_rollout()
        self._reward_units: list[float] = []

    def note_step(self, infos: list[dict[str, Any]], dones: np.ndarray) -> None:
        super().note_step(infos, dones)
        # VecNormalize's unit drifts, which over a long horizon would pass for a trend in the rewards.
        normaliser = self._model.get_vec_normalize_env()
        self._reward_units.append(1.0 if normaliser is None else float(normaliser.unnormalize_reward(np.ones(()))))

    def estimate(self, dones: np.ndarray, steps: Any) -> None:
        seen = self.experience(dones, steps)
        rewards = seen.rewards * np.array(self._reward_units)[:, None]
        seen = seen._replace(rewards=rewards, budget=self._model._total_timesteps)
        before = self.state
        # On a busy machine BLAS's threads only wait for each other.
        with threadpool_limits(1, user_api="blas"):
            self.state, targets = self._rule.estimate(before, seen)
        self._level = float(self._rule.plain_values(self.state._replace(scales=before.scales), seen)[0].mean())
        assert targets.head
        set_layer(self.heads, *targets.head)
        values = seen.features @ targets.head[0] + targets.head[1]
        self._fill(targets.advantages, values, targets.values, nearest_rung(self.state))
        self._metrics = {k: v for k, v in targets.metrics.items() if k.startswith("explained")}

    def _hand_back(self) -> None:
        rung, (weights, biases), unit = [nearest_rung(self.state)], self.heads.arrays, self._reward_units[-1]
        scale = self.state.scales[rung]
        set_layer(
            self._model.policy.value_net, weights[:, rung] * scale / unit, (biases[rung] * scale + self._level) / unit
        )

    def take_edits(self, returns: Float[np.ndarray, "time envs"]) -> None:
        raise SettingError(
            "A callback changed rollout_buffer.returns, but the automatic horizon has a return for each of its "
            "discounts. Change the rewards in a wrapper, or give gamma."
        )

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"ladder": as_tensors(self.state)}

    def restore(self, saved: dict[str, Any] | None) -> None:
        super().restore(saved)
        self.state = self._rule.initial_state(self._model.n_envs)
        if saved and self._fits(saved):
            self.state = from_tensors(self.state, migrate_ladder(saved["ladder"]))
