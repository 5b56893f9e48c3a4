"""Generated MDPs."""

import numpy as np

from taylorpg.exact.mdp import MDP, blank


def random_mdp(
    states: int = 10,
    actions: int = 2,
    seed: int | np.random.Generator = 0,
    *,
    concentration: float = 0.01,
    termination: float = 0.0,
) -> MDP:
    """The paper's: rows from Dirichlet(`concentration`), and mean rewards from Uniform(0, 1).

    `termination` adds that chance of ending to every step.
    """
    rng = np.random.default_rng(seed)
    _, rewards = blank(states, actions)
    transitions = (1 - termination) * rng.dirichlet(np.full(states, concentration), rewards.shape)
    return MDP(transitions, rng.random(rewards.shape))


def delayed_chain(delay: int = 10, now: float = 1.0, later: float = 2.0) -> MDP:
    """In state 0, action 0 ends the episode with `now`, and action 1 with `later` after `delay` more steps."""
    transitions, rewards = blank(delay + 1, 2)
    transitions[np.arange(delay), :, np.arange(1, delay + 1)] = 1
    transitions[0, 0] = 0
    rewards[delay], rewards[0, 0] = later, now
    return MDP(transitions, rewards)


def growing_prize(states: int = 60) -> MDP:
    """In state t, action 0 takes a prize of t and ends the episode, and action 1 waits a step."""
    transitions, rewards = blank(states, 2)
    transitions[np.arange(states - 1), 1, np.arange(1, states)] = 1
    rewards[:, 0] = np.arange(states)
    return MDP(transitions, rewards)
