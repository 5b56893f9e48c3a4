"""Any task of the proving ground, from its name: `draw/7`, `suite/House` or an outside task's."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import gymnasium as gym

from proving.outside import OUTSIDE
from taylorpg import suite
from taylorpg.errors import SettingError, suggest

# Whole multiples of the usual batch, since a run is rounded up to whole updates.
DEAR_BUDGETS, BUDGETS, CHEAP_BUDGETS = (16_384, 65_536), (24_576, 98_304), (49_152, 196_608)
DEAR_MICROSECONDS, TRAINER_MICROSECONDS = 200, 25
EVERYDAY = ("House", "Stockroom")


class Task(NamedTuple):
    name: str
    group: str
    make: Callable[[], gym.Env]
    length: int
    """Of the longest episode."""
    microseconds: int
    budgets: tuple[int, int]
    optimum: float | None = None
    """For a task of the suite, the best that is known."""
    constant: float | None = None
    """The best constant action's return, where it is computed."""

    def seconds(self, steps: int) -> float:
        """About what a run takes on one core, with its evaluation."""
        return 1.1e-6 * steps * (self.microseconds + TRAINER_MICROSECONDS)


def find(name: str) -> Task:
    source, _, within = name.partition("/")
    if source == "draw" and within.isdecimal():
        drawn = suite.draw(int(within))
        make = partial(gym.make, "taylorpg/Drawn-v0", number=drawn.number)
        return Task(name, "draws", make, drawn.outline.length, 2, CHEAP_BUDGETS, drawn.optimum, drawn.constant)
    if source == "suite" and within in suite.TASKS:
        known, make = suite.TASKS[within], partial(gym.make, f"taylorpg/{within}-v0")
        budgets = BUDGETS if within in EVERYDAY else CHEAP_BUDGETS
        return Task(name, "suite", make, known.time_limit or 1000, 10, budgets, known.best)
    if name in OUTSIDE:
        make, length, microseconds, _ = OUTSIDE[name]
        budgets = DEAR_BUDGETS if microseconds > DEAR_MICROSECONDS else BUDGETS
        return Task(name, "outside", make, length, microseconds, budgets)
    names = [*OUTSIDE, *(f"suite/{name}" for name in suite.TASKS)]
    raise SettingError(f"Unknown task {name!r}. {suggest(name, names, otherwise='Choose from ' + ', '.join(names))}")


def expand(words: list[str]) -> list[str]:
    """The names of the tasks that some words stand for. A range of draws, such as 0-23, includes both ends."""
    sets = {
        "outside": [name for name, task in OUTSIDE.items() if not task.is_held_out],
        "held-out": [name for name, task in OUTSIDE.items() if task.is_held_out],
        "everyday": [f"suite/{name}" for name in EVERYDAY],
    }
    names = []
    for word in words:
        first, _, last = word.partition("-")
        if first.isdecimal() and (last or first).isdecimal() and int(first) <= int(last or first):
            names += [f"draw/{number}" for number in range(int(first), int(last or first) + 1)]
        else:
            names += sets.get(word, [f"suite/{word}" if word in suite.TASKS else word])
    return list(dict.fromkeys(names))
