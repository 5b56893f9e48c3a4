"""The failures a user can mend. Each message names the cause and the cure."""

import difflib
import importlib
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType


class TaylorPGError(Exception):
    """Base class. The command line prints these without a traceback."""


class SettingError(TaylorPGError, ValueError):
    """An argument, setting or file of settings is impossible."""


class TaskError(TaylorPGError, RuntimeError):
    """The task cannot be made, is unsupported, or failed while it ran."""


class RunError(TaylorPGError, RuntimeError):
    """A run cannot be read, written or continued."""


def suggest(name: str, known: Iterable[str], otherwise: str = "") -> str:
    """A sentence that offers the nearest known name or, if none is near, `otherwise` or all of them."""
    names = {candidate.lower(): candidate for candidate in sorted(known)}
    if nearest := difflib.get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {names[nearest[0]]!r}?"
    return otherwise or f"Choose from: {', '.join(names.values())}."


def describe_exception(error: BaseException) -> str:
    """The type, text and place of an exception, in one line."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"


def import_extra(module: str, purpose: str, packages: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise SettingError(f"{purpose} needs {module}. Install it with: pip install {packages}") from error
