"""Dict and Tuple spaces as their parts, each with the path that leads to it."""

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from gymnasium import Space, spaces

from taylorpg.errors import TaskError

Path = tuple[str | int, ...]


def leaves(space: Space, path: Path = ()) -> Iterator[tuple[Path, Space]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces):
            if not isinstance(key, str | int):
                raise TaskError(f"A Dict space has the key {key!r}. Use strings as keys.")
            yield from leaves(inner, (*path, key))
    else:
        yield path, space


def pick(nested: Any, path: Path) -> Any:
    return functools.reduce(operator.getitem, path, nested)


def nest(values: Mapping[Path, Any]) -> Any:
    """Dicts where the keys are strings, and tuples where they are places."""
    if () in values:
        return values[()]
    keys = list(dict.fromkeys(path[0] for path in values))
    inner = {key: nest({path[1:]: value for path, value in values.items() if path[0] == key}) for key in keys}
    return tuple(inner[place] for place in range(len(keys))) if set(keys) == set(range(len(keys))) else inner
