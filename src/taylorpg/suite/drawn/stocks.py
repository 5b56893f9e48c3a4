"""Stocks and queues: a level that one flow fills and another drains, where a decision takes some steps to act."""

import math
from typing import Any

import numpy as np

from taylorpg.suite.drawn.dynamics import Outline, log_uniform
from taylorpg.suite.drawn.tabular import ACTIONS, END, Outcomes, Tabular

LARGEST_ROOM = 250
MOST_LEVELS_AND_ORDERS = 1100


class _Store:
    """A state is the level, the season, and the decisions that have yet to act, oldest first.

    There are two seasons, which last for the time constant on average. Each has its own price and its own rate of
    customers, of whom up to three come in a step.
    """

    def __init__(self, rng: np.random.Generator, outline: Outline) -> None:
        self.ending, self.season_length = outline.ending, 1 + outline.time_constant
        self.room = min(round(8 + outline.time_constant * rng.uniform(0.5, 1.5)), LARGEST_ROOM)
        longest_lead = min(3, int(math.log(MOST_LEVELS_AND_ORDERS / self.room, ACTIONS)))
        self.lead = int(rng.integers(longest_lead + 1))
        self.customers = [
            [math.comb(3, count) * rate**count * (1 - rate) ** (3 - count) for count in range(4)]
            for rate in rng.uniform(0.1, 0.7, 2).tolist()
        ]
        self.prices = rng.uniform(0.1, 0.9, 2).tolist()
        self.holding_cost = log_uniform(rng, 0.3, 3) / self.room
        self.is_box = bool(rng.integers(2))

    def tabulate(self, name: str, level: int) -> Tabular:
        description = (
            f"a {name} of up to {self.room} with a lead time of {self.lead} "
            f"and seasons of {self.season_length:.0f} steps"
        )
        starts = [(level, season, (1,) * self.lead) for season in range(2)]
        return Tabular(description, starts, self.outcomes, self.features, self.is_box)

    def outcomes(self, state: Any, action: int) -> Outcomes:
        level, season, pending = state
        decisions = (*pending, action)
        acting, waiting = decisions[0], decisions[1:]
        for customers, chance in enumerate(self.customers[season]):
            for share, following, reward in self.settle(level, acting, customers, action, self.prices[season]):
                if following is END:
                    yield chance * share, END, reward
                else:
                    change = 1 / self.season_length
                    yield chance * share * (1 - change), (following, season, waiting), reward
                    yield chance * share * change, (following, 1 - season, waiting), reward

    def settle(self, level: int, acting: int, customers: int, action: int, price: float) -> Outcomes:
        """The outcomes of one step, with the next level in place of the next state."""
        raise NotImplementedError

    def features(self, state: Any) -> list[float]:
        level, season, pending = state
        # The logarithm tells apart the few levels near empty, where most of the decisions are.
        return [level / self.room, math.log1p(level), season, *pending]


class _Stock(_Store):
    """Buy at the season's price and sell for 1. Under `failure`, each sale that is missed may end the business."""

    def __init__(self, rng: np.random.Generator, outline: Outline) -> None:
        super().__init__(rng, outline)
        self.shortage_cost = rng.uniform(0, 1)
        self.risk = min(1, log_uniform(rng, 10, 100) / outline.length) if self.ending == "failure" else 0

    def settle(self, level: int, acting: int, customers: int, action: int, price: float) -> Outcomes:
        sold = min(level + acting, customers)
        left, missed = min(level + acting - sold, self.room), customers - sold
        reward = sold - price * action - self.holding_cost * left - self.shortage_cost * missed
        survival = (1 - self.risk) ** missed
        return (survival, left, reward), (1 - survival, END, reward)


class _Queue(_Store):
    """Book servers at the season's price, and pay for each job that waits or finds no room.

    Under `failure` each step earns a fee, until a job finds no room. Under `goal` the queue must be emptied.
    """

    def __init__(self, rng: np.random.Generator, outline: Outline) -> None:
        super().__init__(rng, outline)
        self.overflow_cost = rng.uniform(1, 4)
        self.fee = {"failure": rng.uniform(1.5, 3), "goal": -rng.uniform(0, 0.5)}.get(self.ending, 0.0)

    def settle(self, level: int, acting: int, customers: int, action: int, price: float) -> Outcomes:
        waiting = max(level + customers - acting, 0)
        left = min(waiting, self.room)
        wages = price * action * (1 + action) / 3
        reward = self.fee - wages - self.holding_cost * left - self.overflow_cost * (waiting - left)
        has_ended = waiting > self.room if self.ending == "failure" else self.ending == "goal" and not left
        yield 1.0, END if has_ended else left, reward


def stock(rng: np.random.Generator, outline: Outline) -> Tabular:
    return _Stock(rng, outline).tabulate("stock", 3)


def queue(rng: np.random.Generator, outline: Outline) -> Tabular:
    store = _Queue(rng, outline)
    return store.tabulate("queue", store.room * 3 // 4 if outline.ending == "goal" else store.room // 4)
