"""What every rule for the discount takes and gives."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.expansion import Expansion
from taylorpg.networks.statistics import RunningStatistics


class Experience(NamedTuple):
    """A rollout, with what the networks make of it."""

    rewards: Float[np.ndarray, "time envs"]
    terminated: Bool[np.ndarray, "time envs"]
    truncated: Bool[np.ndarray, "time envs"]
    steps: Int[np.ndarray, "time envs"]
    """Since the episode began."""
    values: Float[np.ndarray, "time envs heads"]
    next_values: Float[np.ndarray, "time envs heads"]
    linearised: Callable[[], tuple[Float[np.ndarray, "time envs inputs"], Float[np.ndarray, "time envs outputs"]]]
    """Inputs for a linear stand-in for the actor, and each log-probability's gradient in the actor's outputs."""


class Lesson(NamedTuple):
    """What the two networks should learn from a rollout."""

    advantages: Float[np.ndarray, "time envs"]
    """Normalised, and then weighted."""
    targets: Float[np.ndarray, "time envs heads"]
    metrics: dict[str, Any]


class Discount(Protocol):
    @property
    def heads(self) -> int:
        """The critic's outputs."""

    def initial_state(self, num_envs: int) -> Any:
        """A tree of arrays, which is saved with the checkpoint."""

    def estimate(self, state: Any, experience: Experience) -> tuple[Any, Lesson]: ...

    def expansion(self, state: Any) -> Expansion:
        """The discount curve in use, or the expansion nearest to it."""

    def plain_values(self, state: Any, outputs: Float[np.ndarray, "*batch heads"]) -> Float[np.ndarray, "*batch"]:
        """From the critic's outputs to values at that expansion's γ, in the task's own units."""


def screened_rewards(
    statistics: RunningStatistics, rewards: Float[np.ndarray, "time envs"]
) -> tuple[RunningStatistics, Float[np.ndarray, "time envs"]]:
    """The rewards that may set a scale. A rare one is the objective if it recurs at all, however few steps it fills."""
    # A reward that has always been the same still has a size.
    size = np.maximum(
        np.sqrt(statistics.variance), np.abs(statistics.mean if statistics.samples else np.median(rewards))
    )
    return statistics.screened(rewards, size, common=0)


def critic_metrics(
    values: Float[np.ndarray, "samples heads"], targets: Float[np.ndarray, "samples heads"]
) -> dict[str, Any]:
    """Explained variance is NaN where the targets do not vary."""
    errors, variance = (targets - values).T.astype(float), targets.T.astype(float).var(axis=1)
    unexplained = np.divide(errors.var(axis=1), variance, out=np.full_like(variance, np.nan), where=variance > 0)
    explained = {f"explained_variance_{head}": 1 - share for head, share in enumerate(unexplained)}
    return {"value_loss": np.mean(errors**2), **explained}
