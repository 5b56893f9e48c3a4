"""The estimators as slow forward sums, sharing no code with the product."""

from math import comb

import numpy as np


def weight(gamma, gamma_prime, order, t):
    return sum(comb(t, k) * (gamma_prime - gamma) ** k * gamma ** (t - k) for k in range(min(order, t) + 1))


def last_row(t, terminated, truncated):
    """The last row of the episode that row t is in."""
    while t < len(terminated) - 1 and not (terminated[t] or truncated[t]):
        t += 1
    return t


def n_step_head(gamma, k, t, n, rewards, terminated, next_values):
    """U_k(x_t) from n rewards and then the heads: a path reaches head j after k − j moves of chance 1 − γ."""

    def chance(steps, moves):
        return comb(steps, moves) * (1 - gamma) ** moves * gamma ** (steps - moves) if moves <= steps else 0.0

    total = sum(chance(s, k) * rewards[t + s] for s in range(n))
    if not terminated[t + n - 1]:
        total += sum(chance(n, k - j) * next_values[t + n - 1, j] for j in range(k + 1))
    return total


def head_targets(gamma, lam, rewards, terminated, truncated, next_values):
    """λ-returns [T, heads] for one copy of a task: a weighted mean of n-step returns."""
    targets = np.zeros(next_values.shape)
    for t, k in np.ndindex(targets.shape):
        longest = last_row(t, terminated, truncated) - t + 1
        for n in range(1, longest + 1):
            share = lam ** (n - 1) * (1 if n == longest else 1 - lam)
            targets[t, k] += share * n_step_head(gamma, k, t, n, rewards, terminated, next_values)
    return targets


def taylor_advantages(gamma, gamma_prime, lam, rewards, terminated, truncated, values, next_values):
    errors = head_targets(gamma, lam, rewards, terminated, truncated, next_values) - values
    return errors @ ((gamma_prime - gamma) / (1 - gamma)) ** np.arange(values.shape[1])


def gae(gamma, lam, rewards, terminated, truncated, values, next_values):
    deltas = rewards + gamma * np.where(terminated, 0, next_values) - values
    return np.array(
        [
            sum((gamma * lam) ** (s - t) * deltas[s] for s in range(t, last_row(t, terminated, truncated) + 1))
            for t in range(len(rewards))
        ]
    )


def window_advantages(gamma, gamma_prime, lam, window, eta, rewards, terminated, truncated, values, next_values):
    q = gae(gamma, lam, rewards, terminated, truncated, values, next_values) + values
    rho = (gamma_prime - gamma) / (1 - gamma)
    shares = np.array([gamma**s for s in range(window)])
    result = []
    for t in range(len(rewards)):
        end = last_row(t, terminated, truncated)
        beyond = 0.0 if terminated[end] else next_values[end]
        ahead = [q[t + s] if t + s <= end else beyond for s in range(1, window + 1)]
        first_order = q[t] + rho * shares @ ahead / shares.sum()
        result.append((1 - eta) * q[t] + eta * first_order - (1 + eta * rho) * values[t])
    return np.array(result)


def random_steps(seed, length, copies, heads):
    rng = np.random.default_rng(seed)
    steps = {
        "rewards": rng.normal(size=(length, copies)),
        "terminated": rng.random((length, copies)) < 0.15,
        "truncated": rng.random((length, copies)) < 0.15,
        "values": rng.normal(size=(length, copies, heads)),
        "next_values": rng.normal(size=(length, copies, heads)),
    }
    goes_on = ~(steps["terminated"] | steps["truncated"])[:-1]
    steps["next_values"][:-1][goes_on] = steps["values"][1:][goes_on]
    return steps
