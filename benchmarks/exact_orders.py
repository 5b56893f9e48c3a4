"""What a hundred orders cost on 2,000 states, in plain solves."""

import statistics
import timeit

import numpy as np

from taylorpg import Expansion, exact

mdp = exact.random_mdp(states=2000, concentration=1.0)
policy = mdp.uniform_policy()
matrix, rewards = np.eye(mdp.states) - 0.99 * mdp.transitions.mean(axis=1), mdp.rewards.mean(axis=1)

ratios = []
for _ in range(7):
    solve = timeit.timeit(lambda: np.linalg.solve(matrix, rewards), number=1)
    ratios.append(timeit.timeit(lambda: exact.taylor_value(mdp, policy, Expansion(0.99, 0.999, 100)), number=1) / solve)
print(f"K = 100 on 2,000 states costs {statistics.median(ratios):.1f} calls of numpy.linalg.solve.")
