"""Declaring a setting, and checking a value against its declaration."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from typing import Any

import tomli_w

from taylorpg.errors import SettingError, suggest

AUTO, SAC = "auto", "sac"
MAX_LAYERS = 8


def setting(
    default: Any, kind: type, text: str, *limits: Any, word: str | None = None, only: tuple[str, ...] | None = None
) -> Any:
    """A field of a `Group`.

    Args:
        limits: A number's inclusive range, or a string's choices.
        word: What a number may be in place of one, such as "auto".
        only: Another setting, and the choices of it that this one belongs to.
    """
    metadata = {"kind": kind, "help": text, "limits": limits, "word": word, "only": only}
    return field(default_factory=dict, metadata=metadata) if kind is dict else field(default=default, metadata=metadata)


@dataclass(frozen=True)
class Group:
    """Settings that one part of the trainer uses, checked on construction. None stands for "not given"."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is not None or declared.default is not None:
                object.__setattr__(self, declared.name, _checked(declared, value))
        for declared in fields(self):
            only = declared.metadata["only"]
            if only and getattr(self, only[0]) not in only[1:] and getattr(self, declared.name) != declared.default:
                choices = " or ".join(map(repr, only[1:]))
                raise SettingError(f"{declared.name} belongs to {only[0]} {choices}. Choose that, or drop it.")


def _checked(declared: Field, value: Any) -> Any:
    name, (kind, limits, word) = declared.name, (declared.metadata[key] for key in ("kind", "limits", "word"))
    if word and isinstance(value, str):
        if value != word:
            raise SettingError(f'{name} must be "{word}" or a number without quotes, not {value!r}.')
        return value
    if kind in (int, float):
        return checked_number(name, value, kind, *limits)
    if kind is tuple:
        if not isinstance(value, list | tuple) or len(value) > MAX_LAYERS:
            raise SettingError(f"{name} must be a list of up to {MAX_LAYERS} widths, such as [64, 64].")
        return tuple(checked_number(f"Each width in {name}", width, int, *limits) for width in value)
    if kind is list:
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise SettingError(f"{name} must be a list of texts in square brackets, not {value!r}.")
        return tuple(value)
    if kind is dict:
        return _storable(name, value)
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, kind):
        raise SettingError(f"{name} must be {'true or false' if kind is bool else 'text'}, not {value!r}.")
    if limits and value not in limits:
        raise SettingError(f"Unknown {name} {value!r}. {suggest(str(value), limits)}")
    return value


def checked_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and low <= value <= high) or (kind is int and value != math.floor(value)):
        noun = "a whole number" if kind is int else "a number"
        hint = f" {_how_to_write(value)}" if isinstance(value, str) else ""
        raise SettingError(f"{name} must be {noun} from {low:,} to {high:,}, not {value!r}.{hint}")
    return kind(value)


def _how_to_write(text: str) -> str:
    if shorthand := re.fullmatch(r"(\d+\.?\d*) ?([kmb])", text.strip().lower()):
        return f"Write {round(float(shorthand[1]) * 1000 ** (1 + 'kmb'.index(shorthand[2]))):_}, without quotes."
    try:
        float(text)
    except ValueError:
        return "Write plain digits without quotes, such as 1_000_000, 0.99 or 3e-4."
    return "Write it without quotes."


def _storable(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise SettingError(f"{name} must be a table of names and values, not {value!r}.")
    try:
        # The task gets what a resumed run will read back: a tuple becomes a list, for one.
        return tomllib.loads(tomli_w.dumps(value))
    except TypeError as error:
        raise SettingError(
            f"{name} cannot be saved with the run: {error}. Pass a factory that supplies such values."
        ) from error
