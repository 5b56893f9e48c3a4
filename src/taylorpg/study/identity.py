"""Which stored runs a plan's runs are, and which others stay beside them."""

import contextlib
import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

from taylorpg.settings import FIELDS, Settings
from taylorpg.storage.files import DamagedFile
from taylorpg.storage.migrations import FORMAT_1_SETTINGS
from taylorpg.storage.paths import slug
from taylorpg.storage.results import FINISHED, Result
from taylorpg.storage.study import Entry, StudyFolder
from taylorpg.study.plan import Cell, Plan

REVISION = 5
"""Raise this whenever a default changes, or the same settings come to learn something else."""

# Never add to these. Any other setting enters a key only when it is not at its default, so a new one changes none.
_IN_EVERY_KEY = frozenset(
    "env env_kwargs steps seed algo gamma gamma_prime order lam advantage window eta weighting time_limit envs rollout "  # noqa: SIM905
    "minibatch epochs learning_rate max_grad_norm entropy_bonus clip max_kl hidden log_std tensorboard".split()
)


def run_key(settings: Settings, revision: int = REVISION, code: str = "") -> str:
    """Names a run by all that decides its result, so that it cannot meet the result of another."""
    implied = {name: [value] for name, value in FORMAT_1_SETTINGS.items()} if revision == 1 else {}
    values = {
        name: value
        for name, value in settings.to_mapping().items()
        if name in _IN_EVERY_KEY or value not in (FIELDS[name].default, [], *implied.get(name, ()))
    }
    text = json.dumps(
        values | ({"revision": revision, "code": code} if revision > 1 else {}), sort_keys=True, default=str
    )
    return f"{slug(str(settings.task.env))}-seed{settings.run.seed}-{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def entries_for(plan: Plan, folder: StudyFolder) -> tuple[list[Entry], list[Entry]]:
    """An entry for each of the plan's cells, in order; and the other finished runs of earlier revisions.

    A method is all of one revision: the newest in which its every run has finished, or else today's.
    """
    results, stored = folder.records.read(), []
    with contextlib.suppress(DamagedFile):
        stored = folder.read_plan().entries if folder.plan_file.exists() else []
    by_method = defaultdict(list)
    for cell in plan.cells:
        by_method[cell.method].append(cell)
    revisions = {method: _revision(cells, results) for method, cells in by_method.items()}
    as_run = {entry.key: entry.settings for entry in stored}
    planned = []
    for cell in plan.cells:
        revision = revisions[cell.method]
        key = run_key(cell.settings, revision, cell.code)
        settings = cell.settings.to_mapping()
        settings = settings if revision == REVISION else as_run.get(key, settings)
        steps = cell.settings.run.total_steps
        settings = settings | ({"controller": cell.controller} if cell.controller else {})
        result = results.get(key, Result())
        planned.append(Entry(cell.task, cell.method, key, settings, steps, revision, result, cell.test))
    # A run that the plan now has under another method's name is in the table already.
    keys = {entry.key for entry in planned}
    earlier = (replace(entry, result=results.get(entry.key, Result())) for entry in stored if entry.key not in keys)
    return planned, [
        entry
        for entry in earlier
        if entry.result.status == FINISHED and entry.revision not in (REVISION, revisions.get(entry.method))
    ]


def _revision(cells: list[Cell], results: Mapping[str, Result]) -> int:
    for revision in range(REVISION, 0, -1):
        if all(results.get(run_key(cell.settings, revision, cell.code), Result()).status == FINISHED for cell in cells):
            return revision
    return REVISION
