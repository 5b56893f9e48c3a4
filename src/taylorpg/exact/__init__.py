"""The expansion, exactly and in float64, on any finite MDP. docs/theory.md has the formulas."""

from taylorpg.exact.dual import dual_weights, occupancy, taylor_visitation, visitation
from taylorpg.exact.examples import delayed_chain, growing_prize, random_mdp
from taylorpg.exact.gradients import UPDATES, gradient, remainder, softmax
from taylorpg.exact.mdp import MDP
from taylorpg.exact.sampling import Trajectories, sampled_gradients, sampled_returns, trajectories
from taylorpg.exact.values import (
    error_bound,
    finite_horizon_value,
    heads,
    q_residual,
    q_terms,
    q_value,
    residual,
    smallest_order,
    taylor_q_value,
    taylor_value,
    terms,
    value,
    value_as_reward,
)

__all__ = [
    "MDP", "UPDATES", "Trajectories", "delayed_chain", "dual_weights", "error_bound", "finite_horizon_value",
    "gradient", "growing_prize", "heads", "occupancy", "q_residual", "q_terms", "q_value", "random_mdp",
    "remainder", "residual", "sampled_gradients", "sampled_returns", "smallest_order", "softmax",
    "taylor_q_value", "taylor_value", "taylor_visitation", "terms", "trajectories", "value",
    "value_as_reward", "visitation",
]  # fmt: skip
