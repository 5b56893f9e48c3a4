"""What an order and lam "auto" cost on HalfCheetah-v5. They take turns, so that a drifting machine cancels out."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import median

from peers import ENVS, MINIBATCH, ROLLOUT
from taylorpg.learn.api import architecture_for
from taylorpg.learn.pool import Pool
from taylorpg.learn.state import TrainState
from taylorpg.learn.update.learner import Learner
from threadpoolctl import threadpool_limits

from taylorpg.envs.task import open_task
from taylorpg.settings import Settings

UPDATES, PLAIN = 152, "Order 0"

task, base = open_task("HalfCheetah-v5"), Settings(envs=ENVS, rollout=ROLLOUT, minibatch=MINIBATCH, lam=0.95)
arms = {f"Order {order}": replace(base, order=order) for order in (0, 1, 8)}
arms["Order 1 with lam auto"] = replace(base, lam="auto")
architecture = architecture_for(task, base)
with ThreadPoolExecutor(1) as thread, contextlib.closing(Pool(task, 0, ENVS, workers=2)) as pool, threadpool_limits(1):
    learners = {arm: Learner(architecture, settings, thread) for arm, settings in arms.items()}
    states = {arm: TrainState.initial(architecture, settings) for arm, settings in arms.items()}
    seconds = {part: [] for part in ("collect", *arms)}
    pool.restore(states[PLAIN].episodes)
    for update in range(UPDATES):
        start = time.perf_counter()
        rollout = pool.collect(states[PLAIN].policy(architecture), update, ROLLOUT)
        seconds["collect"].append(time.perf_counter() - start)
        # Whichever goes first finds a cold cache, so each does in turn.
        for arm in ([*arms] * 2)[update % len(arms) :][: len(arms)]:
            start = time.perf_counter()
            states[arm] = learners[arm].update(states[arm], rollout).state
            seconds[arm].append(time.perf_counter() - start)

micros = {part: 1e6 * median(times) / base.batch for part, times in seconds.items()}
print(f"Collecting takes {micros['collect']:.1f} µs per step.")
for arm in arms:
    extra = (micros[arm] - micros[PLAIN]) / (micros["collect"] + micros[PLAIN])
    print(f"{arm} updates in {micros[arm]:.1f} µs per step, and a run costs {extra:+.1%} over order 0.")
