"""A base-stock rule for gym-invmgmt's tasks, with levels found by search on episodes that no comparison plays."""

import functools

import gymnasium as gym
import numpy as np
from scipy.optimize import minimize

import taylorpg

_DEMAND, _SEARCH_SEED, _SEARCH_EPISODES, _TRIALS_PER_LINK = 20, 2, 3, 60


class BaseStock:
    """Each link orders up to its level, less what is on its way and an equal part of the buyer's stock."""

    def __init__(self, network, levels):
        links, nodes, shops = network.reorder_links, list(network.main_nodes), len(network.retail_links)
        self.levels, self.weights = levels, np.zeros((len(links), 2 * shops + len(nodes) + network.pipeline_length))
        # The observation has the shops' demand and backlog, each node's stock, and each link's arrivals.
        column = 2 * shops + len(nodes)
        for row, link in zip(self.weights, links, strict=True):
            part = 1 / sum(buyer == link[1] for _, buyer in links)
            row[shops : 2 * shops] = [-part * (shop == link[1]) for shop, _ in network.retail_links]
            row[2 * shops + nodes.index(link[1])] = part
            row[column : (column := column + network.lead_times[link])] = 1

    def predict(self, observation):
        return np.maximum(self.levels - self.weights @ observation[: self.weights.shape[1]], 0)


@functools.cache
def base_stock_for(task):
    network = gym.make(task).unwrapped.network

    def loss(levels):
        rule = BaseStock(network, levels)
        return -taylorpg.evaluate(rule, env=task, episodes=_SEARCH_EPISODES, seed=_SEARCH_SEED).mean_return

    first = [_DEMAND * (1.0 + network.lead_times[link]) for link in network.reorder_links]
    options = {"maxfev": _TRIALS_PER_LINK * len(first), "xtol": 0.1, "direc": _DEMAND * np.eye(len(first))}
    return BaseStock(network, minimize(loss, first, method="Powell", options=options).x)
