"""A flag for every setting."""

import ast
import contextlib
import datetime
import json
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from taylorpg.errors import SettingError
from taylorpg.settings import FIELDS
from taylorpg.storage.paths import user_path


def _path(text: str) -> Path:
    try:
        return user_path(text)
    except SettingError as error:
        raise click.ClickException(str(error)) from error


PATH: Any = click.types.FuncParamType(_path)
PATH.name = "path"


def number(text: str) -> int | float | str:
    """Accepts 1_000_000 and 1e6. Anything else is passed on, for the setting's own check to name the cure."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return text


def _widths(text: str) -> list[int]:
    return [int(width) for width in text.strip("[]").replace(",", " ").split()]


def parse_keyword(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"write NAME=VALUE, such as g=9.81, not {text!r}")
    for parse in (ast.literal_eval, json.loads, lambda text: tomllib.loads(f"value = {text}")["value"]):
        with contextlib.suppress(ValueError, SyntaxError):
            parsed = parse(value)
            # TOML would read a date, where a task expects the text of one.
            return name, value if isinstance(parsed, datetime.date | datetime.time) else parsed
    if value.lstrip().startswith(("[", "{", "(")):
        raise ValueError(f"""cannot read {value}. Write it as in Python or JSON, such as {name}='{{"a": [1, 2]}}'""")
    return name, value


_PARSERS: dict[type, dict[str, Any]] = {
    int: {"type": number, "metavar": "N"},
    float: {"type": number, "metavar": "X"},
    tuple: {"type": _widths, "metavar": "N,N"},
    dict: {"type": parse_keyword, "metavar": "NAME=VALUE", "multiple": True},
    list: {"metavar": "NAME(...)", "multiple": True},
    bool: {},
}


def setting_flags(command: Callable[..., None]) -> Callable[..., None]:
    """A flag that is not given arrives as None, so that a config file can supply it."""
    for setting in reversed(FIELDS.values()):
        if setting.name == "env":
            continue
        kind, text, name = setting.metadata["kind"], setting.metadata["help"], setting.name.replace("_", "-")
        parser = {"metavar": "|".join(setting.metadata["limits"]) or "PATH"} if kind is str else _PARSERS[kind]
        if word := setting.metadata["word"]:
            parser = parser | {"metavar": f"X|{word}"}
        if kind in (dict, list):
            text += " Repeat the flag for each."
        elif kind is not bool and setting.default is not None:
            text += f" Default: {setting.default}."
        flag = f"--{name}/--no-{name}" if kind is bool else f"--{name}"
        command = click.option(flag, default=None, help=text, **parser)(command)
    return command


def given_settings(flags: dict[str, Any]) -> dict[str, Any]:
    tables = {name: dict(flags[name]) or None for name in ("env_kwargs", "constants", "limits")}
    flags = flags | tables | {"wrappers": flags["wrappers"] or None}
    return {name: value for name, value in flags.items() if value is not None}
