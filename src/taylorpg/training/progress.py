"""What callbacks see."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from taylorpg.collect.access import Environments
from taylorpg.errors import SettingError
from taylorpg.networks.agent import Agent
from taylorpg.training.playing import Evaluation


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


def checked_callbacks(given: Callback | Sequence[Callback] | None) -> list[Callback]:
    """A mistake in one should not wait for the first update to be found."""
    callbacks: list[Any] = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for callback in callbacks:
        try:
            inspect.signature(callback).bind(None)
        except TypeError:
            raise SettingError(
                f"A callback must be a function of one argument, the Progress after each update, not {callback!r}."
            ) from None
        except ValueError:
            continue  # Some built-in functions have no signature to check.
    return callbacks
