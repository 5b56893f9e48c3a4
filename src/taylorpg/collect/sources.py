"""Which pool collects a task's rollouts."""

from typing import cast

from taylorpg.collect.collector import Collector
from taylorpg.collect.pool import Pool
from taylorpg.envs.actions import ActionCodec
from taylorpg.envs.masks import MASK_KEY
from taylorpg.envs.task import Task
from taylorpg.envs.user_vector import VectorTask
from taylorpg.seeding import ONE_PLAYER, Seating
from taylorpg.settings import RunSettings


def open_pool(
    task: Task | VectorTask, run: RunSettings, evaluated: Task | None = None, seating: Seating = ONE_PLAYER
) -> Collector:
    """The fastest for a `Policy`. Another controller cannot be compiled, and needs a `Pool`, which takes any task."""
    if isinstance(task, Task) and seating.seats == 1 and _compiles(task):
        from taylorpg.collect.compiled import CompiledPool

        return cast(Collector, CompiledPool(task, run))
    return Pool(task, run, evaluated, seating)


def _compiles(task: Task) -> bool:
    """Any other JAX task is stepped one environment at a time, as a Gymnasium task is."""
    observations = task.interface.observations
    has_masks = any(part.path == (MASK_KEY,) for part in observations.parts)
    is_plain = isinstance(task.interface.actions, ActionCodec) and not (observations.images or has_masks)
    return task.is_jax and is_plain and not (task.settings.wrappers or task.settings.limits)
