"""The numbers that were tuned. A run stores them, and the setting `constants` changes any by name."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from taylorpg.errors import SettingError, suggest
from taylorpg.settings.fields import SAC, checked_number


@dataclass(frozen=True)
class LearnerConstants:
    """docs/method.md gives the reason for each."""

    least_updates: int = 96
    """The default rollout is halved until the run has this many updates."""
    reused_rollouts: int = 4
    recent_part: int = 3
    """Reuse begins once the earlier rollouts lie within the last part in this many of the run so far."""
    largest_weight: float = 2.0
    """Of a reused sample, by importance sampling."""
    target_kl: float = 0.04
    kl_per_action: float = 0.008
    """The KL sums over an action's entries, so with many it may pass the target, up to this for each."""
    top_rate: float = 2.0
    """The actor's highest multiple of the scheduled learning rate, and the most that one update changes that by."""
    critic_rate: float = 2.0
    """The critic's multiple."""
    usual_inputs: int = 36
    """A first layer with this many inputs takes the rate as it is. With 0, so does any."""
    first_spread: float = 0.4
    """The first standard deviation of what each unit of the first layer is given. With 0, the usual gain of √2."""
    total_std: float = 2.4
    least_std: float = 0.3
    """The actions' first standard deviations add up to at most `total_std`, but each is at least this."""
    schedules_std: bool = True
    settling_steps: int = 40_000
    """The standard deviations learn at the whole rate for this long, and then at a rate that rises from 0."""
    saturation_cost: float = 0.01
    mean_margin: float = 0.5
    """How far a mean may lie outside the action's bounds at no cost, in units in which those are ±1."""
    first_logit_bound: float = 2.0
    stale_ratio: float = 5.0
    """An observed number whose recent spread is this many times smaller than its whole one is scaled anew."""
    start_wait: float = 0.1
    """After `init_from`, the actor rests for this part of the run, and its rate then rises over as long again."""
    normalises_critic: bool = True
    clips_actions: bool = True
    """Whether all actions beyond a bound count as one outcome."""

    def logit_bound(self, progress: Any) -> Any:
        """How large a logit may be at no cost. It widens as the run ends."""
        return self.first_logit_bound / (1 - progress)


@dataclass(frozen=True)
class HorizonConstants:
    memory: int = 16_384
    """The steps over which gradients are averaged, and in which a share falls by a factor of at most e."""
    memory_part: int = 16
    """The memory is at least one part in this many of the run."""
    enough: float = 2.0
    """The ratio of signal to noise that earns a band its whole share."""
    patience: float = 0.1
    """How much the gradient below a band counts towards that signal."""
    usual_horizon: float = 100.0
    """Below this, a band loses its share only as far as the gradient without it is sure."""
    within_episodes: bool = True
    first_horizon: float = 150.0
    """The first cap, where the policy can end an episode."""
    short_lam: float = 0.8
    long_lam: float = 0.99
    critic_trace: float = 8.0
    """The critic's longest trace is a rung's horizon over this."""
    least_trace: float = 0.5
    """The critic's λ lies at least this part of the way from the short one to that."""
    refits: int = 3
    ridge: float = 0.03
    shrink: float = 1.5
    """A refit moves a rung only as far as its fit is above this many times the noise between environments."""
    least_step: float = 0.1
    """How far a rung with no share moves towards its targets."""
    newest_scale: float = 0.3
    """The weight of the newest targets in PopArt's variance."""

    def for_budget(self, steps: int) -> "HorizonConstants":
        """A longer run averages more noise away, and so gains from a band whose signal is fainter."""
        return replace(self, memory=max(self.memory, steps // self.memory_part))


@dataclass(frozen=True)
class SacConstants:
    """docs/sac.md gives the reason for each."""

    block: int = 96
    """The most gradient steps that share one set of targets."""
    averaging: float = 0.02
    """The weight of each gradient step in the critics' averages, which give the targets."""
    pessimism: float = 0.25
    """A value is the twins' mean less this part of their gap. 0.5 gives their minimum."""
    least_lam: float = 0.3
    least_long_lam: float = 0.9
    """For the race's long horizon. Only a trace can credit an action whose effect the next observation hides."""
    traces_per_horizon: float = 80.0
    """λ = 1 − this / the horizon, if that is above the least."""
    recency: float = 1.0
    """A step is drawn in proportion to its place in the replay, to this power."""
    actor_rate: float = 0.5
    """The actor's multiple of the learning rate."""
    last_rate: float = 0.2
    """The part of the learning rate that is left at the end."""
    first_std: float = 0.45
    last_std: float = 0.15
    """The entropy aimed at is that of a Gaussian with this deviation, or for choices this part of the most."""
    temperature_gain: float = 0.3
    usual_horizon: float = 100.0
    horizon_ratio: float = 6.0
    """The usual horizon over the short one."""
    trial_every: int = 3
    """One episode in this many is an evaluation."""
    trial_memory: float = 0.1
    """The part of the run over which evaluations are averaged."""
    first_cut: float = 0.35
    last_cut: float = 0.75
    """The parts of the run after which two horizons are left, and then one."""


LEARNERS = {
    "adaptive": LearnerConstants(),
    "classic": LearnerConstants(
        target_kl=math.inf,
        top_rate=1.0,
        critic_rate=1.0,
        schedules_std=False,
        usual_inputs=0,
        total_std=math.inf,
        first_spread=0.0,
        normalises_critic=False,
        clips_actions=False,
        saturation_cost=0.0,
        reused_rollouts=1,
        least_updates=0,
        start_wait=0.0,
        stale_ratio=math.inf,
    ),
}


_RANGES = {
    **dict.fromkeys(("short_lam", "long_lam", "least_step", "least_trace", "newest_scale"), (0, 1)),
    **dict.fromkeys(("memory", "memory_part", "top_rate", "first_horizon", "reused_rollouts"), (1, 10**9)),
    **dict.fromkeys(("averaging", "least_lam", "least_long_lam", "last_rate", "first_cut", "last_cut"), (0, 1)),
    **dict.fromkeys(("block", "trial_every", "usual_horizon", "horizon_ratio"), (1, 10**9)),
    **dict.fromkeys(("least_std", "first_std", "last_std", "trial_memory"), (1e-4, 100)),
    "stale_ratio": (1, math.inf),
}


@dataclass(frozen=True)
class Constants:
    """A run has, and stores, only the groups that its algorithm uses."""

    groups: Mapping[str, Any]

    @classmethod
    def of(cls, learner: str, changes: Mapping[str, Any]) -> "Constants":
        """Those of SAC or of the learner of that name, with `changes`."""
        usual = cls(
            {SAC: SacConstants()} if learner == SAC else {"learner": LEARNERS[learner], "horizon": HorizonConstants()}
        )
        if unknown := changes.keys() - (known := usual.to_mapping()).keys():
            raise SettingError(f"Unknown constant {min(unknown)!r}. {suggest(min(unknown), known)}")
        checked = {name: _checked(name, value, type(known[name])) for name, value in changes.items()}
        return cls(
            {
                name: replace(group, **{own.name: checked[own.name] for own in fields(group) if own.name in checked})
                for name, group in usual.groups.items()
            }
        )

    @property
    def learner(self) -> LearnerConstants:
        return self.groups["learner"]

    @property
    def horizon(self) -> HorizonConstants:
        return self.groups["horizon"]

    @property
    def sac(self) -> SacConstants:
        return self.groups[SAC]

    def to_mapping(self) -> dict[str, Any]:
        return {name: value for group in self.groups.values() for name, value in asdict(group).items()}


def _checked(name: str, value: Any, kind: type) -> Any:
    if kind is not bool:
        low, high = _RANGES.get(name, (0, 10**9 if kind is int else math.inf))
        return checked_number(name, value, kind, low, high)
    if not isinstance(value, bool):
        raise SettingError(f"{name} must be true or false, not {value!r}.")
    return value
