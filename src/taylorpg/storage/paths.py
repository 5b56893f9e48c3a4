"""Paths as users type them."""

import os
import re
import unicodedata
from pathlib import Path

from taylorpg.errors import SettingError

PathLike = str | os.PathLike[str]


def user_path(path: PathLike) -> Path:
    """With `~` expanded, which a shell does not do in `--out=~/runs` or in a file."""
    expanded = Path(path).expanduser()
    if any(unicodedata.category(letter) == "Cc" for letter in str(expanded)) and not expanded.exists():
        raise SettingError(
            f"The path {str(path)!r} holds a control character, which is what a backslash and a letter become "
            "between double quotes. Write / in place of each backslash."
        )
    return expanded


def slug(name: str) -> str:
    """A name as a harmless part of a file's name."""
    return re.sub(r"[^A-Za-z0-9-]+", "_", name)[:40]
