"""What every rule for the discount takes and gives."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.expansion import Expansion

Places = tuple[Int[np.ndarray, " breaks"], ...]


class Experience(NamedTuple):
    """A rollout, with what the networks make of it."""

    rewards: Float[np.ndarray, "time envs"]
    terminated: Bool[np.ndarray, "time envs"]
    truncated: Bool[np.ndarray, "time envs"]
    steps: Int[np.ndarray, "time envs"]
    """Since the episode began."""
    values: Float[np.ndarray, "time envs heads"]
    final_values: Float[np.ndarray, "breaks heads"]
    """After each of the `breaks`, before any reset."""
    features: Float[np.ndarray, "time envs features"]
    """What the critic's head reads."""
    final_features: Float[np.ndarray, "breaks features"]
    head_weights: Float[np.ndarray, "features heads"]
    time_limit: int | None
    progress: float
    """The part of the run that is done."""
    linearised: Callable[[], tuple[Float[np.ndarray, "time envs inputs"], Float[np.ndarray, "time envs outputs"]]]
    """Inputs for a linear stand-in for the actor, and each log-probability's gradient in the actor's outputs."""
    budget: int = 0
    """The steps of the whole run."""
    rollouts: int = 1
    """How many lie end to end, if earlier ones are reused."""

    @property
    def ended(self) -> Bool[np.ndarray, "time envs"]:
        return self.terminated | self.truncated

    def next_values(self) -> Float[np.ndarray, "time envs heads"]:
        return following(self.values, self.final_values, breaks(self.ended))

    @property
    def newest(self) -> slice:
        """The steps that have just been played. They alone are evidence, and are linearised."""
        return slice(-len(self.rewards) // self.rollouts, None)


class Targets(NamedTuple):
    """What the two networks should learn from a rollout."""

    advantages: Float[np.ndarray, "time envs"]
    """Normalised, and then weighted."""
    values: Float[np.ndarray, "time envs heads"]
    metrics: dict[str, Any]
    head: tuple[Float[np.ndarray, "features heads"], Float[np.ndarray, " heads"]] | None = None
    """Weights and biases for the critic's head to take first, if its outputs have a new scale."""


class Discount(Protocol):
    SCALES: ClassVar[tuple[str, ...]]
    """The members of its state that give the critic's outputs their scale."""

    def initial_state(self, num_envs: int) -> Any:
        """A tree of arrays, which is saved with the checkpoint."""

    def estimate(self, state: Any, experience: Experience) -> tuple[Any, Targets]: ...

    def expansion(self, state: Any) -> Expansion:
        """The discount curve in use, or the expansion nearest to it."""

    def plain_values(self, state: Any, experience: Experience) -> Float[np.ndarray, "2 time envs"]:
        """The values before and after each step at that expansion's γ, in the task's own units."""


def breaks(ended: Bool[np.ndarray, "time envs"]) -> Places:
    """The steps after which the observation is not the one that opens the next row."""
    return np.vstack([ended[:-1], np.ones_like(ended[-1:])]).nonzero()


def following(
    values: Float[np.ndarray, "time envs size"], finals: Float[np.ndarray, "breaks size"], places: Places
) -> Float[np.ndarray, "time envs size"]:
    """The values after each step, from those before it and those after the breaks."""
    later = np.roll(values, -1, axis=0)
    later[places] = finals
    return later


def critic_metrics(
    values: Float[np.ndarray, "time envs heads"], targets: Float[np.ndarray, "time envs heads"]
) -> dict[str, Any]:
    """Explained variance is NaN where the targets do not vary."""
    errors, targets = (np.array(x.reshape(-1, x.shape[-1]).T, float, order="C") for x in (targets - values, targets))
    variance = targets.var(axis=1)
    unexplained = np.divide(errors.var(axis=1), variance, out=np.full_like(variance, np.nan), where=variance > 0)
    explained = {f"explained_variance_{head}": 1 - share for head, share in enumerate(unexplained)}
    return {"value_loss": np.mean(errors**2), **explained}
