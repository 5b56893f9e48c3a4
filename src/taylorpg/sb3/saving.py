"""Our part of a saved model. It rides in the optimiser's state, under a key that PyTorch and the parents pass over."""

from typing import Any

import numpy as np
import torch

KEY, OPTIMISER = "taylorpg", "policy.optimizer"


def as_tensors(state: Any) -> Any:
    """Nested named tuples of arrays as nested dicts of tensors, which load without running code."""
    if isinstance(state, tuple):
        return {name: as_tensors(member) for name, member in state._asdict().items()}  # type: ignore[attr-defined]
    return torch.tensor(np.asarray(state))


def from_tensors(like: Any, saved: Any) -> Any:
    """What was not saved is as in `like`."""
    if isinstance(like, tuple):
        return like._replace(**{k: from_tensors(getattr(like, k), saved[k]) for k in like._fields if k in saved})  # type: ignore[attr-defined]
    return saved.item() if isinstance(like, int) else saved.cpu().numpy().copy()


def migrate_ladder(saved: dict[str, Any]) -> dict[str, Any]:
    """0.3.0 kept the shares at the top, beside evidence of a kind that is no longer used."""
    return saved if "horizon" in saved else saved | {"horizon": {"shares": saved["shares"]}}


def migrate_parameters(parameters: dict[str, Any], policy: Any) -> dict[str, Any]:
    """0.2.0 saved the heads as a module of their own, and their moments in the place of `value_net`'s."""
    if "critic_heads" not in parameters:
        return parameters
    others = dict(parameters)
    heads, optimiser = others.pop("critic_heads"), dict(others.get(OPTIMISER, policy.optimizer.state_dict()))
    trained = [id(parameter) for group in policy.optimizer.param_groups for parameter in group["params"]]
    states = dict(optimiser["state"])
    moments = [states.pop(trained.index(id(parameter)), {}) for parameter in policy.value_net.parameters()]
    ours = {"heads": dict(heads) | {"optimiser_states": moments}}
    return others | {OPTIMISER: optimiser | {"state": states, KEY: ours}}
