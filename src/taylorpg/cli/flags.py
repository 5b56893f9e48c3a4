"""A flag for every setting."""

import ast
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from taylorpg.runs.settings import AUTO, Settings

PATH = click.Path(path_type=Path)


def whole_number(text: str) -> int | float:
    """Accepts 1_000_000 and 1e6. `Settings` refuses a fraction."""
    try:
        return int(text)
    except ValueError:
        return float(text)


def _number_or_auto(text: str) -> float | str:
    return text if text == AUTO else float(text)


def _widths(text: str) -> list[int]:
    return [int(width) for width in text.strip("[]").replace(",", " ").split()]


def _keyword(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"write NAME=VALUE, such as g=9.81, not {text!r}")
    if value in ("true", "false"):
        return name, value == "true"
    try:
        return name, ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


_PARSERS: dict[type, dict[str, Any]] = {
    int: {"type": whole_number, "metavar": "N"},
    float: {"type": float, "metavar": "X"},
    tuple: {"type": _widths, "metavar": "N,N"},
    dict: {"type": _keyword, "metavar": "NAME=VALUE", "multiple": True},
    bool: {},
}


def setting_flags(command: Callable[..., None]) -> Callable[..., None]:
    """A flag that is not given arrives as None, so that a config file can supply it."""
    for setting in reversed(dataclasses.fields(Settings)):
        if setting.name == "env":
            continue
        kind, text, name = setting.metadata["kind"], setting.metadata["help"], setting.name.replace("_", "-")
        parser = {"metavar": "|".join(setting.metadata["limits"])} if kind is str else _PARSERS[kind]
        if setting.default == AUTO:
            parser = {"type": _number_or_auto, "metavar": f"X|{AUTO}"}
        if kind is dict:
            text += " Repeat the flag for each."
        elif kind is not bool and setting.default is not None:
            text += f" Default: {setting.default}."
        flag = f"--{name}/--no-{name}" if kind is bool else f"--{name}"
        command = click.option(flag, default=None, help=text, **parser)(command)
    return command


def given_settings(flags: dict[str, Any]) -> dict[str, Any]:
    flags = flags | {"env_kwargs": dict(flags["env_kwargs"]) or None}
    return {name: value for name, value in flags.items() if value is not None}
