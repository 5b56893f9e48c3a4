"""What a callback sees."""

from collections.abc import Callable
from dataclasses import dataclass

from taylorpg.collect.access import Environments
from taylorpg.evaluation.playing import Evaluation
from taylorpg.networks.agent import Agent


@dataclass(frozen=True)
class Progress:
    """What a callback gets after each update."""

    steps: int
    total_steps: int
    metrics: dict[str, float]
    """The update's row of metrics.csv, with NaN for an empty cell."""
    agent: Agent
    """As it is after the update."""
    infos: list[dict[str, float]]
    """For each episode that ended in the update, the numbers in its last `info`."""
    envs: Environments
    """Reaches every environment, whatever `workers` is."""
    evaluation: Evaluation | None
    """If `eval_every` called for one after this update."""


Callback = Callable[[Progress], bool | None]
"""Returns False to save and stop."""
