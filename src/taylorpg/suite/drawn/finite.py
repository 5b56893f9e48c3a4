"""Finite MDPs: random graphs, and chains on which patience may or may not pay."""

from typing import Any

import numpy as np

from taylorpg.suite.drawn.dynamics import OBSERVATION_SIZE, Outline, log_uniform
from taylorpg.suite.drawn.tabular import ACTIONS, END, Outcomes, Tabular

CONTEXTS = 3
LONGEST_CHAIN = 200
# A graph that moved more rarely would show too few of its moves for any learner.
SLOWEST_GRAPH = 20


def graph(rng: np.random.Generator, outline: Outline) -> Tabular:
    """Each action leads to one of two states, once in a while. Both the state and the action pay.

    Under `failure` some actions risk the end, and rewards are positive. Under `goal` one more state ends the
    episode, and rewards are negative.
    """
    count, wait = int(rng.integers(5, OBSERVATION_SIZE)), min(outline.time_constant, SLOWEST_GRAPH)
    has_goal = outline.ending == "goal"
    successors = rng.integers(count + has_goal, size=(count, ACTIONS, 2)).tolist()
    splits = rng.uniform(0.5, 1, (count, ACTIONS)).tolist()
    weight = rng.uniform(0.1, 0.9)
    rewards = (weight * rng.random((count, 1)) + (1 - weight) * rng.random((count, ACTIONS)) - has_goal).tolist()
    risk = min(0.5, log_uniform(rng, 3, 30) / outline.length) * (outline.ending == "failure")
    risks = (risk * (rng.random((count, ACTIONS)) < 0.3)).tolist()

    def outcomes(state: int, action: int) -> Outcomes:
        reward, split, survival = rewards[state][action], splits[state][action], 1 - risks[state][action]
        yield 1 - survival, END, reward
        yield survival * (1 - 1 / wait), state, reward
        for share, following in zip((split, 1 - split), successors[state][action], strict=True):
            yield survival * share / wait, END if following == count else following, reward

    description = f"a graph of {count} states that moves once in {wait:.0f} steps"
    return Tabular(description, range(count), outcomes, lambda state: np.eye(count)[state].tolist())


def chain(rng: np.random.Generator, outline: Outline) -> Tabular:
    """The place on a chain pays, and follows the actions' effort with the time constant. Effort has a price.

    Each step has a new context, which decides each action's effort and what else it pays. Under `failure` the episode
    ends near the bottom, and rewards are mostly positive. Under `goal` it ends near the top, and they are negative.
    """
    top = min(max(round(outline.time_constant), 5), LONGEST_CHAIN)
    rate = min(1, top / outline.time_constant)
    efforts = np.array([rng.permutation(np.linspace(0, 1, ACTIONS)) for _ in range(CONTEXTS)]).tolist()
    # Held for good, a unit of effort earns 1 a step. So patience pays where the price is below 1.
    price = log_uniform(rng, 0.15, 1.5)
    extras = (log_uniform(rng, 0.05, 1) * rng.random((CONTEXTS, ACTIONS))).tolist()
    wage = {"failure": price / 2, "goal": -2.0}.get(outline.ending, 0.0)

    def outcomes(state: Any, action: int) -> Outcomes:
        place, context = state
        effort, height = efforts[context][action], place / top
        reward = wage + height - price * effort + extras[context][action]
        up, down = rate * effort * (1 - height), rate * (1 - effort) * height
        for chance, following in ((up, place + 1), (down, place - 1), (1 - up - down, place)):
            has_ended = {"failure": following < 0.2 * top, "goal": following > 0.8 * top}.get(outline.ending)
            for new_context in range(CONTEXTS):
                yield chance / CONTEXTS, END if has_ended else (following, new_context), reward

    def features(state: Any) -> list[float]:
        return [state[0] / top, *(state[1] == context for context in range(CONTEXTS))]

    description = f"a chain of {top + 1} places that is climbed in {top / rate:.0f} steps at a price of {price:.2f}"
    return Tabular(description, [(round(0.4 * top), context) for context in range(CONTEXTS)], outcomes, features)
