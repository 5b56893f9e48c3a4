"""What a person sees while a run trains."""

import contextlib
import logging
import math
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console

from taylorpg.collect.collector import Collector
from taylorpg.formatting import format_return
from taylorpg.networks.agent import Summary
from taylorpg.settings import Settings
from taylorpg.training.progress import Callback, Progress

_SECONDS_TO_JUDGE, _NEARLY_ALL = 5.0, 0.9

log = logging.getLogger("taylorpg")


class SlowTaskAdvice:
    """A callback that gives `advice` once, if nearly all the time goes to the task."""

    def __init__(self, collector: Collector, advice: str | None) -> None:
        self._collector, self._advice = collector, advice
        self._start: tuple[float, float] | None = None

    def __call__(self, progress: Progress) -> None:
        # The first update is left out, since it compiles.
        self._start = self._start or (progress.metrics["seconds"], self._collector.seconds)
        whole, in_task = progress.metrics["seconds"] - self._start[0], self._collector.seconds - self._start[1]
        if self._advice and whole >= _SECONDS_TO_JUDGE and in_task > _NEARLY_ALL * whole:
            log.warning("The task takes %.0f%% of this run's time. %s", min(100 * in_task / whole, 100), self._advice)
            self._advice = None


@contextlib.contextmanager
def progress_bar(heading: str, settings: Settings, start: int, baseline: float | None) -> Iterator[Callback]:
    """A callback that shows return, horizon, speed and time left: live on a terminal, and each tenth in a log."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    console.print(heading)
    # Rich draws in a notebook only with widgets, which a plain one lacks.
    in_notebook, live = console.is_jupyter, console.is_terminal and not console.is_jupyter
    bar = bars.Progress(
        bars.BarColumn(20),
        bars.TextColumn("{task.description}"),
        console=console,
        disable=not live,
        refresh_per_second=4,
    )
    total = settings.run.total_steps
    line = bar.add_task("starting", total=total, completed=start)
    recent_return, beside = "–", "" if baseline is None else f" (baseline {format_return(baseline)})"

    def show(progress: Progress) -> None:
        nonlocal recent_return
        if not math.isnan(progress.metrics["mean_return"]):
            recent_return = format_return(progress.metrics["mean_return"])
        speed = progress.steps / progress.metrics["seconds"]
        minutes, seconds = divmod(round((total - progress.steps) / speed), 60)
        share = progress.steps / total
        horizon = f"horizon {progress.metrics['horizon']:,.0f}  " if "horizon" in progress.metrics else ""
        text = (
            f"{share:4.0%}  return {recent_return}{beside}  {horizon}{speed:,.0f} steps/s  {minutes}:{seconds:02} left"
        )
        bar.update(line, completed=progress.steps, description=text)
        if in_notebook:
            print(f"\r{'█' * round(20 * share):░<20} {text}    ", end="\n" * (share == 1), flush=True)
        elif not live and 10 * progress.steps // total > 10 * (progress.steps - settings.run.batch) // total:
            console.print(text)

    with bar if live else contextlib.nullcontext():
        yield show


def show_findings(summary: Summary) -> None:
    if summary.baseline_return is not None and summary.evaluation_return is not None:
        own, theirs = map(format_return, (summary.evaluation_return, summary.baseline_return))
        print(f"On the same episodes, the agent scores {own} and the baseline {theirs}.")
    for finding in summary.findings:
        print(finding)
