"""The commands that look across runs, or at the maths."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from taylorpg.cli.flags import PATH, number
from taylorpg.cli.output import Result, reported
from taylorpg.errors import SettingError
from taylorpg.settings import HORIZON_STEPS

if TYPE_CHECKING:
    from taylorpg.storage.study import StudyFolder
    from taylorpg.study.plan import Plan


@click.command()
@click.argument("file", type=PATH)
@click.option("--out", type=PATH, help="The study's folder. Default: runs/ and the file's name.")
@click.option("--jobs", type=click.IntRange(1), help="Runs at a time. Default: one for each usable core.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
@click.option("--dry-run", is_flag=True, help="Check the file and list its runs.")
@reported
def study(file: Path, out: Path | None, jobs: int | None, scheduler: str | None, dry_run: bool) -> Result:
    """Run the tasks × methods × seeds of FILE, and report on them."""
    from taylorpg.report import write_report
    from taylorpg.storage.results import FAILED
    from taylorpg.storage.study import StudyFolder
    from taylorpg.study.plan import read_plan
    from taylorpg.study.runner import run_study

    if jobs and scheduler:
        raise SettingError("On a cluster each worker thread takes one run, so --jobs has no meaning. Drop it.")
    plan, folder = read_plan(file), StudyFolder(out or Path("runs", file.stem))
    if dry_run:
        return _listing(plan, folder)
    entries = run_study(plan, folder, jobs, scheduler).entries
    page = write_report(folder.path)
    failed = sum(entry.result.status == FAILED for entry in entries)
    counts = {"runs": len(entries), "finished": len(entries) - failed, "failed": failed}
    text = f"{counts['finished']} runs finished and {failed} failed.\nTable: {folder.table_file}\nReport: {page}"
    return Result(text, counts | {"results": str(folder.table_file), "report": str(page)}, exit_code=int(failed > 0))


def _listing(plan: "Plan", folder: "StudyFolder") -> Result:
    from taylorpg.study.identity import entries_for

    lines, runs = [], []
    for cell, entry in zip(plan.cells, entries_for(plan, folder)[0], strict=True):
        run, status = cell.settings.run, entry.result.status
        lines.append(
            f"{status:10} {cell.method}, seed {run.seed}, {run.steps:,} steps of {cell.settings.describe(cell.task)}"
        )
        runs.append({"task": cell.task, "method": cell.method, "status": status, **cell.settings.to_mapping()})
    return Result("\n".join([*lines, f"{len(runs)} runs in {folder.path}"]), {"runs": runs, "baseline": plan.baseline})


@click.command()
@click.argument("path", type=PATH)
@click.option("--baseline", metavar="METHOD", help="The method that a study's others are compared with.")
@reported
def report(path: Path, baseline: str | None) -> Result:
    """Write one HTML page for the run or study in PATH."""
    from taylorpg.report import write_report

    page = write_report(path, baseline)
    return Result(f"Report: {page}", {"report": str(page)})


@click.command()
@click.argument("run", type=PATH)
@click.option("--steps", type=number, default=str(HORIZON_STEPS), show_default=True, metavar="N", help="Steps to play.")
@click.option("--seed", default=0, show_default=True, help="Picks the episodes.")
@click.option("--env", metavar="ID", help="The task of a Stable-Baselines3 model.")
@click.option("--vec-normalize", type=PATH, help="The file that its VecNormalize saved.")
@reported
def horizon(run: Path, **options: Any) -> Result:
    """Measure whether the discount of RUN is too short, or too long.

    RUN may also be a .zip file of Stable-Baselines3's. Opening that runs the code that is pickled in it.
    """
    import taylorpg

    verdict, rows, plot = taylorpg.horizon(run, **options)
    data = {"verdict": verdict.name, "order": verdict.order, "advice": verdict.text, "rows": rows, "plot": str(plot)}
    return Result(f"{verdict.text}\nPlot: {plot}", data)


@click.command()
@click.option("--out", type=PATH, default="theory", show_default=True, help="The folder for figures and numbers.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks the MDPs and samples.")
@reported
def theory(out: Path, seed: int) -> Result:
    """Draw the tabular experiments, with their numbers as CSV."""
    from taylorpg.theory import run_theory

    names = run_theory(out, seed)
    return Result(f"Wrote {', '.join(names)} to {out}, each as PNG, SVG and CSV.", {"out": str(out), "figures": names})
