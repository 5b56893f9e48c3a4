"""All groups together, to and from the flat names that users write."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from taylorpg.errors import SettingError, suggest
from taylorpg.settings.constants import Constants
from taylorpg.settings.fields import SAC
from taylorpg.settings.groups import (
    SHORTEST_ROLLOUT,
    USUAL_LOG_STD,
    DiscountSettings,
    NetworkSettings,
    OptimiserSettings,
    RunSettings,
    TaskSettings,
)
from taylorpg.settings.long_runs import for_a_long_run
from taylorpg.settings.off_policy import completed_for_sac, with_sac_defaults

_GROUPS: dict[str, Any] = {
    "task": TaskSettings,
    "run": RunSettings,
    "discount": DiscountSettings,
    "optimiser": OptimiserSettings,
    "network": NetworkSettings,
}
FIELDS = {declared.name: declared for group in _GROUPS.values() for declared in fields(group)}

# What Stable-Baselines3 and CleanRL call our settings. The nearest spelling is often another setting altogether.
_OTHER_NAMES = {
    "rollout": ("n_steps", "num_steps"),
    "steps": ("total_timesteps", "timesteps", "n_timesteps", "total_steps"),
    "envs": ("n_envs", "num_envs"),
    "minibatch": ("batch_size", "minibatch_size"),
    "epochs": ("n_epochs", "update_epochs"),
    "lam": ("gae_lambda", "lambda"),
    "clip": ("clip_range", "clip_coef"),
    "entropy_bonus": ("ent_coef",),
    "learning_rate": ("lr",),
    "hidden": ("net_arch", "policy_kwargs"),
    "log_std": ("log_std_init",),
    "tensorboard": ("tensorboard_log",),
    "activation": ("activation_fn",),
    "eval_every": ("eval_freq",),
    "eval_episodes": ("n_eval_episodes",),
    "gamma": ("discount",),
    "replay": ("buffer_size",),
    "warmup": ("learning_starts",),
}


def suggest_setting(name: str, known: Iterable[str] = FIELDS) -> str:
    ours = [own for own, others in _OTHER_NAMES.items() if name in others]
    return f"Here that is called {ours[0]!r}." if ours else suggest(name, known)


@dataclass(frozen=True)
class Settings:
    task: TaskSettings
    run: RunSettings
    discount: DiscountSettings
    optimiser: OptimiserSettings
    network: NetworkSettings

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Settings":
        for key in values:
            if key not in FIELDS:
                raise SettingError(f"Unknown setting {key!r}. {suggest_setting(key)}")
        is_sac = values.get("algo") == SAC
        values = with_sac_defaults(values) if is_sac else values
        groups = {
            name: group(
                **{declared.name: values[declared.name] for declared in fields(group) if declared.name in values}
            )
            for name, group in _GROUPS.items()
        }
        optimiser = groups["optimiser"]
        if is_sac:
            return replace(cls(**groups), optimiser=completed_for_sac(**groups))
        constants = optimiser.with_constants(optimiser.constants).learner
        shortest = max(SHORTEST_ROLLOUT, -(-(optimiser.minibatch or 0) // groups["run"].envs))
        groups["run"] = groups["run"].for_updates(constants.least_updates, shortest)
        groups = for_a_long_run(groups, values)
        # A value that does not follow the task is stored.
        if constants.total_std == math.inf and groups["network"].log_std is None:
            groups["network"] = replace(groups["network"], log_std=USUAL_LOG_STD)
        sequence = groups["network"].recurrent and groups["run"].sequence
        return cls(**groups | {"optimiser": groups["optimiser"].for_rollouts(groups["run"].batch, bool(sequence))})

    def to_mapping(self) -> dict[str, Any]:
        """The settings that have a value, as TOML and JSON can hold them."""
        values = {name: value for group in _GROUPS for name, value in vars(getattr(self, group)).items()}
        values |= {name: values[name] or None for name in ("constants", "limits")}
        return {name: list(v) if isinstance(v, tuple) else v for name, v in values.items() if v is not None}

    @cached_property
    def constants(self) -> Constants:
        return self.optimiser.with_constants(self.optimiser.constants)

    def with_every_constant(self) -> "Settings":
        """As a run stores them, so that a later change of their defaults does not alter it."""
        return self.changed(constants=self.constants.to_mapping())

    def changed(self, **values: Any) -> "Settings":
        return self.from_mapping(self.to_mapping() | values)

    def for_time_limit(self, limit: int | None) -> "Settings":
        return replace(self, discount=self.discount.for_time_limit(limit))

    def describe(self, task: str) -> str:
        return f"{task} with {self.optimiser.algo.upper()}: {self.discount.describe()}"
