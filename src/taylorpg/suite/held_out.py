"""Tasks that had no part in tuning the rule for the horizon."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from taylorpg.suite.base import SmallTask


class Dosing(SmallTask):
    """Each patient needs a dose of their own, and a miss costs its square. The ward's other costs drift."""

    observation_space, action_space = Box(-1, 1, (3,)), Box(0, 10, (1,))

    def begin(self) -> None:
        self.other_costs, self.patient = 1000 * self.drift(500, 0.95), self.np_random.uniform(-1, 1, 3)

    def act(self, action: Any) -> tuple[float, bool]:
        miss = float(action[0]) - self.dose(self.patient)
        self.patient = self.np_random.uniform(-1, 1, 3)
        return self.other_costs[self.t] - 40 * miss**2, False

    def observe(self) -> Any:
        return self.patient

    @staticmethod
    def dose(patient: Any) -> float:
        return 5 + 3 * patient[0] - 2 * patient[1] * patient[2]


class Conveyor(SmallTask):
    """Send each parcel to the gate with the highest of three readings. It pays 0.01 six steps later, amid drift."""

    observation_space, action_space = Box(-np.inf, np.inf, (9,)), Discrete(3)

    def begin(self) -> None:
        self.noise, self.belt, self.readings = 0.01 * self.drift(400, 0.8), [0.0] * 6, self.np_random.normal(size=3)

    def act(self, action: Any) -> tuple[float, bool]:
        self.belt.append(float(action == self.readings.argmax()))
        self.readings = self.np_random.normal(size=3)
        return 0.01 * self.belt.pop(0) + self.noise[self.t], False

    def observe(self) -> Any:
        return [*self.readings, *self.belt]


class Voyage(SmallTask):
    """Every step before the harbour costs 1. Sail on, or stop to add sail, which is best done first and for long."""

    observation_space, action_space = Box(-1, 2, (2,)), Discrete(2)

    def begin(self) -> None:
        self.distance, self.speed = 1.0, 2.5e-4

    def act(self, action: Any) -> tuple[float, bool]:
        self.distance -= self.speed * (action == 0)
        self.speed += 1e-5 * (action == 1)
        return -1.0, self.distance <= 0

    def observe(self) -> Any:
        return [self.distance, 20 * self.speed]


class Gamble(SmallTask):
    """Take 1, or take 1.5 and be ruined with chance 0.002. That is worth it only in the last 250 of 2,000 steps."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def begin(self) -> None:
        """The clock is all that there is."""

    def act(self, action: Any) -> tuple[float, bool]:
        return 1 + 0.5 * action, self.t == 1999 or (action == 1 and self.np_random.random() < 0.002)

    def observe(self) -> Any:
        return [self.t / 2000]


class Soil(SmallTask):
    """A harvest pays the soil's quality and lowers it by 1/5,000. A fallow step pays nothing and raises it as much."""

    observation_space, action_space = Box(0, 1, (1,)), Discrete(2)

    def begin(self) -> None:
        self.quality = 0.5

    def act(self, action: Any) -> tuple[float, bool]:
        reward = self.quality * (action == 0)
        self.quality = min(max(self.quality + (2 * int(action) - 1) / 5000, 0.0), 1.0)
        return reward, False

    def observe(self) -> Any:
        return [self.quality]
