"""Small tasks whose best discount runs from 0 to beyond 0.9999. Train one as `taylorpg.suite:Fishery-v0`."""

import warnings
from typing import Any, NamedTuple

import gymnasium as gym

from taylorpg.suite import held_out, tuning
from taylorpg.suite.drawn import Draw, draw, make_drawn
from taylorpg.suite.everyday import House, Stockroom, base_stock, preheat

__all__ = ["TASKS", "Draw", "SuiteTask", "base_stock", "draw", "preheat"]


class SuiteTask(NamedTuple):
    entry_point: Any
    time_limit: int | None
    floor: float
    """The mean return of a short-sighted policy, or where looking ahead is not the difficulty, of a blind one."""
    best: float
    """The best that is known for a policy that sees only the observation."""

    def share(self, final_return: float) -> float:
        """How far a return has come from the floor to the best."""
        return (final_return - self.floor) / (self.best - self.floor)


TASKS = {
    "Offers": SuiteTask(tuning.Offers, 1000, 0, 274.5),
    "Bandit": SuiteTask(tuning.Bandit, None, -1750, -1000),
    "TwoGoals": SuiteTask(tuning.TwoGoals, 500, 0.0008, 0.001),
    "FinePendulum": SuiteTask("taylorpg.suite.fine:FinePendulum", 1000, -1200, -205),
    "Deposit": SuiteTask(tuning.Deposit, 100, 1, 1.2),
    "Invest": SuiteTask(tuning.Invest, 1000, 1000, 1816),
    "Fishery": SuiteTask(tuning.Fishery, 4000, 800, 4170),
    "Battery": SuiteTask(tuning.Battery, 4000, 276, 500),
    "FineSwimmer": SuiteTask("taylorpg.suite.fine:FineSwimmer", 4000, 0, 360),
    "Forest": SuiteTask(tuning.Forest, 40_000, 54_700, 105_300),
    "Dosing": SuiteTask(held_out.Dosing, 500, -69_000, 0),
    "Conveyor": SuiteTask(held_out.Conveyor, 400, 1.31, 3.94),
    "Voyage": SuiteTask(held_out.Voyage, 4000, -849, -608),
    "Gamble": SuiteTask(held_out.Gamble, 2000, 736, 2045),
    "Soil": SuiteTask(held_out.Soil, 20_000, 625, 8750),
    "House": SuiteTask(House, 288, -38, -16.3),
    "Stockroom": SuiteTask(Stockroom, 365, -11_700, -8000),
}
"""Each `SuiteTask` by its name, without `-v0`."""


def _register(name: str, entry_point: Any, **options: Any) -> None:
    """Name-v0 may be a user's own task, which must not be replaced. taylorpg/Name-v0 is always the suite's."""
    gym.register(f"taylorpg/{name}-v0", entry_point, **options)
    if f"{name}-v0" in gym.registry:
        warnings.warn(f"{name}-v0 is already registered. The suite's is taylorpg/{name}-v0.", stacklevel=2)
    else:
        gym.register(f"{name}-v0", entry_point, **options)


for _name, _task in TASKS.items():
    _register(_name, _task.entry_point, max_episode_steps=_task.time_limit)
_register("Drawn", make_drawn)
