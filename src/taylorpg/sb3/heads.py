"""A critic layer with an output for each order or rung, which stands in for the policy's own only during an update.

At all other times the policy and its optimiser are just as the parent has them.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from jaxtyping import Float


@contextlib.contextmanager
def standing_in(policy: Any, layer: torch.nn.Module) -> Iterator[None]:
    """Within this the policy's values are that layer's outputs."""
    own, policy.value_net = policy.value_net, layer
    try:
        yield
    finally:
        policy.value_net = own


class _Rows(torch.Tensor):
    """SB3 flattens values before it compares them with returns. These stay a row for each sample."""

    def flatten(self) -> torch.Tensor:
        return self.as_subclass(torch.Tensor)


class CriticHeads(torch.nn.Module):
    """Not an nn.Linear, whose random start would move the user's seeded stream."""

    def __init__(self, policy: Any, count: int) -> None:
        super().__init__()
        like = policy.value_net.weight
        self.weight = torch.nn.Parameter(like.new_zeros((count, like.shape[1])))
        self.bias = torch.nn.Parameter(like.new_zeros(count))
        self.optimiser_states: list[dict[str, Any]] = [{}, {}]

    def forward(self, units: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.linear(units, self.weight, self.bias).as_subclass(_Rows)

    @property
    def arrays(self) -> tuple[Float[np.ndarray, "units heads"], Float[np.ndarray, " heads"]]:
        return self.weight.detach().cpu().numpy().T.copy(), self.bias.detach().cpu().numpy().copy()

    def saved(self) -> dict[str, Any]:
        return dict(self.state_dict()) | {"optimiser_states": self.optimiser_states}

    def restore(self, saved: dict[str, Any]) -> None:
        self.load_state_dict({name: saved[name] for name in ("weight", "bias")})
        self.optimiser_states = [
            {
                key: value.to(self.weight, copy=True) if getattr(value, "ndim", 0) else value
                for key, value in state.items()
            }
            for state in saved["optimiser_states"]
        ]

    @contextlib.contextmanager
    def training_for(self, policy: Any) -> Iterator[None]:
        """Within this the policy's values are [samples, heads], and its optimiser trains these in place of its own."""
        own, wide, optimiser = list(policy.value_net.parameters()), list(self.parameters()), policy.optimizer
        self.requires_grad_(own[0].requires_grad)
        optimiser.state.update(zip(wide, self.optimiser_states, strict=True))
        _swap(optimiser, own, wide)
        try:
            with standing_in(policy, self):
                yield
        finally:
            _swap(optimiser, wide, own)
            self.optimiser_states = [optimiser.state.pop(parameter) for parameter in wide]


def set_layer(layer: Any, weights: Float[np.ndarray, "units outputs"], biases: Float[np.ndarray, " outputs"]) -> None:
    layer.load_state_dict({"weight": torch.tensor(weights.T), "bias": torch.tensor(biases)})


def _swap(optimiser: Any, old: list[Any], new: list[Any]) -> None:
    replacements = dict(zip(old, new, strict=True))
    for group in optimiser.param_groups:
        group["params"][:] = [replacements.get(parameter, parameter) for parameter in group["params"]]
