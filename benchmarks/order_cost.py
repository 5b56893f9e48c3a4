"""What an order costs on HalfCheetah-v5, taking turns update by update so that a drifting machine cancels out."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

from peers import ENVS, ROLLOUT
from threadpoolctl import threadpool_limits

from taylorpg.envs.task import open_task
from taylorpg.learn.api import architecture_for
from taylorpg.learn.pool import Pool
from taylorpg.learn.state import TrainState
from taylorpg.learn.update.learner import Learner
from taylorpg.runs.settings import Settings

ORDERS, UPDATES = (0, 1, 8), 150

task, base = open_task("HalfCheetah-v5"), Settings(envs=ENVS, rollout=ROLLOUT)
architecture = architecture_for(task, base)
with ThreadPoolExecutor(1) as thread, contextlib.closing(Pool(task, 0, ENVS, workers=2)) as pool, threadpool_limits(1):
    learners = {order: Learner(architecture, replace(base, order=order), thread) for order in ORDERS}
    states = {order: TrainState.initial(architecture, replace(base, order=order)) for order in ORDERS}
    seconds = {part: [] for part in ("collect", *ORDERS)}
    pool.restore(states[0].episodes)
    for update in range(UPDATES):
        start = time.perf_counter()
        rollout = pool.collect(states[0].policy(architecture), update, ROLLOUT)
        seconds["collect"].append(time.perf_counter() - start)
        # Whichever goes first finds a cold cache, so each does in turn.
        for order in (ORDERS * 2)[update % 3 :][:3]:
            start = time.perf_counter()
            states[order] = learners[order].update(states[order], rollout).state
            seconds[order].append(time.perf_counter() - start)

micros = {part: 1e6 * median(times) / base.batch for part, times in seconds.items()}
print(f"Collecting takes {micros['collect']:.1f} µs per step.")
for order in ORDERS:
    extra = (micros[order] - micros[0]) / (micros["collect"] + micros[0])
    print(f"Order {order} updates in {micros[order]:.1f} µs per step, and a run costs {extra:+.1%} over order 0.")
