"""From a study file to its runs, with every one checked before any starts."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from taylorpg.envs.task import Task
from taylorpg.errors import SettingError, TaylorPGError
from taylorpg.settings import AUTO, FIELDS, RunSettings, Settings
from taylorpg.settings.files import read_toml, setting_keys, with_overrides
from taylorpg.settings.flat import suggest_setting
from taylorpg.storage.results import EVALUATION, FINAL_RETURN
from taylorpg.storage.study import checked_baseline
from taylorpg.study.presets import MATCHED, PRESETS, plain_at_the_same_horizon, preset_defaults, preset_for
from taylorpg.study.scoring import checked_score, checked_test, controller_digest, task_to_test
from taylorpg.training.memory import total_memory
from taylorpg.training.setup import (
    architecture_for,
    complete_for,
    match_source,
    require_trainable,
    with_inherited_shape,
)

MAX_RUNS, MAX_TASKS, MAX_METHODS, MAX_NAME = 10_000, 100, 200, 200
_OWN_KEYS = ("tasks", "methods", "seeds", "grid", "baseline", "score", "test")
_NOT_HERE = {
    "seed": "list seeds at the top",
    "env": "list tasks at the top",
    "workers": "use --jobs",
    "out": "use --out",
}
_SETTINGS = [name for name in FIELDS if name not in (*_NOT_HERE, *_OWN_KEYS)]


@dataclass(frozen=True)
class Cell:
    task: str
    method: str
    settings: Settings
    code: str
    """A digest of the task's own code."""
    test: dict[str, Any]
    controller: str | None
    """Played in place of training."""


@dataclass(frozen=True)
class Plan:
    name: str
    baseline: str
    cells: list[Cell]
    memory: float
    """Bytes that the largest run needs."""
    score: str


class _Method(NamedTuple):
    settings: dict[str, Any]
    preset: str
    controller: str | None = None


def read_plan(path: Path) -> Plan:
    table = read_toml(path)
    with _within(str(path)):
        shared = _table(table, _OWN_KEYS)
        if missing := [key for key in ("tasks", "methods", "seeds") if key not in shared]:
            raise SettingError(f"it has no {missing[0]}. A study needs tasks, methods and seeds, above any [table].")
        tasks, seeds = _tasks(shared.pop("tasks")), _seeds(shared.pop("seeds"))
        methods = _methods(shared.pop("methods"), _grid(shared.pop("grid", {})))
        baseline = checked_baseline(shared.pop("baseline", next(iter(methods))), list(methods))
        _limit("runs", len(tasks) * len(methods) * len(seeds), MAX_RUNS)
        test = checked_test(shared.pop("test", None))
        has_controller = any(method.controller for method in methods.values())
        score = checked_score(
            shared.pop("score", EVALUATION if test or has_controller else FINAL_RETURN), has_controller
        )
        cells, memory = [], 1.0
        opened: dict[str, Task] = {}
        for (task_name, own), (method_name, method) in itertools.product(tasks.items(), methods.items()):
            with _within(f"method {method_name!r} on {task_name!r}"):
                given = with_overrides(with_overrides(shared, own), method.settings)
                settings = Settings.from_mapping(with_inherited_shape(preset_defaults(method.preset) | given))
                identity = repr(settings.task)
                if identity not in opened:
                    with Task(str(settings.task.env), settings.task) as opened[identity]:
                        require_trainable(opened[identity])
                match_source(opened[identity], settings)
                settings = complete_for(opened[identity], settings)
                architecture = architecture_for(opened[identity], settings)
                memory = max(memory, total_memory(architecture, settings.changed(workers=1)))
                settings = plain_at_the_same_horizon(settings) if method.preset == MATCHED else settings
                code = opened[identity].code_digest()
                tested = task_to_test(settings.task, with_overrides(shared, own).get("env_kwargs", {}), test)
                if method.controller:
                    code += controller_digest(method.controller)
                cells += [
                    Cell(task_name, method_name, settings.changed(seed=seed), code, tested, method.controller)
                    for seed in seeds
                ]
    return Plan(path.stem, baseline, cells, memory, score)


@contextlib.contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except TaylorPGError as error:
        raise SettingError(f"In {place}: {error}") from error


def _table(value: Any, own_keys: tuple[str, ...] = ()) -> dict[str, Any]:
    """A table of settings, and of `own_keys`."""
    if not isinstance(value, Mapping):
        raise SettingError(f"expected a table of settings, not {value!r}.")
    table = setting_keys(value)
    for key in table.keys() - {*own_keys, *_SETTINGS}:
        if key in _NOT_HERE:
            raise SettingError(f"{key} cannot be set here; {_NOT_HERE[key]}.")
        if key in _OWN_KEYS:
            raise SettingError(f"{key} belongs at the top of the file, above any [table].")
        raise SettingError(f"Unknown key {key!r}. {suggest_setting(key, [*own_keys, *_SETTINGS])}")
    return table


def _list(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list) or not value:
        raise SettingError(f"{name} must be a list in square brackets, with at least one entry.")
    return value


def _named(kind: str, pairs: list[tuple[Any, Any]], most: int) -> dict[str, Any]:
    _limit(f"{kind}s", len(pairs), most)
    result: dict[str, Any] = {}
    for name, value in pairs:
        if not (isinstance(name, str) and name.strip() and name.isprintable() and len(name) <= MAX_NAME):
            raise SettingError(f"a {kind}'s name must be one line of 1 to {MAX_NAME} characters, not {name!r}.")
        if name in result:
            raise SettingError(f"the {kind} {name!r} is listed twice. Drop one, or name them apart.")
        result[name] = value
    return result


def _limit(what: str, count: int, most: int) -> None:
    if count > most:
        raise SettingError(f"it has {count:,} {what}, and the limit is {most:,}. Split it into several studies.")


def _tasks(value: Any) -> dict[str, dict[str, Any]]:
    pairs = []
    for entry in _list("tasks", value):
        own = _table({"env": entry} if isinstance(entry, str) else entry, ("env", "name"))
        if "env" not in own:
            raise SettingError(f'the task {entry!r} needs an id, such as env = "Hopper-v5".')
        pairs.append((own.pop("name", own["env"]), own))
    return _named("task", pairs, MAX_TASKS)


def _seeds(value: Any) -> list[int]:
    if type(value) is int:
        _limit("seeds", value, MAX_RUNS)
        value = list(range(value))
    seeds = [RunSettings(seed=seed).seed for seed in _list("seeds, if not a count,", value)]
    if len(set(seeds)) < len(seeds):
        raise SettingError("a seed is listed twice, which would count one run as two. Drop one.")
    return seeds


def _grid(value: Any) -> dict[str, list[Any]]:
    with _within("grid"):
        return {name: _list(name, options) for name, options in _table(value).items()}


def _methods(value: Any, shared_grid: dict[str, list[Any]]) -> dict[str, _Method]:
    entries = list(value.items()) if isinstance(value, Mapping) and value else [(n, n) for n in _list("methods", value)]
    pairs = []
    for name, entry in _named("method", entries, MAX_METHODS).items():
        with _within(f"method {name!r}"):
            own = _table({"preset": entry} if isinstance(entry, str) else entry, ("preset", "grid", "controller"))
            if "controller" in own:
                if len(own) > 1 or not isinstance(own["controller"], str):
                    raise SettingError('a controller is not trained. Give only controller = "module:name".')
                pairs.append((name, _Method({}, AUTO, own["controller"])))
                continue
            own_grid = _grid(own.pop("grid", {}))
            preset = preset_for(name, own.pop("preset", None), shared_grid | own_grid | own)
            fixed = PRESETS[preset] | own
            if both := (shared_grid.keys() & fixed.keys()) | (own_grid.keys() & own.keys()):
                raise SettingError(
                    f"{min(both)} is both fixed and in a grid. Give only some methods a grid, as [methods.NAME.grid]."
                )
            grid = shared_grid | own_grid
            _limit("points in its grid", math.prod(map(len, grid.values())), MAX_METHODS)
        for options in itertools.product(*grid.values()):
            point = dict(zip(grid, options, strict=True))
            label = " ".join([name, *(f"{key}={option}" for key, option in point.items())])
            pairs.append((label, _Method(with_overrides(fixed, point), preset)))
    return _named("method", pairs, MAX_METHODS)
