"""Taking a study from its plan to its results."""

import contextlib

from rich import progress as bars
from rich.console import Console

from taylorpg.learn.display import format_return
from taylorpg.learn.interrupts import Interrupts
from taylorpg.learn.limits import usable_cores, usable_memory
from taylorpg.runs.folder import locked
from taylorpg.study.cluster import run_on_cluster
from taylorpg.study.folder import Study, StudyFolder
from taylorpg.study.local import run_locally
from taylorpg.study.plan import Cell, Plan
from taylorpg.study.results import FINISHED


def run_study(plan: Plan, folder: StudyFolder, jobs: int | None = None, scheduler: str | None = None) -> Study:
    """Run whatever has not finished, failed runs included, and write the table however that ends."""
    folder.refuse_if_foreign()
    with locked(folder.path), Interrupts().caught():
        folder.write_plan(plan)
        # Seed by seed, so that a study stopped early already compares every method on every task.
        cells = sorted(plan.cells, key=lambda cell: cell.settings.seed)
        pending = {cell.key: cell for cell in cells if folder.result(cell.key).status != FINISHED}
        jobs = jobs or max(1, min(usable_cores(), int(usable_memory() // plan.memory)))
        try:
            if pending:
                _run_all(pending, folder, jobs, scheduler)
        finally:
            study = folder.read()
            folder.write_table(study)
    return study


def _run_all(pending: dict[str, Cell], folder: StudyFolder, jobs: int, scheduler: str | None) -> None:
    settings = {key: cell.settings for key, cell in pending.items()}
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
            cell = pending[key]
            score = folder.record(key, cell.settings, error).final_return
            outcome = (
                f"FAILED. {error}" if error else "no episode ended late" if score is None else format_return(score)
            )
            console.print(f"[{done}/{len(pending)}] {cell.task}, {cell.method}, seed {cell.settings.seed}: {outcome}")
            bar.advance(line)
