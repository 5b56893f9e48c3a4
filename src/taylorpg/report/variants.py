"""Telling apart runs that share a task's name, but whose settings made different tasks of it."""

import json
from collections import defaultdict
from collections.abc import Sequence

from taylorpg.storage.study import Entry

# These can change what is paid, or for how long. Any other setting changes only how the agent learns and acts.
_DEFINING = ("env", "env_kwargs", "wrappers")


def by_variant(entries: Sequence[Entry], is_tested: bool = False) -> dict[str, list[Entry]]:
    """The runs on each distinct task. Where a name covers several, the settings that differ are added to it.

    With `is_tested`, a run's task is the one that it was evaluated on.
    """
    tasks: dict[str, dict[tuple[str, ...], list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        settings = entry.settings | (entry.test or {} if is_tested else {})
        defining = (settings.get(name) or None for name in _DEFINING)
        tasks[entry.task][tuple(json.dumps(v, sort_keys=True, ensure_ascii=False) for v in defining)].append(entry)
    named = {}
    for task, variants in tasks.items():
        differing = [place for place, values in enumerate(zip(*variants, strict=True)) if len(set(values)) > 1]
        for values, runs in variants.items():
            details = (f"{_DEFINING[place]}={values[place]}" for place in differing if values[place] != "null")
            named[" ".join([task, *details])] = runs
    return named


def nearest_method(entries: Sequence[Entry], model: Entry) -> str:
    """The method among `entries` that has the fewest settings unlike those of `model`."""

    def differences(entry: Entry) -> int:
        names = (entry.settings.keys() | model.settings.keys()) - {"seed"}
        return sum(entry.settings.get(name) != model.settings.get(name) for name in names)

    return min(entries, key=differences).method
