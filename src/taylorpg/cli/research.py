"""The commands that look across runs, or at the maths."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from taylorpg.cli.flags import PATH, whole_number
from taylorpg.cli.output import Result, reported
from taylorpg.errors import SettingError

if TYPE_CHECKING:
    from taylorpg.study.folder import StudyFolder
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
    from taylorpg.study.folder import StudyFolder
    from taylorpg.study.plan import read_plan
    from taylorpg.study.report import write_report
    from taylorpg.study.results import FAILED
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
    from taylorpg.learn.display import describe

    lines, runs = [], []
    for cell in plan.cells:
        settings, status = cell.settings, folder.result(cell.key).status
        what = f"{settings.steps:,} steps of {describe(cell.task, settings)}"
        lines.append(f"{status:10} {cell.method}, seed {settings.seed}, {what}")
        runs.append({"task": cell.task, "method": cell.method, "status": status, **settings.to_mapping()})
    return Result("\n".join([*lines, f"{len(runs)} runs in {folder.path}"]), {"runs": runs, "baseline": plan.baseline})


@click.command()
@click.argument("path", type=PATH)
@click.option("--baseline", metavar="METHOD", help="The method that a study's others are compared with.")
@reported
def report(path: Path, baseline: str | None) -> Result:
    """Write one HTML page for the run or study in PATH."""
    from taylorpg.study.report import write_report

    page = write_report(path, baseline)
    return Result(f"Report: {page}", {"report": str(page)})


@click.command()
@click.argument("run", type=PATH)
@click.option("--steps", type=whole_number, default="400000", show_default=True, metavar="N", help="Steps to play.")
@click.option("--seed", default=0, show_default=True, help="Picks the episodes.")
@reported
def horizon(run: Path, steps: int, seed: int) -> Result:
    """Measure whether the discount of RUN is too short."""
    import taylorpg

    click.echo(f"Playing {steps:,.0f} steps with the agent in {run}.")
    verdict, rows, plot = taylorpg.horizon(run, steps=steps, seed=seed)
    data = {"verdict": verdict.name, "order": verdict.order, "advice": verdict.text, "rows": rows, "plot": str(plot)}
    return Result(f"{verdict.text}\nPlot: {plot}", data)


@click.command()
@click.option("--out", type=PATH, default="theory", show_default=True, help="The folder for figures and numbers.")
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks the MDPs and samples.")
@reported
def theory(out: Path, seed: int) -> Result:
    """Draw the tabular experiments, with their numbers as CSV."""
    from taylorpg.study.theory import run_theory

    names = run_theory(out, seed)
    return Result(f"Wrote {', '.join(names)} to {out}, each as PNG, SVG and CSV.", {"out": str(out), "figures": names})
