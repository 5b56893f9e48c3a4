"""Two everyday control tasks, each with the rule that an engineer would write."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from taylorpg.suite.base import SmallTask

DEMAND = np.array([5.0, 10.0, 3.0], np.float32)


class House(SmallTask):
    """A heat pump, thermal mass, weather and a tariff: three days in quarter hours.

    `info["cost"]` is the step's discomfort in kelvin hours, and `info["bill"]` the price of its power.

    Args:
        penalty: The price of a kelvin hour of discomfort.
        leak: How fast the air loses heat to the outside.
    """

    observation_space, action_space = Box(-50.0, 60.0, (8,), np.float32), Box(0.0, 4.0, (1,), np.float32)

    def __init__(self, penalty: float = 1.0, leak: float = 0.2) -> None:
        self.penalty, self.leak = penalty, leak

    def begin(self) -> None:
        self.weather, self.climate, self.clearness = 0.0, self.np_random.uniform(-4, 8), self.np_random.uniform(0, 2)
        self.air = self.np_random.uniform(18.5, 21)
        self.mass = self.air - self.np_random.uniform(0, 1)
        self._set_hour(0)

    def act(self, action: Any) -> tuple[float, bool]:
        power, flow = float(action[0]), self.mass - self.air
        self.bill = 0.25 * power * self.price
        self.air += 0.125 * (3 * power + self.sun + flow + self.leak * (self.outside - self.air))
        self.mass -= flow / 60
        self.weather = 0.97 * self.weather + 0.3 * self.np_random.normal()
        self._set_hour((self.t + 1) / 4 % 24)
        self.discomfort = 0.25 * (max(0.0, self.coldest - self.air) + max(0.0, self.air - 24))
        return -self.bill - self.penalty * self.discomfort, False

    def observe(self) -> Any:
        angle = self.hour * np.pi / 12
        return [self.air, self.mass, self.outside, self.sun, self.price, self.coldest, np.sin(angle), np.cos(angle)]

    def info(self) -> dict[str, Any]:
        return {"cost": self.discomfort, "bill": self.bill}

    def _set_hour(self, hour: float) -> None:
        self.hour = hour
        self.outside = self.climate + 4 * np.sin((hour - 9) * np.pi / 12) + self.weather
        self.sun = self.clearness * np.sin((hour - 8) * np.pi / 8) if 8 < hour < 16 else 0.0
        self.price = 0.45 if 16 <= hour < 20 else 0.10 if hour < 6 else 0.25
        self.coldest = 20.0 if 7 <= hour < 23 else 17.0


def preheat(observation: np.ndarray) -> np.ndarray:
    """A rule for House: warm it while power is cheap."""
    air, mass, outside, sun, _, _, sine, cosine = observation
    hour = (np.arctan2(sine, cosine) * 12 / np.pi + 1e-3) % 24
    wanted = 23.5 if hour < 6 else 22.0 if 14.5 <= hour < 16 else 20.05 if hour < 22.75 else 17.1
    heat = 5.6 * (wanted - air) - (mass - air) - 0.2 * (outside - air) - sun
    return np.clip([heat / 3], 0, 4).astype(np.float32)


class Stockroom(SmallTask):
    """Order three products for a year of days. Orders take three days, and a lost sale costs nine days of storage."""

    observation_space, action_space = Box(0, np.inf, (9,), np.float32), Box(0 * DEMAND, 3 * DEMAND)

    def begin(self) -> None:
        # The rows are what is on the shelves, and what comes in one day and in two.
        self.stock = np.tile(DEMAND, (3, 1))

    def act(self, action: Any) -> tuple[float, bool]:
        spare = self.stock[0] - self.np_random.poisson(DEMAND)
        left, lost = np.maximum(spare, 0), np.maximum(-spare, 0)
        self.stock = np.array([left + self.stock[1], self.stock[2], np.round(action)], np.float32)
        return -float(left.sum() + 9 * lost.sum()), False

    def observe(self) -> Any:
        return self.stock.ravel()


def base_stock(observation: np.ndarray) -> np.ndarray:
    """A rule for Stockroom: order up to four days of demand and a margin."""
    wanted = 4 * DEMAND + 0.8 * np.sqrt(4 * DEMAND)
    return np.clip(wanted - observation.reshape(3, 3).sum(axis=0), 0, 3 * DEMAND)
