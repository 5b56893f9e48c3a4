"""`compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from taylorpg.envs.task import Factory, Task
from taylorpg.errors import SettingError
from taylorpg.estimators.intervals import t_interval
from taylorpg.evaluation.api import play, require_sound, task_settings
from taylorpg.evaluation.controllers import Driver, open_controller
from taylorpg.evaluation.playing import Evaluation
from taylorpg.formatting import format_estimate
from taylorpg.settings import TaskSettings
from taylorpg.system.interrupts import Interrupts


class Row(NamedTuple):
    """One measure of one controller. Intervals are 95% t intervals, and None where there is one episode."""

    env_kwargs: dict[str, Any]
    controller: str
    measure: str
    """`return`, `length`, `sum of NAME` or `last NAME`, for each number in `info`."""
    mean: float
    interval: tuple[float, float] | None
    difference: float | None
    """The mean, over the same episodes, of this controller's measure less the first controller's."""
    difference_interval: tuple[float, float] | None


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. It prints as a table."""

    rows: list[Row]
    """`pandas.DataFrame(rows)` takes these."""

    def row(self, controller: str, measure: str = "return") -> Row:
        """Under the first `env_kwargs`."""
        for row in self.rows:
            if (row.controller, row.measure) == (controller, measure):
                return row
        raise SettingError(f"There is no {measure!r} for {controller!r}. Print the comparison to see what there is.")

    def __str__(self) -> str:
        table = [["", "", "", "mean", f"less {self.rows[0].controller}", ""]]
        for row in self.rows:
            task = " ".join(f"{name}={value}" for name, value in row.env_kwargs.items())
            low, high = row.difference_interval or (0, 0)
            verdict = "surely higher" * (low > 0) + "surely lower" * (high < 0)
            gap = "" if row.difference is None else format_estimate(row.difference, row.difference_interval)
            table.append([task, row.measure, row.controller, format_estimate(row.mean, row.interval), gap, verdict])
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        return "\n".join(
            "  ".join(cell.ljust(n) for cell, n in zip(row, widths, strict=True) if n).rstrip() for row in table
        )


def compare(
    controllers: Mapping[str, Any],
    *,
    env: str | Factory | None = None,
    env_kwargs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    episodes: int = 20,
    seed: int = 0,
    deterministic: bool = True,
    max_steps: int | None = None,
) -> Comparison:
    """Play several controllers on the same episodes, and measure how each differs from the first.

    Args:
        controllers: By name, anything that `evaluate` takes.
        env: The task. Default: the one that the agents among them were trained on, with its keywords.
        env_kwargs: Keywords for the task; or a list of such, to repeat the comparison under each.
        episodes: How many each plays. The other arguments are those of `evaluate`.
    """
    if not isinstance(controllers, Mapping) or len(controllers) < 2:
        raise SettingError('compare needs two or more controllers by name, such as {"rule": rule, "agent": "runs/a"}.')
    require_sound(episodes, seed, max_steps)
    drivers = {str(name): open_controller(controller) for name, controller in controllers.items()}
    common, rows = _common_settings(drivers, env), []
    variants: list[Any] = [env_kwargs or {}] if isinstance(env_kwargs, Mapping) or not env_kwargs else list(env_kwargs)
    settings = [replace(common, env_kwargs={**common.env_kwargs, **variant}) for variant in variants]
    for variant, own in zip(variants, settings, strict=True):
        with Interrupts().caught(), Task(env or str(own.env), own) as task:
            played = {
                name: play(driver, task, episodes, seed, deterministic, max_steps) for name, driver in drivers.items()
            }
        rows += rows_for(played, dict(variant))
    return Comparison(rows)


def rows_for(played: Mapping[str, Evaluation], env_kwargs: dict[str, Any]) -> list[Row]:
    """An episode whose `info` lacks a number adds 0 to its sum, and has no last value of it."""
    (first, reference), rows = next(iter(played.items())), []
    for measure in dict.fromkeys(name for result in played.values() for name in result.measures):
        absent = np.full(reference.episodes, 0.0 if measure.startswith("sum of") else np.nan)
        for name, result in played.items():
            values = np.array(result.measures.get(measure, absent))
            gaps = values - reference.measures.get(measure, absent)
            if (known := values[~np.isnan(values)]).size:
                gaps = gaps[~np.isnan(gaps)][: 0 if name == first else None]
                gap = float(gaps.mean()) if gaps.size else None
                rows.append(
                    Row(env_kwargs, name, measure, float(known.mean()), t_interval(known), gap, t_interval(gaps))
                )
    return rows


def _common_settings(drivers: Mapping[str, Driver], env: str | Factory | None) -> TaskSettings:
    trained = {
        name: own
        for name, driver in drivers.items()
        if driver.agent and (own := task_settings(driver.agent, env, "compare"))
    }
    tasks = {
        name: TaskSettings(wrappers=own.wrappers) if env else TaskSettings(own.env, own.env_kwargs, own.wrappers)
        for name, own in trained.items()
    }
    if env is None and not (tasks and all(own.env for own in tasks.values())):
        raise SettingError("These controllers do not say which task they are for. Give env (--env).")
    first, common = next(iter(tasks.items()), ("", TaskSettings()))
    for name, own in tasks.items():
        if own.wrappers != common.wrappers:
            raise SettingError(f"{first} and {name} were trained under different wrappers. Evaluate each by itself.")
        if own != common:
            raise SettingError(
                f"{first} and {name} were trained on different tasks. Give env (--env), for both to play."
            )
    return common
