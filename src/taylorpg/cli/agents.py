"""The commands for one run: train, resume, eval, compare and export."""

import contextlib
import dataclasses
import functools
import itertools
import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import taylorpg
from taylorpg.cli.flags import PATH, given_settings, number, parse_keyword, setting_flags
from taylorpg.cli.output import Result, reported
from taylorpg.errors import SettingError, TaskError
from taylorpg.formatting import format_return
from taylorpg.storage.paths import user_path
from taylorpg.storage.tidy import write_columns

if TYPE_CHECKING:
    from taylorpg.networks.agent import Agent

_KEYWORDS: dict[str, Any] = {"type": parse_keyword, "metavar": "NAME=VALUE", "multiple": True}


@click.command()
@click.argument("env", required=False)
@click.option("--out", type=PATH, help="The run's folder. Default: a new one under runs/.")
@click.option("--config", type=PATH, help="A TOML file of settings, which flags override.")
@setting_flags
@reported
def train(env: str | None, out: Path | None, config: Path | None, **flags: Any) -> Result:
    """Train an agent on ENV, a Gymnasium id or module:Name-v0."""
    from taylorpg.training.setup import gather_settings

    given = given_settings(flags)
    settings, chosen = gather_settings(env, out, config, given)
    folder = (
        user_path(chosen)
        if chosen
        else _first_unused(Path("runs"), re.sub(r"[^\w-]+", "_", f"{settings.task.env}-seed{settings.run.seed}"))
    )
    with _saying_how_to_resume(folder):
        return _trained(taylorpg.train(env, out=folder, config=config, **given), folder)


@click.command()
@click.argument("run", type=PATH)
@click.option("--steps", type=number, metavar="N", help="A new total, to extend the run.")
@click.option("--workers", type=int, metavar="N", help="Processes that collect.")
@reported
def resume(run: Path, steps: int | None, workers: int | None) -> Result:
    """Carry RUN on from its last checkpoint."""
    with _saying_how_to_resume(run):
        return _trained(taylorpg.resume(run, steps=steps, workers=workers), run)


def _playing_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option("--env", metavar="ID", help="The task, unless it is a run's own."),
        click.option("--env-kwargs", help="A keyword for the task. Repeat the flag for each.", **_KEYWORDS),
        click.option("--episodes", default=20, show_default=True, help="Episodes to play, each to its end."),
        click.option("--seed", default=0, show_default=True, help="Picks the episodes."),
        click.option(
            "--deterministic/--stochastic", default=True, help="Take the likeliest action (default), or sample."
        ),
        click.option(
            "--max-steps", type=int, help="Where to stop an episode. Default: at its end, or at 10,000 if it has none."
        ),
    )
    return functools.reduce(lambda inner, option: option(inner), reversed(options), command)


@click.command("eval")
@click.argument("run", type=PATH)
@_playing_options
@click.option(
    "--trace", is_flag=False, flag_value="", metavar="[FILE]", help="Write every step as CSV, by default into RUN."
)
@click.option(
    "--video", is_flag=False, flag_value="", metavar="[FILE]", help="Film the first episode, by default into RUN."
)
@reported
def evaluate(run: Path, video: str | None, trace: str | None, env_kwargs: Any, **options: Any) -> Result:
    """Measure the agent in RUN, or a controller: module:name, or an SB3 .zip file, whose pickled code is run."""
    folder = run if run.is_dir() else Path()
    if video == "":
        video = str(_first_unused(folder, "video", ".mp4"))
    if trace == "":
        trace = str(_first_unused(folder, "trace", ".csv"))
    if trace and user_path(trace).exists():
        raise SettingError(f"{trace} exists already. Give --trace a new file.")
    result = taylorpg.evaluate(str(run), video=video, record=bool(trace), env_kwargs=dict(env_kwargs), **options)
    if trace and result.steps:
        write_columns(user_path(trace), result.steps)
    interval = " to ".join(map(format_return, result.interval or ()))
    text = (
        f"Mean return {format_return(result.mean_return)}{f' (95% interval {interval})' if interval else ''} "
        f"over {result.episodes} episodes of mean length {result.mean_length:,.1f}."
    )
    if result.success_rate is not None:
        text += f" Success rate {result.success_rate:.0%}."
    files = {"video": video, "trace": trace}
    text += "".join(f"\n{kind.title()}: {path}" for kind, path in files.items() if path)
    return Result(text, {name: x for name, x in vars(result).items() if name not in ("measures", "steps")} | files)


@click.command()
@click.argument("controllers", nargs=-1, required=True)
@_playing_options
@click.option("--vary", help="Compare again with this keyword changed. Repeat the flag for each.", **_KEYWORDS)
@reported
def compare(controllers: tuple[str, ...], env_kwargs: Any, vary: Any, **options: Any) -> Result:
    """Play CONTROLLERS on the same episodes, and measure each against the first.

    Each is a run, module:name, or an SB3 .zip file, whose pickled code is run.
    """
    variants = [dict(env_kwargs), *(dict([*env_kwargs, change]) for change in vary)]
    comparison = taylorpg.compare({name: name for name in controllers}, env_kwargs=variants, **options)
    return Result(str(comparison), {"rows": [row._asdict() for row in comparison.rows]})


@click.command()
@click.argument("run", type=PATH)
@click.option("--out", type=PATH, help="A new .onnx file. Default: agent.onnx in RUN.")
@reported
def export(run: Path, out: Path | None) -> Result:
    """Write the agent in RUN as an ONNX graph."""
    path = taylorpg.export(run, out or _first_unused(run, "agent", ".onnx"))
    return Result(f"Wrote {path}", {"out": str(path)})


def _trained(agent: "Agent", folder: Path) -> Result:
    summary = agent.summary
    assert summary is not None
    data = dataclasses.asdict(summary) | {"out": str(folder)}
    score = (
        "No episode ended" if summary.final_return is None else f"Final return {format_return(summary.final_return)}"
    )
    if summary.resumed_from == summary.steps:
        # `resume` has said that the run is already finished.
        cure = _how_to_extend(folder, summary.steps)
        return Result(f"{score} after {summary.steps:,} steps. {cure}", data)
    speed = f"{summary.steps_per_second:,.0f} steps/s" + (f" ({summary.stepping} stepping)" if summary.stepping else "")
    return Result(f"{score} after {summary.steps:,} steps, at {speed}. Saved in {folder}", data)


def _how_to_extend(folder: Path, steps: int) -> str:
    from taylorpg.storage.run import RunFolder

    run = shlex.quote(str(folder))
    if RunFolder(folder).checkpoint_files():
        return f"To double its length: taylorpg resume {run} --steps {2 * steps}"
    return f"Its checkpoints are gone, so to train its agent further, start a new run with --init-from {run}"


@contextlib.contextmanager
def _saying_how_to_resume(folder: Path) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, SystemExit, TaskError) as error:
        if (folder / "settings.toml").exists():
            advice = f"The run is saved. To carry on: taylorpg resume {shlex.quote(str(folder))}"
            if isinstance(error, TaskError):
                raise TaskError(f"{error}\n{advice}") from error
            click.echo(advice, err=True)
        raise


def _first_unused(parent: Path, stem: str, suffix: str = "") -> Path:
    names = (f"{stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in itertools.count(1))
    return next(parent / name for name in names if not (parent / name).exists())
