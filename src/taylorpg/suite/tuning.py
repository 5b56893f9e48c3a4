"""Tasks on which the rule for the horizon was tuned."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from taylorpg.suite.base import SmallTask


class Offers(SmallTask):
    """Pick one of six offers for each customer. A choice has no later effect, and a hidden market drifts."""

    observation_space, action_space = Box(-np.inf, np.inf, (8,)), Discrete(6)
    tastes = np.random.default_rng(3).normal(size=(6, 8)) / math.sqrt(8)

    def begin(self) -> None:
        self.market, self.customer = self.drift(1000, 0.9), self.np_random.normal(size=8)

    def act(self, action: Any) -> tuple[float, bool]:
        reward = 0.2 * float(self.tastes[action] @ self.customer) + self.market[self.t]
        self.customer = self.np_random.normal(size=8)
        return reward, False

    def observe(self) -> Any:
        return self.customer


class Bandit(SmallTask):
    """Naming the highest of four readings costs 100, and any other 200. Each step is the last with chance 0.1."""

    observation_space, action_space = Box(-np.inf, np.inf, (4,)), Discrete(4)

    def begin(self) -> None:
        self.readings = self.np_random.normal(size=4)

    def act(self, action: Any) -> tuple[float, bool]:
        reward = -100 if action == self.readings.argmax() else -200
        self.begin()
        return reward, self.np_random.random() < 0.1

    def observe(self) -> Any:
        return self.readings


class Deposit(SmallTask):
    """The first action takes 1 now or 1.2 on step 90. Waiting wins only above a discount of 0.998."""

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)

    def begin(self) -> None:
        self.waiting = 0

    def act(self, action: Any) -> tuple[float, bool]:
        if self.t == 0:
            self.waiting = int(action)
        return {0: 1.0 - self.waiting, 90: 1.2 * self.waiting}.get(self.t, 0.0), self.t == 99

    def observe(self) -> Any:
        return [self.t / 100, self.waiting]


class TwoGoals(SmallTask):
    """A corridor of 60 places, whose left end pays 0.0006 and whose right end pays 0.001."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def begin(self) -> None:
        self.place = int(self.np_random.integers(1, 60))

    def act(self, action: Any) -> tuple[float, bool]:
        self.place += 2 * int(action) - 1
        return {0: 0.0006, 60: 0.001}.get(self.place, 0.0), self.place in (0, 60)

    def observe(self) -> Any:
        return [self.place / 60]


class Invest(SmallTask):
    """Each step, take 1 or buy a unit that pays 1/300 on every later step."""

    observation_space, action_space = Box(0, 1, (2,)), Discrete(2)

    def begin(self) -> None:
        self.units = 0

    def act(self, action: Any) -> tuple[float, bool]:
        reward = self.units / 300 + 1.0 - int(action)
        self.units += int(action)
        return reward, self.t == 999

    def observe(self) -> Any:
        return [self.t / 1000, self.units / 1000]


class Fishery(SmallTask):
    """A stock that regrows by 0.4% a step at most. Any horizon under 250 steps does best by fishing it out."""

    observation_space, action_space = Box(0, 1, (1,)), Box(-1, 1, (1,))

    def begin(self) -> None:
        self.stock = self.np_random.uniform(0.3, 0.9)

    def act(self, action: Any) -> tuple[float, bool]:
        catch = 0.005 * (float(action[0]) + 1) * self.stock
        self.stock += 0.004 * self.stock * (1 - self.stock) - catch
        return 1000 * catch, False

    def observe(self) -> Any:
        return [self.stock]


class Battery(SmallTask):
    """Power u pays u and drains (0.09 + u²) / 300, until the battery is flat. A power of 0.3 gets the most from it."""

    observation_space, action_space = Box(-1, 1, (1,)), Discrete(4)

    def begin(self) -> None:
        self.charge = 1.0

    def act(self, action: Any) -> tuple[float, bool]:
        power = (0.1, 0.3, 0.6, 1.0)[action]
        self.charge -= (0.09 + power**2) / 300
        return power, self.charge <= 0

    def observe(self) -> Any:
        return [self.charge]


class Forest(SmallTask):
    """Take 1, or plant a tree that pays 3 over some 10,000 steps."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def begin(self) -> None:
        self.cover = self.np_random.random()

    def act(self, action: Any) -> tuple[float, bool]:
        reward = 1.0 - int(action) + 3 * self.cover
        self.cover += (int(action) - self.cover) / 10_000
        return reward, False

    def observe(self) -> Any:
        return [self.cover]
