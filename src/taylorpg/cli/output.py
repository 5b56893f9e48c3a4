"""How every command reports a result or a failure."""

import contextlib
import functools
import json
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import click

from taylorpg.errors import TaylorPGError


class Result(NamedTuple):
    text: str
    data: dict[str, Any]
    exit_code: int = 0


@contextlib.contextmanager
def _output_to_standard_error() -> Iterator[None]:
    """For Python's prints, and for those of a simulator's compiled code."""
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(original, 1)
        os.close(original)


def reported(command: Callable[..., Result]) -> Callable[..., None]:
    """Add `--json` to a command, print its result, and turn its failures into one line."""

    @click.option("--json", "as_json", is_flag=True, help="Print one JSON object; progress goes to standard error.")
    @functools.wraps(command)
    def run(as_json: bool, **arguments: Any) -> None:
        try:
            with _output_to_standard_error() if as_json else contextlib.nullcontext():
                result = command(**arguments)
        except TaylorPGError as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            sys.exit(130)
        click.echo(json.dumps(result.data, default=str) if as_json else result.text)
        sys.exit(result.exit_code)

    return run
