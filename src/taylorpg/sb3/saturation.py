"""The trainer's small cost on a saturated policy, added to the gradient that the parent's loss gives."""

import functools
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from taylorpg.settings import LearnerConstants


def saturation_cost(policy: Any, progress: float, constants: LearnerConstants) -> Any:
    """A context for one update."""
    space = policy.action_space
    if not isinstance(space, spaces.Box):
        bounds = np.array([-1, 1]) * constants.logit_bound(progress)
    elif policy.squash_output:
        bounds = np.array([-np.inf, np.inf])
    else:
        low, high = space.low.ravel().astype(float), space.high.ravel().astype(float)
        margin = constants.mean_margin * (high - low) / 2
        bounds = np.array([low - margin, high + margin])
    return policy.action_net.register_forward_hook(functools.partial(_add_cost, constants.saturation_cost, bounds))


def _add_cost(cost: float, bounds: np.ndarray, layer: Any, inputs: Any, outputs: torch.Tensor) -> None:
    if outputs.requires_grad:
        excess = outputs.detach() - outputs.detach().clamp(*outputs.new_tensor(bounds))
        outputs.register_hook(lambda gradient: gradient.add(excess, alpha=2 * cost / len(excess)))
