"""Evaluating every run of a study, and every controller that it lists, on common episodes."""

import hashlib
import inspect
import logging
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from taylorpg.envs.task import Task
from taylorpg.errors import SettingError, TaylorPGError, suggest
from taylorpg.evaluation.api import MAX_EPISODES, play
from taylorpg.evaluation.controllers import imported, is_import, open_controller
from taylorpg.settings import TaskSettings
from taylorpg.settings.fields import checked_number
from taylorpg.settings.files import setting_keys
from taylorpg.storage.paths import user_path
from taylorpg.storage.results import EVALUATION, FINAL_RETURN, FINISHED, Result
from taylorpg.storage.run import AGENT_TENSORS
from taylorpg.storage.study import Entry, StudyFolder

_EPISODES, _SECONDS_BETWEEN_WRITES = 10, 10
_TEST_KEYS = ("env", "env_kwargs", "episodes")

log = logging.getLogger("taylorpg")


def checked_test(value: Any) -> dict[str, Any] | None:
    if value is None:
        return None
    if not isinstance(value, Mapping):
        raise SettingError(f"test must be a table with any of {', '.join(_TEST_KEYS)}, not {value!r}.")
    test = setting_keys(value)
    for key in test.keys() - {*_TEST_KEYS}:
        raise SettingError(f"Unknown key {key!r} in test. {suggest(key, _TEST_KEYS)}")
    settings = TaskSettings(test.get("env"), test.get("env_kwargs", {}))
    if settings.env:
        Task(settings.env, settings).close()
    return test | {"episodes": checked_number("episodes", test.get("episodes", _EPISODES), int, 1, MAX_EPISODES)}


def checked_score(score: Any, has_controller: bool) -> str:
    if not (isinstance(score, str) and re.fullmatch(rf"{FINAL_RETURN}|{EVALUATION}|-?info\..+", score)):
        raise SettingError(
            f'score must be "{FINAL_RETURN}", "{EVALUATION}", "info.NAME" or "-info.NAME", not {score!r}.'
        )
    if score == FINAL_RETURN and has_controller:
        raise SettingError(f'a controller is not trained, and so has no final return. Set score = "{EVALUATION}".')
    return score


def task_to_test(
    trained: TaskSettings, shared_kwargs: Mapping[str, Any], test: Mapping[str, Any] | None
) -> dict[str, Any]:
    """With no `test`, a run's own task. With one, no method's own keywords count, so that all meet the same task."""
    if test is None:
        return {"env": trained.env, "env_kwargs": trained.env_kwargs, "episodes": _EPISODES}
    keywords = {**({} if "env" in test else shared_kwargs), **test.get("env_kwargs", {})}
    return {"env": test.get("env", trained.env), "env_kwargs": keywords, "episodes": test["episodes"]}


def controller_digest(controller: str) -> str:
    """Of its name and of the file that defines it, so that a rule which has been edited is played again."""
    open_controller(controller)
    path = user_path(controller)
    if is_import(controller):
        path = Path(getattr(inspect.getmodule(imported(controller)), "__file__", None) or "")
    path = path / AGENT_TENSORS if path.is_dir() else path
    return hashlib.sha256(controller.encode() + (path.read_bytes() if path.is_file() else b"")).hexdigest()


def evaluate_all(folder: StudyFolder, entries: Sequence[Entry]) -> None:
    """Those that have none yet. A run whose agent has been deleted goes without."""
    done, results, written = folder.read_evaluations(), folder.records.read(), time.monotonic()
    played: dict[str, dict[str, float]] = {}
    count = len(done)
    try:
        for entry in entries:
            controller, run = entry.settings.get("controller"), folder.run(entry.key).path
            is_trained = results.get(entry.key, Result()).status == FINISHED and (run / AGENT_TENSORS).exists()
            if entry.test is None or entry.test_key in done or not (controller or is_trained):
                continue
            # A controller meets the same episodes under every seed, so once is enough.
            same = f"{entry.task} {controller or entry.key}"
            try:
                played[same] = done[entry.test_key] = played.get(same) or _evaluation(controller or run, entry)
            except TaylorPGError as error:
                log.warning("%s, %s could not be evaluated. %s", entry.task, entry.method, error)
                continue
            if controller:
                folder.records.append(entry.key, Result(FINISHED))
            if time.monotonic() - written > _SECONDS_BETWEEN_WRITES:
                folder.write_evaluations(done)
                written = time.monotonic()
    finally:
        if len(done) > count:
            folder.write_evaluations(done)


def _evaluation(controller: Any, entry: Entry) -> dict[str, float]:
    assert entry.test
    settings = TaskSettings(entry.test["env"], entry.test["env_kwargs"], entry.settings.get("wrappers", ()))
    with Task(entry.test["env"], settings) as task:
        result = play(
            open_controller(controller), task, entry.test["episodes"], 0, True, entry.settings.get("eval_max_steps")
        )
    return {EVALUATION: result.mean_return} | {f"info.{name}": total for name, total in result.info_sums.items()}
