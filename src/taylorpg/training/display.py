"""What a person sees while a run trains."""

import contextlib
import math
from collections.abc import Iterator

from rich import progress as bars
from rich.console import Console

from taylorpg.formatting import format_return
from taylorpg.settings import Settings
from taylorpg.training.progress import Callback, Progress


@contextlib.contextmanager
def progress_bar(heading: str, settings: Settings, start: int) -> Iterator[Callback]:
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
    recent_return = "–"

    def show(progress: Progress) -> None:
        nonlocal recent_return
        if not math.isnan(progress.metrics["mean_return"]):
            recent_return = format_return(progress.metrics["mean_return"])
        speed = progress.steps / progress.metrics["seconds"]
        minutes, seconds = divmod(round((total - progress.steps) / speed), 60)
        share = progress.steps / total
        horizon = f"horizon {progress.metrics['horizon']:,.0f}  " if "horizon" in progress.metrics else ""
        text = f"{share:4.0%}  return {recent_return}  {horizon}{speed:,.0f} steps/s  {minutes}:{seconds:02} left"
        bar.update(line, completed=progress.steps, description=text)
        if in_notebook:
            print(f"\r{'█' * round(20 * share):░<20} {text}    ", end="\n" * (share == 1), flush=True)
        elif not live and 10 * progress.steps // total > 10 * (progress.steps - settings.run.batch) // total:
            console.print(text)

    with bar if live else contextlib.nullcontext():
        yield show
