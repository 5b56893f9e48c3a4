"""Every setting of a run. The flags, the TOML keys and the arguments of `train` all come from here."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Real
from typing import Any

import tomli_w

from taylorpg.errors import SettingError, suggest
from taylorpg.estimators import WEIGHTINGS, Heads, Weighting, Window
from taylorpg.expansion import Expansion, default_gamma_prime

MAX_LAYERS = 8
MINIBATCH = 128
SHORT_TASK = 200
AUTO = "auto"
SHORT_LAM, LONG_LAM = 0.8, 0.99


def _setting(default: Any, kind: type, text: str, *limits: Any, only: tuple[str, str] | None = None) -> Any:
    """`limits` are a number's inclusive range or a string's choices; `only` is the choice it belongs to."""
    metadata = {"kind": kind, "help": text, "limits": limits, "only": only}
    return field(default_factory=dict, metadata=metadata) if kind is dict else field(default=default, metadata=metadata)


_WINDOW, _PPO, _TRPO = ("advantage", "window"), ("algo", "ppo"), ("algo", "trpo")


@dataclass(frozen=True)
class Settings:
    """Checked on construction. docs/settings.md describes each."""

    env: str | None = _setting(None, str, "A Gymnasium id, or module:Name-v0.")
    env_kwargs: Mapping[str, Any] = _setting(None, dict, "Keyword arguments for the task.")
    steps: int = _setting(1_000_000, int, "Environment steps, rounded up to whole updates.", 1, 10**12)
    seed: int = _setting(0, int, "The same seed gives the same run.", 0, 2**63 - 1)
    algo: str = _setting("ppo", str, "The policy update.", "ppo", "trpo")

    gamma: float = _setting(0.99, float, "γ, the discount that the critic learns at.", 0, 1)
    gamma_prime: float | None = _setting(
        None,
        float,
        f"γ', the discount to reach for. Default: 1, or 1 − 1/T with a weighting or a time limit T ≤ {SHORT_TASK}.",
        0,
        1,
    )
    order: int = _setting(1, int, "K, the order of the expansion; 0 is ordinary PPO or TRPO.", 0, 1000)
    lam: float | str = _setting(AUTO, float, "λ, as in GAE, or auto to let the run's data choose.", 0, 1)
    advantage: str = _setting("heads", str, "A critic head per order, or the paper's window.", "heads", "window")
    window: int = _setting(10, int, "H, the steps in the window.", 1, 1000, only=_WINDOW)
    eta: float = _setting(0.01, float, "η, the share of the window's term.", 0, 1, only=_WINDOW)
    weighting: str = _setting("uniform", str, "The weight of an episode's step t in the update.", *WEIGHTINGS)
    weight_order: int | None = _setting(None, int, "The order of weighting taylor. Default: 100.", 0, 10**6)
    time_limit: str = _setting("bootstrap", str, "What a time limit means.", "bootstrap", "observe", "terminal")

    envs: int = _setting(8, int, "Copies of the task.", 1, 4096)
    rollout: int = _setting(512, int, "Steps per copy per update.", 1, 10**6)
    minibatch: int = _setting(None, int, f"Samples per gradient step. Default: {MINIBATCH}, or all if fewer.", 1, 10**8)
    epochs: int = _setting(10, int, "Passes over each rollout.", 1, 1000)
    learning_rate: float = _setting(6e-4, float, "Adam's first step size; it falls linearly to 0.", 1e-12, 1)
    max_grad_norm: float = _setting(0.5, float, "Each network's gradient is clipped to this.", 1e-12, 1e12)
    entropy_bonus: float = _setting(0.0, float, "The weight of the policy's entropy.", 0, 100)
    clip: float = _setting(0.2, float, "PPO's clipping range.", 1e-12, 100, only=_PPO)
    max_kl: float = _setting(0.01, float, "TRPO's trust region.", 1e-12, 100, only=_TRPO)
    hidden: tuple[int, ...] = _setting((64, 64), tuple, "Widths of each network's tanh layers.", 1, 8192)
    log_std: float = _setting(-0.5, float, "First log standard deviation, where action bounds are ±1.", -10, 10)

    workers: int | None = _setting(None, int, "Processes that collect. Default: the usable cores.", 1, 1024)
    tensorboard: bool = _setting(False, bool, "Also write the metrics for TensorBoard.")

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if value is not None or setting.default is not None:
                object.__setattr__(self, setting.name, _checked(setting, value))
        for setting in fields(self):
            only = setting.metadata["only"]
            if only and getattr(self, only[0]) != only[1] and getattr(self, setting.name) != setting.default:
                raise SettingError(f"{setting.name} belongs to {only[0]} {only[1]!r}. Choose that, or drop it.")
        if self.advantage == "window" and self.order > 1:
            raise SettingError(f"advantage 'window' has orders 0 and 1. For order {self.order} use 'heads'.")
        if self.advantage == "window" and self.weighting == "full":
            raise SettingError("weighting 'full' needs a critic head per order. Use advantage 'heads'.")
        if self.minibatch is None:
            object.__setattr__(self, "minibatch", min(MINIBATCH, self.batch))
        if self.minibatch > self.batch:
            raise SettingError(
                f"minibatch ({self.minibatch}) is more than envs × rollout ({self.batch}). "
                "Lower minibatch, or raise envs or rollout."
            )
        self.step_weighting()

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Settings":
        """Like the constructor, but names the nearest match to a misspelt key."""
        names = [setting.name for setting in fields(cls)]
        for key in values:
            if key not in names:
                raise SettingError(f"Unknown setting {key!r}. {suggest(key, names)}")
        return cls(**values)

    def to_mapping(self) -> dict[str, Any]:
        """The settings that have a value, as TOML and JSON can hold them."""
        values = {setting.name: getattr(self, setting.name) for setting in fields(self)}
        return {name: value for name, value in (values | {"hidden": list(self.hidden)}).items() if value is not None}

    def for_time_limit(self, limit: int | None) -> "Settings":
        """These settings with γ' filled in, for a task that is cut off after `limit` steps."""
        if self.time_limit == "observe" and limit is None:
            raise SettingError(
                "time_limit 'observe' needs a task with a time limit. "
                "Give it the keyword max_episode_steps, or wrap it in gymnasium.wrappers.TimeLimit."
            )
        return replace(self, gamma_prime=self._gamma_prime(limit))

    def _gamma_prime(self, limit: int | None) -> float:
        if self.gamma_prime is not None:
            return self.gamma_prime
        # Looking past the end of a short task adds only noise, and a weight of 1ᵗ would weigh nothing.
        short = limit is not None and limit <= SHORT_TASK
        return default_gamma_prime(self.gamma, limit) if short or self.weighting != "uniform" else 1.0

    @property
    def batch(self) -> int:
        """Steps per update."""
        return self.envs * self.rollout

    @property
    def updates(self) -> int:
        return -(-self.steps // self.batch)

    @property
    def total_steps(self) -> int:
        """`steps`, rounded up to whole updates."""
        return self.updates * self.batch

    @property
    def expansion(self) -> Expansion:
        return Expansion(self.gamma, self._gamma_prime(None), self.order)

    @property
    def long_lam(self) -> float | None:
        """The λ that lam "auto" mixes with the estimator's own."""
        return LONG_LAM if self.lam == AUTO else None

    def estimator(self) -> Heads | Window:
        lam = SHORT_LAM if self.lam == AUTO else float(self.lam)
        if self.advantage == "window":
            return Window(self.expansion, lam, self.window, self.eta)
        return Heads(self.expansion, lam)

    def step_weighting(self) -> Weighting:
        return Weighting(self.weighting, self.expansion, self.weight_order)


def _checked(setting: Field, value: Any) -> Any:
    name, kind, limits = setting.name, setting.metadata["kind"], setting.metadata["limits"]
    if setting.default == AUTO and isinstance(value, str):
        if value != AUTO:
            raise SettingError(f'{name} must be "{AUTO}" or a number without quotes, not {value!r}.')
        return value
    if kind in (int, float):
        return _number(name, value, kind, *limits)
    if kind is tuple:
        if not isinstance(value, list | tuple) or len(value) > MAX_LAYERS:
            raise SettingError(f"{name} must be a list of up to {MAX_LAYERS} widths, such as [64, 64].")
        return tuple(_number(f"Each width in {name}", width, int, *limits) for width in value)
    if kind is dict:
        return _storable(name, value)
    if not isinstance(value, kind):
        raise SettingError(f"{name} must be {'true or false' if kind is bool else 'text'}, not {value!r}.")
    if limits and value not in limits:
        raise SettingError(f"Unknown {name} {value!r}. {suggest(str(value), limits)}")
    return value


def _number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high) or (kind is int and value != math.floor(value)):
        noun = "a whole number" if kind is int else "a number"
        hint = " Write it without quotes." if isinstance(value, str) else ""
        raise SettingError(f"{name} must be {noun} from {low:,} to {high:,}, not {value!r}.{hint}")
    return kind(value)


def _storable(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SettingError(f"{name} must be a table of names and values, not {value!r}.")
    try:
        # The task gets what a resumed run will read back: a tuple becomes a list, for one.
        return tomllib.loads(tomli_w.dumps(value))
    except TypeError as error:
        raise SettingError(
            f"{name} cannot be saved with the run: {error}. Pass a factory that supplies such values."
        ) from error
