"""The settings, in the groups that the trainer's parts are handed. docs/settings.md describes each."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from taylorpg.errors import SettingError
from taylorpg.estimators import WEIGHTINGS, Weighting
from taylorpg.estimators.ladder import RUNGS
from taylorpg.expansion import DEFAULT_GAMMA, DEFAULT_ORDER, Expansion, default_gamma_prime
from taylorpg.settings.constants import LEARNERS, Constants
from taylorpg.settings.fields import AUTO, SAC, Group, checked_number, setting

USUAL_LOG_STD = -0.5
SHORTEST_ROLLOUT, LONGEST_ROLLOUT = 32, 512
MINIBATCH, RECURRENT_MINIBATCH = 128, 512
SHORTEST_SEQUENCE, LONGEST_SEQUENCE = 8, 64
# Giving any of these asks for a fixed discount.
FIXING_SETTINGS = ("gamma_prime", "order", "advantage", "weighting", "weight_order")
_WINDOW, _PPO, _TRPO = ("advantage", "window"), ("algo", "ppo"), ("algo", "trpo")
_ON_POLICY, _SAC = ("algo", "ppo", "trpo"), ("algo", SAC)


@dataclass(frozen=True)
class TaskSettings(Group):
    env: str | None = setting(None, str, "A Gymnasium id, or module:Name-v0.")
    env_kwargs: Mapping[str, Any] = setting(None, dict, "Keyword arguments for the task.")
    wrappers: tuple[str, ...] = setting((), list, 'A wrapper round the task, such as "FrameStackObservation(4)".')
    action_masks: bool = setting(True, bool, "Obey the task's action masks, if it has any. Default: yes.")
    action_scale: float | str | None = setting(
        None, float, "The size of a typical Box action, or bounds if they tell it.", 1e-30, 1e30, word="bounds"
    )
    limits: Mapping[str, float] = setting(None, dict, "The most that a number in info may sum to in a mean episode.")

    def __post_init__(self) -> None:
        super().__post_init__()
        limits = {
            name: checked_number(f"The limit on {name}", x, float, -1e30, 1e30) for name, x in self.limits.items()
        }
        object.__setattr__(self, "limits", dict(sorted(limits.items())))


@dataclass(frozen=True)
class RunSettings(Group):
    steps: int = setting(1_000_000, int, "Environment steps, rounded up to whole updates.", 1, 10**12)
    seed: int = setting(0, int, "The same seed gives the same run.", 0, 2**63 - 1)
    envs: int = setting(8, int, "Environments: copies of the task. A long run has 16.", 1, 4096)
    rollout: int = setting(
        None, int, "Steps per environment per update. Default: up to 512, by the run's length.", 1, 10**6
    )
    workers: int | None = setting(None, int, "Processes that collect. Default: the usable cores.", 1, 1024)
    eval_every: int | None = setting(
        None, int, "Steps between evaluations, of which the best agent is kept.", 1, 10**12
    )
    eval_env: str | None = setting(None, str, "The id of the task that those play. Default: the same one.")
    eval_episodes: int = setting(10, int, "Episodes in each evaluation.", 1, 10**6)
    eval_max_steps: int | None = setting(
        None, int, "Where those episodes are stopped. Default: at their end.", 1, 10**12
    )
    baseline: str | None = setting(None, str, "A controller to beat: module:name, a run or an SB3 file.")
    tensorboard: bool = setting(False, bool, "Also write the metrics for TensorBoard.")

    def for_updates(self, least: int, shortest: int) -> "RunSettings":
        """With `rollout` filled in: the longest power of two that gives `least` updates, within the limits."""
        rollout = LONGEST_ROLLOUT
        while rollout // 2 >= shortest and self.steps < least * self.envs * rollout:
            rollout //= 2
        return replace(self, rollout=self.rollout or rollout)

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
    def sequence(self) -> int:
        """How many steps a network with memory learns from at a time."""
        length = max(steps for steps in range(1, LONGEST_SEQUENCE + 1) if self.rollout % steps == 0)
        if length < SHORTEST_SEQUENCE:
            raise SettingError(
                f"recurrent cuts each rollout into equal sequences, which {self.rollout} steps do not allow. "
                f"Make rollout a multiple of {LONGEST_SEQUENCE}."
            )
        return length


@dataclass(frozen=True)
class DiscountSettings(Group):
    gamma: float | str = setting(
        None,
        float,
        f"γ, the discount that the critic learns at. Default: auto, which lets the run's data choose the horizon; or "
        f"{DEFAULT_GAMMA} if gamma_prime, order, advantage or weighting is given.",
        0,
        1,
        word=AUTO,
    )
    gamma_prime: float | None = setting(
        None, float, "γ', the discount to reach for. Default: 1, or 1 − 1/T for a short task or a weighting.", 0, 1
    )
    order: int | None = setting(
        None, int, f"K, the order of the expansion; 0 is a plain γ. Default: {DEFAULT_ORDER}.", 0, 1000
    )
    lam: float | str = setting(AUTO, float, "λ, as in GAE, or auto to let the run's data choose.", 0, 1, word=AUTO)
    advantage: str = setting(
        None, str, "A critic head per order (the default), or the paper's window.", "heads", "window"
    )
    window: int = setting(10, int, "H, the steps in the window.", 1, 1000, only=_WINDOW)
    eta: float = setting(0.01, float, "η, the share of the window's term.", 0, 1, only=_WINDOW)
    weighting: str = setting(
        None, str, "The weight of an episode's step t in the update. Default: uniform.", *WEIGHTINGS
    )
    weight_order: int | None = setting(None, int, "The order of weighting taylor. Default: 100.", 0, 10**6)
    time_limit: str = setting("bootstrap", str, "What a time limit means.", "bootstrap", "observe", "terminal")

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [name for name in FIXING_SETTINGS if getattr(self, name) is not None]
        if self.gamma == AUTO and given:
            raise SettingError(
                f'{given[0]} belongs to a fixed discount. Drop it, or give gamma a number in place of "auto".'
            )
        if self.gamma == AUTO or (self.gamma is None and not given):
            object.__setattr__(self, "gamma", AUTO)
            return
        for name, default in (("gamma", DEFAULT_GAMMA), ("advantage", "heads"), ("weighting", "uniform")):
            if getattr(self, name) is None:
                object.__setattr__(self, name, default)
        if self.advantage == "window" and self.expansion.order > 1:
            raise SettingError(f"advantage 'window' has orders 0 and 1. For order {self.order} use 'heads'.")
        if self.advantage == "window" and self.weighting == "full":
            raise SettingError("weighting 'full' needs a critic head per order. Use advantage 'heads'.")
        self.step_weighting()

    def for_time_limit(self, limit: int | None) -> "DiscountSettings":
        """With γ' and the order filled in, for a task that is cut off after `limit` steps."""
        if self.time_limit == "observe" and limit is None:
            raise SettingError(
                "time_limit 'observe' needs a task with a time limit. "
                "Give it the keyword max_episode_steps, or wrap it in gymnasium.wrappers.TimeLimit."
            )
        if self.is_automatic:
            return self
        expansion = self._expansion(limit)
        return replace(self, gamma_prime=expansion.gamma_prime, order=expansion.order)

    @property
    def is_automatic(self) -> bool:
        return self.gamma == AUTO

    @property
    def expansion(self) -> Expansion:
        """Of a fixed discount."""
        return self._expansion(None)

    @property
    def uses_window(self) -> bool:
        """At order 0 the window is GAE, as the heads are."""
        return self.advantage == "window" and self.expansion.order > 0

    @property
    def heads(self) -> int:
        """The critic's outputs."""
        return RUNGS if self.is_automatic else 1 if self.uses_window else self.expansion.order + 1

    def step_weighting(self) -> Weighting:
        return Weighting(self.weighting, self.expansion, self.weight_order)

    def describe(self) -> str:
        if self.is_automatic:
            return "an automatic horizon"
        expansion = self.expansion
        line = (
            f"γ = {expansion.gamma:.10g}, γ' = {expansion.gamma_prime:.10g}, "
            f"K = {expansion.order}, effective horizon {expansion.horizon:,.0f} steps"
        )
        if self.uses_window:
            line += f" (of which the window takes H = {self.window}, η = {self.eta:g})"
        if self.weighting != "uniform":
            order = self.step_weighting().weight_order
            line += f"; weighting {self.weighting}" + ("" if order is None else f" of order {order}")
        return line

    def _expansion(self, limit: int | None) -> Expansion:
        gamma, gamma_prime = float(self.gamma), self.gamma_prime
        if gamma_prime is None:
            weighted = self.weighting != "uniform"
            gamma_prime = default_gamma_prime(gamma, limit, order_given=bool(self.order), weighted=weighted)
        return Expansion(gamma, gamma_prime, DEFAULT_ORDER if self.order is None else self.order)


@dataclass(frozen=True)
class OptimiserSettings(Group):
    algo: str = setting(
        "ppo", str, "The algorithm. SAC needs far fewer steps, and more time for each.", "ppo", "trpo", SAC
    )
    learner: str = setting(
        "adaptive", str, "Ours, which adapts to the task, or the usual one.", *LEARNERS, only=_ON_POLICY
    )
    constants: Mapping[str, Any] = setting(None, dict, "Any of the tuned constants that should be otherwise.")
    minibatch: int = setting(None, int, "Samples per gradient step. Default: 128, or 256 in a long run.", 1, 10**8)
    epochs: int = setting(10, int, "Passes over each rollout. A long run takes 5.", 1, 1000, only=_ON_POLICY)
    reuse: int | None = setting(
        None, int, "Recent rollouts that each update draws from. Default: up to 4.", 1, 64, only=_ON_POLICY
    )
    learning_rate: float = setting(6e-4, float, "Adam's first step size. A long run takes 0.001.", 1e-12, 1)
    schedule: str = setting("linear", str, "How that changes over the run.", "linear", "cosine", "constant")
    max_grad_norm: float = setting(0.5, float, "Each network's gradient is clipped to this.", 1e-12, 1e12)
    entropy_bonus: float = setting(0.0, float, "The weight of the policy's entropy.", 0, 100, only=_ON_POLICY)
    clip: float = setting(0.2, float, "PPO's clipping range.", 1e-12, 100, only=_PPO)
    max_kl: float = setting(0.01, float, "TRPO's trust region.", 1e-12, 100, only=_TRPO)
    gradient_steps: float | None = setting(
        None,
        float,
        "SAC's gradient steps for each environment step. Default: fewer in a longer run.",
        1e-3,
        1000,
        only=_SAC,
    )
    warmup: int | None = setting(
        None,
        int,
        "Steps that SAC plays before it learns. Default: a tenth of the run, up to 2,000.",
        0,
        10**9,
        only=_SAC,
    )
    replay: int | None = setting(
        None,
        int,
        "The most steps that SAC's replay holds. Default: a million, or what fits in 2 GB.",
        1,
        10**9,
        only=_SAC,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.with_constants(self.constants)

    def with_constants(self, changes: Mapping[str, Any]) -> Constants:
        return Constants.of(SAC if self.algo == SAC else self.learner, changes)

    @property
    def changed_constants(self) -> dict[str, Any]:
        usual = self.with_constants({}).to_mapping()
        return {name: value for name, value in self.constants.items() if value != usual[name]}

    def for_rollouts(self, batch: int, recurrent: bool) -> "OptimiserSettings":
        """With the minibatch filled in, for `batch` samples per update."""
        if self.minibatch is not None and self.minibatch > batch:
            raise SettingError(
                f"minibatch ({self.minibatch}) is more than envs × rollout ({batch}). "
                "Lower minibatch, or raise envs or rollout."
            )
        if recurrent and (self.reuse or 1) > 1:
            raise SettingError("recurrent cannot reuse rollouts, since their memories are out of date. Drop reuse.")
        return replace(self, minibatch=self.minibatch or min(RECURRENT_MINIBATCH if recurrent else MINIBATCH, batch))


@dataclass(frozen=True)
class NetworkSettings(Group):
    hidden: tuple[int, ...] = setting((64, 64), tuple, "Widths of each network's dense layers.", 1, 8192)
    activation: str = setting("tanh", str, "What follows each dense layer.", "tanh", "relu")
    recurrent: bool = setting(False, bool, "Give both networks memory.")
    init_from: str | None = setting(
        None, str, "What to start from: a run, an agent, module:name, an SB3 file or a log."
    )
    log_std: float | None = setting(
        None,
        float,
        "First log standard deviation, where action bounds are ±1. Default: −0.5, or less for many actions.",
        -10,
        10,
    )
