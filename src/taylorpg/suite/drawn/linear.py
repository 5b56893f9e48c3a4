"""Linear systems with lags and quadratic costs, solved by the Riccati recursion."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from jaxtyping import Float

from taylorpg.suite.drawn.dynamics import OBSERVATION_SIZE, Outline, Returns, last, log_uniform

# The entries of a state, then a constant 1, then the two actions. PIPE is the first of three delayed actions.
INNER, OUTPUT, LOAD, TARGET, PIPE, ONE, SLOW, FAST = 0, 1, 2, 3, 4, 7, 8, 9
_PADDING = (0.0,) * (OBSERVATION_SIZE - ONE)

Matrix = Float[np.ndarray, "rows columns"]


class Lags:
    """Hold an output at a drifting target, against a drifting load.

    The first action reaches the output through a delay and two lags. The second is weaker, and skips all but the
    last lag. A step costs the squares of the miss and of both actions.
    """

    is_exact = False

    def __init__(self, rng: np.random.Generator, outline: Outline) -> None:
        lag = outline.time_constant
        self.action_space: gym.Space = Box(-1, 1, (2,))
        self.delay = int(rng.integers(4))
        self.inner_rate, self.output_rate = 1 / log_uniform(rng, 1, lag), 1 / lag
        self.slow_gain, self.fast_gain = rng.uniform(1, 3), rng.uniform(0, 1)
        self.slow_cost, self.fast_cost = log_uniform(rng, 0.03, 1), log_uniform(rng, 0.03, 1)
        self.bias = rng.uniform(-0.5, 0.5)
        # How long the load and the target last, against the time that the system takes to answer.
        self.load_memory, self.target_memory = (
            1 - 1 / ((lag + self.delay) * log_uniform(rng, 2, 30)) for _ in range(2)
        )
        self.spreads = np.array([0.3, 0.3, rng.uniform(0.1, 0.6), rng.uniform(0.4, 1.0)])
        memories = np.array([1 - self.output_rate, self.load_memory, self.target_memory])
        # Left alone, the output, the load and the target then keep the spreads that they start with.
        self.shocks = self.spreads[OUTPUT:] * np.sqrt(1 - memories**2)
        self.description = f"lags of {1 / self.inner_rate:.0f} and {lag:.0f} steps after a delay of {self.delay}"

    def begin(self, rng: np.random.Generator) -> tuple[float, ...]:
        return (*(self.spreads * rng.normal(size=PIPE)).tolist(), 0.0, 0.0, 0.0)

    def chances(self, rng: np.random.Generator, steps: int) -> list[Any]:
        return (self.shocks * rng.normal(size=(steps, 3))).tolist()

    def move(self, state: Any, action: Any, chance: Any) -> tuple[Any, float, bool]:
        inner, output, load, target, newest, older, _ = state
        slow, fast = float(action[0]), float(action[1])
        arriving = state[PIPE + self.delay - 1] if self.delay else slow
        inner += self.inner_rate * (self.slow_gain * arriving - inner)
        output += self.output_rate * (inner + self.fast_gain * fast + load + self.bias - output) + chance[0]
        load, target = self.load_memory * load + chance[1], self.target_memory * target + chance[2]
        cost = (output - target) ** 2 + self.slow_cost * slow * slow + self.fast_cost * fast * fast
        return (inner, output, load, target, slow, newest, older), -cost, False

    def observe(self, state: Any) -> np.ndarray:
        return np.array(state + _PADDING, np.float32)

    def returns(self, length: int) -> Returns:
        start = np.diag([*self.spreads**2, 0, 0, 0, 1])
        _, least_cost = last(self.riccati(length))
        # The cost of a constant action u is (1, u)ᵀ C (1, u). Random actions add a cost for their variance, 1/3.
        transition, noise, step_cost = self._matrices()
        held = np.vstack([transition, np.eye(FAST + 1)[SLOW:]])
        cost, from_variance = np.zeros((FAST + 1, FAST + 1)), 0.0
        unheld = np.zeros_like(transition[:, :SLOW])
        for _ in range(length):
            from_noise = np.vdot(noise, unheld)
            fresh = step_cost + transition.T @ unheld @ transition
            from_variance += np.trace(fresh[SLOW:, SLOW:]) / 3
            unheld = fresh[:SLOW, :SLOW]
            cost = step_cost + held.T @ cost @ held
            cost[ONE, ONE] += from_noise
        idle_cost = np.vdot(start, cost[:SLOW, :SLOW])
        action = -np.linalg.solve(cost[SLOW:, SLOW:], cost[SLOW:, ONE])
        constant = -float(idle_cost + action @ cost[SLOW:, ONE])
        return Returns(-float(np.vdot(start, least_cost)), constant, -float(idle_cost + from_variance), action)

    def riccati(self, length: int) -> Iterator[tuple[Matrix, Matrix]]:
        """From the last step to the first: K and P, where the best action is K x and the least cost to go is xᵀ P x."""
        transition, noise, step_cost = self._matrices()
        to_go = np.zeros((SLOW, SLOW))
        for _ in range(length):
            joint = step_cost + transition.T @ to_go @ transition
            joint[ONE, ONE] += np.vdot(noise, to_go)
            gain = -np.linalg.solve(joint[SLOW:, SLOW:], joint[SLOW:, :SLOW])
            to_go = joint[:SLOW, :SLOW] + joint[:SLOW, SLOW:] @ gain
            # Rounding errors that are not symmetric would grow.
            to_go = (to_go + to_go.T) / 2
            yield gain, to_go

    def _matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        """A, Σ and Q: with z = (x, u), the next x has mean A z and covariance Σ, and the mean cost is zᵀ Q z."""
        z = np.eye(FAST + 1)
        arriving = z[PIPE + self.delay - 1] if self.delay else z[SLOW]
        inner = z[INNER] + self.inner_rate * (self.slow_gain * arriving - z[INNER])
        drive = inner + self.fast_gain * z[FAST] + z[LOAD] + self.bias * z[ONE]
        output = z[OUTPUT] + self.output_rate * (drive - z[OUTPUT])
        load, target = self.load_memory * z[LOAD], self.target_memory * z[TARGET]
        transition = np.array([inner, output, load, target, z[SLOW], z[PIPE], z[PIPE + 1], z[ONE]])
        noise = np.diag([0, *self.shocks**2, 0, 0, 0, 0])
        from_noise = noise[OUTPUT, OUTPUT] + noise[TARGET, TARGET]
        squares = np.diag([0] * ONE + [from_noise, self.slow_cost, self.fast_cost])
        return transition, noise, np.outer(output - target, output - target) + squares
