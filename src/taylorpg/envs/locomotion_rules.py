"""What each of Gymnasium's locomotion tasks observes, pays and ends on, for many environments at once.

Results must equal Gymnasium's to the last bit, so the arithmetic keeps its order and float types.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

# Either handled here, or of concern only to the model, its reset or its camera.
KNOWN_KEYWORDS = frozenset(
    "forward_reward_weight ctrl_cost_weight contact_cost_weight contact_force_range healthy_reward healthy_z_range "  # noqa: SIM905
    "healthy_angle_range healthy_state_range terminate_when_unhealthy exclude_current_positions_from_observation "
    "include_cinert_in_observation include_cvel_in_observation include_qfrc_actuator_in_observation "
    "include_cfrc_ext_in_observation contact_cost_range reset_noise_scale frame_skip xml_file "
    "default_camera_config".split()
)

Positions = Float[np.ndarray, "envs nq"]
Velocities = Float[np.ndarray, "envs nv"]
Keywords = Mapping[str, Any]
Fields = Mapping[str, Float[np.ndarray, "envs ... size"]]
"""Arrays of MuJoCo's data, by name."""


class Body(NamedTuple):
    """What a task in three dimensions reads from those."""

    x: Float[np.ndarray, " envs"]
    contact_costs: Float[np.ndarray, " envs"]
    felt: list[Float[np.ndarray, "envs entries"]]


def _within(values: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    return (bounds[0] < values) & (values < bounds[1])


def _walker_stands(qpos: Positions, qvel: Velocities, given: Keywords) -> Bool[np.ndarray, " envs"]:
    return _within(qpos[:, 1], given["healthy_z_range"]) & _within(qpos[:, 2], given["healthy_angle_range"])


def _hopper_stands(qpos: Positions, qvel: Velocities, given: Keywords) -> Bool[np.ndarray, " envs"]:
    bounded = _within(np.concatenate([qpos[:, 2:], qvel], axis=1), given["healthy_state_range"]).all(axis=1)
    return bounded & _walker_stands(qpos, qvel, given)


def _ant_stands(qpos: Positions, qvel: Velocities, given: Keywords) -> Bool[np.ndarray, " envs"]:
    finite, (low, high) = np.isfinite(np.concatenate([qpos, qvel], axis=1)).all(axis=1), given["healthy_z_range"]
    return finite & (qpos[:, 2] >= low) & (qpos[:, 2] <= high)


def _humanoid_stands(qpos: Positions, qvel: Velocities, given: Keywords) -> Bool[np.ndarray, " envs"]:
    return _within(qpos[:, 2], given["healthy_z_range"])


def _rows(array: Float[np.ndarray, "envs ... size"]) -> Float[np.ndarray, "envs entries"]:
    return array.reshape(len(array), -1)


def _ant_body(model: Any, fields: Fields, given: Keywords) -> Body:
    forces = _rows(fields["cfrc_ext"]).clip(*given["contact_force_range"])
    costs = given["contact_cost_weight"] * np.square(forces).sum(axis=1)
    return Body(fields["xpos"][:, 1, 0], costs, [forces[:, 6:]] if given["include_cfrc_ext_in_observation"] else [])


def _humanoid_body(model: Any, fields: Fields, given: Keywords) -> Body:
    centres = np.einsum("b,nbj->nj", model.body_mass, fields["xipos"]) / model.body_mass.sum()
    costs = given["contact_cost_weight"] * np.square(_rows(fields["cfrc_ext"])).sum(axis=1)
    # The world's body, and the joint that frees the torso, are left out.
    skipped = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}
    felt = [
        _rows(fields[name][:, first:]) for name, first in skipped.items() if given[f"include_{name}_in_observation"]
    ]
    return Body(centres[:, 0], costs.clip(*given["contact_cost_range"]), felt)


@dataclass(frozen=True)
class Rules:
    hidden_positions: int
    healthy: Callable[[Positions, Velocities, Keywords], np.ndarray] | None = None
    max_velocity: float | None = None
    body: Callable[[Any, Fields, Keywords], Body] | None = None
    fields: tuple[str, ...] = ()
    """Those that `body` reads."""
    costs_controls: bool = False
    """Whether the cost is that of MuJoCo's controls, which are in double precision, or that of the action."""


RULES = {
    "gymnasium.envs.mujoco.swimmer_v5:SwimmerEnv": Rules(2),
    "gymnasium.envs.mujoco.half_cheetah_v5:HalfCheetahEnv": Rules(1),
    "gymnasium.envs.mujoco.hopper_v5:HopperEnv": Rules(1, _hopper_stands, max_velocity=10.0),
    "gymnasium.envs.mujoco.walker2d_v5:Walker2dEnv": Rules(1, _walker_stands, max_velocity=10.0),
    "gymnasium.envs.mujoco.ant_v5:AntEnv": Rules(2, _ant_stands, body=_ant_body, fields=("xpos", "cfrc_ext")),
    "gymnasium.envs.mujoco.humanoid_v5:HumanoidEnv": Rules(
        2,
        _humanoid_stands,
        body=_humanoid_body,
        fields=("xipos", "cinert", "cvel", "qfrc_actuator", "cfrc_ext"),
        costs_controls=True,
    ),
}
