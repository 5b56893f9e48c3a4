"""Taking a study from its plan to its results."""

import contextlib

from rich import progress as bars
from rich.console import Console

from taylorpg.formatting import format_return
from taylorpg.settings import Settings
from taylorpg.storage.results import FINISHED
from taylorpg.storage.run import locked
from taylorpg.storage.study import Entry, Study, StudyFolder
from taylorpg.study.cluster import run_on_cluster
from taylorpg.study.identity import entries_for
from taylorpg.study.local import run_locally
from taylorpg.study.plan import Plan
from taylorpg.study.scoring import evaluate_all
from taylorpg.system.interrupts import Interrupts
from taylorpg.system.limits import machine_memory, usable_cores


def run_study(plan: Plan, folder: StudyFolder, jobs: int | None = None, scheduler: str | None = None) -> Study:
    """Run whatever has not finished, failed runs included, and write the table however that ends."""
    folder.refuse_if_foreign()
    with locked(folder.path), Interrupts().caught():
        planned, earlier = entries_for(plan, folder)
        folder.write_plan(plan.name, plan.baseline, [*planned, *earlier], plan.score)
        # Seed by seed, so that a study stopped early already compares every method on every task.
        planned.sort(key=lambda entry: entry.settings["seed"])
        pending = {
            entry.key: entry
            for entry in planned
            if entry.result.status != FINISHED and "controller" not in entry.settings
        }
        jobs = jobs or max(1, min(usable_cores(), int(machine_memory() // plan.memory)))
        try:
            if pending:
                _run_all(pending, folder, jobs, scheduler)
            evaluate_all(folder, planned)
        finally:
            study = folder.read()
            folder.write_table(study)
    return study


def _run_all(pending: dict[str, Entry], folder: StudyFolder, jobs: int, scheduler: str | None) -> None:
    settings = {key: Settings.from_mapping(entry.settings) for key, entry in pending.items()}
    endings = run_on_cluster(folder, settings, scheduler) if scheduler else run_locally(folder, settings, jobs)
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(
        f"{len(pending)} runs to do, " + (f"on {scheduler}." if scheduler else f"{min(jobs, len(pending))} at a time.")
    )
    columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), bars.TimeRemainingColumn())
    bar = bars.Progress(*columns, console=console, refresh_per_second=1, speed_estimate_period=86_400, transient=True)
    line = bar.add_task("", total=len(pending))
    with bar if console.is_terminal else contextlib.nullcontext(), contextlib.closing(endings):
        for done, (key, error) in enumerate(endings, 1):
            entry = pending[key]
            score = folder.record(entry, error).final_return
            outcome = f"FAILED. {error}" if error else "no episode ended" if score is None else format_return(score)
            console.print(
                f"[{done}/{len(pending)}] {entry.task}, {entry.method}, seed {entry.settings['seed']}: {outcome}"
            )
            bar.advance(line)
