"""What a policy's last layers read and give, over a whole rollout buffer."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from jaxtyping import Float
from sb3_contrib.common.recurrent.type_aliases import RNNStates
from stable_baselines3.common.utils import obs_as_tensor

from taylorpg.errors import SettingError
from taylorpg.sb3.heads import standing_in

_ROWS_AT_ONCE = 256


class Reader:
    def __init__(self, model: Any) -> None:
        self._model, self._policy, self._buffer = model, model.policy, model.rollout_buffer
        self._is_recurrent = hasattr(self._buffer, "hidden_states_vf")

    def require_linear_critic(self) -> None:
        """That the policy's values really come from the layer that the heads stand in for."""
        policy = self._policy
        needs = (
            f"{type(policy).__name__} cannot be given more critic heads. It needs `value_net`, an nn.Linear with a "
            "bias and one output, and `predict_values` and `evaluate_actions` must return that layer's output. "
            "Or use order=0."
        )
        layer: Any = getattr(policy, "value_net", None)
        if not isinstance(layer, torch.nn.Linear) or layer.out_features != 1 or layer.bias is None:
            raise SettingError(needs)
        policy.set_training_mode(False)
        try:
            features = self._units(self._observations(slice(0, 1)), slice(0, 1))
        except (TypeError, ValueError, RuntimeError) as error:
            raise SettingError(f"{needs} Trying them gave: {error}") from error
        if features.shape != (self._buffer.n_envs, layer.in_features):
            raise SettingError(needs)

    def critic_features(
        self, dones: np.ndarray, finals: dict[tuple[int, int], Any]
    ) -> tuple[Float[np.ndarray, "time envs features"], Float[np.ndarray, "time envs features"]]:
        """Before and after each step. `finals` has the last observation of each step and env that was truncated."""
        policy, length, envs = self._policy, self._buffer.buffer_size, self._buffer.n_envs
        chunks = [self._units(self._observations(steps), steps) for steps in self._chunks()]
        last = obs_as_tensor(self._model._last_obs, policy.device)
        features = np.concatenate([*chunks, self._units(last, length, dones)]).reshape(length + 1, envs, -1)
        following = features[1:].copy()
        for (t, env), final in finals.items():
            following[t, env] = self._units(policy.obs_to_tensor(final)[0], t + 1, np.zeros(1), slice(env, env + 1))[0]
        return features[:-1], following

    def linearised(self) -> tuple[Float[np.ndarray, "time envs inputs"], Float[np.ndarray, "time envs outputs"]]:
        """What the actor's last layer reads, and each log-probability's gradient in its outputs."""
        policy, buffer, seen, gradients = self._policy, self._buffer, [], []

        def cut_the_graph(layer: Any, inputs: Any, outputs: torch.Tensor) -> torch.Tensor:
            seen.append((inputs[0].detach(), outputs.detach().requires_grad_()))
            return seen[-1][1]

        with policy.action_net.register_forward_hook(cut_the_graph), torch.enable_grad():
            for steps in self._chunks():
                actions, others = self._rows(buffer.actions[steps].astype(np.float32)), []
                if isinstance(buffer.action_space, spaces.Discrete):
                    actions = actions.long().flatten()
                if self._is_recurrent:
                    memories = RNNStates(self._memory("pi", steps), self._memory("vf", steps))
                    others = [memories, self._rows(buffer.episode_starts[steps])]
                elif hasattr(buffer, "action_masks"):
                    others = [self._rows(buffer.action_masks[steps])]
                log_probs = policy.evaluate_actions(self._observations(steps), actions, *others)[1]
                gradients += torch.autograd.grad(log_probs.sum(), seen[-1][1])
        inputs, scores = (torch.cat(x).cpu().numpy() for x in ([features for features, _ in seen], gradients))
        return inputs.reshape(*buffer.rewards.shape, -1), scores.reshape(*buffer.rewards.shape, -1)

    def _chunks(self) -> Iterator[slice]:
        steps = max(1, _ROWS_AT_ONCE // self._buffer.n_envs)
        return (slice(start, start + steps) for start in range(0, self._buffer.buffer_size, steps))

    def _rows(self, array: np.ndarray) -> torch.Tensor:
        return torch.as_tensor(array.reshape(-1, *array.shape[2:]), device=self._policy.device)

    def _observations(self, steps: slice) -> Any:
        stored = self._buffer.observations
        if isinstance(stored, dict):
            return {key: self._rows(array[steps]) for key, array in stored.items()}
        return self._rows(stored[steps])

    def _memory(self, network: str, steps: slice | int) -> tuple[torch.Tensor, ...]:
        """The LSTM's states before those steps, each [layers, rows, units]. The step after the last counts too."""
        if steps == self._buffer.buffer_size:
            return getattr(self._model._last_lstm_states, network)
        steps = steps if isinstance(steps, slice) else slice(steps, steps + 1)
        states = (getattr(self._buffer, f"{kind}_states_{network}")[steps] for kind in ("hidden", "cell"))
        return tuple(self._rows(state.swapaxes(1, 2)).swapaxes(0, 1).contiguous() for state in states)

    def _units(
        self, observations: Any, steps: slice | int, starts: np.ndarray | None = None, envs: slice = slice(None)
    ) -> Float[np.ndarray, "rows features"]:
        others: list[Any] = []
        if self._is_recurrent:
            starts = self._buffer.episode_starts[steps] if starts is None else starts[None]
            memory = tuple(state[:, envs].contiguous() for state in self._memory("vf", steps))
            others = [memory, self._rows(starts.astype(np.float32))]
        with torch.no_grad(), standing_in(self._policy, torch.nn.Identity()):
            return self._policy.predict_values(observations, *others).cpu().numpy()
