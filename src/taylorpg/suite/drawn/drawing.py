"""From a number to a task."""

import functools
import numbers
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit

from taylorpg.errors import SettingError
from taylorpg.suite.drawn import finite, linear, stocks
from taylorpg.suite.drawn.dynamics import Dynamics, Ending, Outline, Returns, log_uniform
from taylorpg.suite.drawn.env import DrawnEnv, Payment

Generator = Callable[[np.random.Generator, Outline], Dynamics]

_TIMED: tuple[Ending, ...] = ("limit", "limit", "fixed")
# The families, taken in turn, and within each its kinds, with the endings that each can have.
FAMILIES: dict[str, list[tuple[Generator, tuple[Ending, ...]]]] = {
    "linear": [(linear.Lags, _TIMED)],
    "stocks": [(stocks.stock, (*_TIMED, "failure", "failure")), (stocks.queue, (*_TIMED, "failure", "goal", "goal"))],
    "finite": [(kind, (*_TIMED, "failure", "failure", "goal", "goal")) for kind in (finite.chain, finite.graph)],
}
SHORTEST, LONGEST, SLOWEST = 20, 5000, 1000
# An outline is kept for several tries, so that redrawing does little to change which outlines occur.
TRIES_PER_OUTLINE = 8


@dataclass(frozen=True)
class Draw:
    """A drawn task. Its returns are expected sums over an episode."""

    number: int
    family: str
    outline: Outline
    payment: Payment
    shows_clock: bool
    optimum: float
    """Of the best policy that knows the step. Unless `is_exact`, its actions may also pass their bounds."""
    constant: float
    """Of `best_constant_action`."""
    best_constant_action: Any = field(compare=False)
    dynamics: Dynamics = field(compare=False, repr=False)

    @property
    def is_exact(self) -> bool:
        return self.dynamics.is_exact

    @property
    def time_limit(self) -> int | None:
        return None if self.outline.ending == "fixed" else self.outline.length

    @property
    def description(self) -> str:
        length, (scale, offset, noise, noise_steps, period) = self.outline.length, self.payment
        ending = {
            "limit": f"a time limit of {length}",
            "fixed": f"terminates after {length} steps",
            "failure": f"ends in a failure or a time limit of {length}",
            "goal": f"ends in a goal or a time limit of {length}",
        }[self.outline.ending]
        reward = [f"rewards × {scale:.2g}"]
        reward += [f"offset by {scale * offset:.2g}"] * bool(offset)
        reward += [f"with {'white' if noise_steps == 1 else 'drifting'} noise"] * bool(noise)
        reward += [f"paid every {period} steps"] * (period > 1)
        return f"{self.dynamics.description}; {ending}{', with a clock' * self.shows_clock}; {', '.join(reward)}"

    def make(self) -> gym.Env:
        env = DrawnEnv(self.dynamics, self.outline, self.payment, self.shows_clock)
        return TimeLimit(env, self.time_limit) if self.time_limit else env


def draw(number: int) -> Draw:
    """The task of that number, from 0 up. Train on it as `taylorpg.suite:Drawn-v0` with the keyword `number`."""
    if isinstance(number, bool) or not isinstance(number, numbers.Integral) or number < 0:
        raise SettingError(f"A draw's number must be a whole number from 0 up, not {number!r}.")
    return _draw(int(number))


def make_drawn(number: int = 0) -> gym.Env:
    return draw(number).make()


@functools.lru_cache(maxsize=2)
def _draw(number: int) -> Draw:
    rng = np.random.default_rng(number)
    turn, place = divmod(number, len(FAMILIES))
    family, kinds = list(FAMILIES.items())[place]
    generate, endings = kinds[turn % len(kinds)]
    while True:
        length = round(log_uniform(rng, SHORTEST, LONGEST))
        outline = Outline(length, endings[rng.integers(len(endings))], log_uniform(rng, 1, min(length / 2, SLOWEST)))
        for _ in range(TRIES_PER_OUTLINE):
            dynamics = generate(rng, outline)
            if _is_worth_learning(returns := dynamics.returns(length)):
                payment = _draw_payment(rng, outline, (returns.optimum - returns.constant) / length)
                optimum, constant = (payment.scale * (total + payment.offset * length) for total in returns[:2])
                shows_clock, action = rng.random() < 1 / 3, returns.best_constant_action
                return Draw(number, family, outline, payment, shows_clock, optimum, constant, action, dynamics)


def _is_worth_learning(returns: Returns) -> bool:
    """The optimum must be well above the best constant action, beside both its size and what random actions lose."""
    gap = returns.optimum - returns.constant
    return gap > 0.15 * abs(returns.constant) and gap > 0.3 * (returns.optimum - returns.random)


def _draw_payment(rng: np.random.Generator, outline: Outline, gap: float) -> Payment:
    """`gap` is what the optimum gains over the best constant action in a step."""
    # Where the policy decides an episode's length, an offset changes the task. There the dynamics have their own.
    has_offset = outline.ending in _TIMED and rng.random() < 1 / 2
    offset = float(rng.choice([-1, 1])) * log_uniform(rng, 0.3, 30) if has_offset else 0.0
    noise_kind = rng.choice(["none", "white", "drifting"])
    noise = 0.0 if noise_kind == "none" else gap * log_uniform(rng, 0.3, 5)
    noise_steps = log_uniform(rng, 5, 200) if noise_kind == "drifting" else 1.0
    period = round(log_uniform(rng, 2, min(30, outline.length / 4))) if rng.random() < 1 / 4 else 1
    return Payment(log_uniform(rng, 0.01, 100), offset, noise, noise_steps, period)
