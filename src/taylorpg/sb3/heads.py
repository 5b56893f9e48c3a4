"""A critic layer with one output per order, which stands in for the policy's own only while it is needed.

At all other times the policy is an ordinary SB3 policy, whose value is head 0.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from taylorpg.errors import SettingError


def make_heads(policy: Any, order: int) -> torch.nn.Linear:
    """The wider layer, after checking that the policy's values really come from the one it stands in for."""
    needs = (
        f"{type(policy).__name__} cannot be given a critic head per order. It needs `value_net`, an nn.Linear with a "
        "bias and one output, and `predict_values` and `evaluate_actions` must return that layer's output."
    )
    value_net: Any = getattr(policy, "value_net", None)
    if not isinstance(value_net, torch.nn.Linear) or value_net.out_features != 1 or value_net.bias is None:
        raise SettingError(needs)
    heads = torch.nn.Linear(value_net.in_features, order + 1, device=policy.device)
    for parameter in heads.parameters():
        torch.nn.init.zeros_(parameter)
    policy.set_training_mode(False)
    try:
        with torch.no_grad():
            observation = policy.obs_to_tensor(policy.observation_space.sample())[0]
            action = policy(observation, deterministic=True)[0]
            with all_heads(policy, heads):
                values = policy.predict_values(observation), policy.evaluate_actions(observation, action)[0]
    except (TypeError, ValueError, RuntimeError) as error:
        raise SettingError(f"{needs} Trying them gave: {error}") from error
    if any(value.numel() != order + 1 for value in values):
        raise SettingError(needs)
    return heads


@contextlib.contextmanager
def all_heads(policy: Any, heads: torch.nn.Linear | None) -> Iterator[None]:
    """Within this the policy's values are [B, K + 1], and from now on its optimiser trains all heads."""
    if heads is None:
        yield
        return
    own = policy.value_net
    wider = dict(zip(own.parameters(), heads.parameters(), strict=True))
    for group in policy.optimizer.param_groups:
        group["params"][:] = [wider.get(parameter, parameter) for parameter in group["params"]]
    for narrow, wide in wider.items():
        wide.data[:1] = narrow.data
    policy.value_net = heads
    try:
        yield
    finally:
        policy.value_net = own
        for narrow, wide in wider.items():
            narrow.data[:] = wide.data[:1]
