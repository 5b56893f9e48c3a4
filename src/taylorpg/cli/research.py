"""The commands that look across runs, or at the maths."""

from pathlib import Path

import click

from taylorpg.cli.flags import PATH
from taylorpg.cli.output import Result, reported


@click.command()
@click.option(
    "--out", type=PATH, default="theory", show_default=True, help="The folder for figures and numbers."
)
@click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Picks the MDPs and samples."
)
@reported
def theory(out: Path, seed: int) -> Result:
    """Draw the tabular experiments, with their numbers as CSV."""
    from taylorpg.study.theory import run_theory

    names = run_theory(out, seed)
    return Result(
        f"Wrote {', '.join(names)} to {out}, each as PNG, SVG and CSV.", {"out": str(out), "figures": names}
    )
