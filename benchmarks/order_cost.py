"""What each discount costs at the other defaults: `order_cost.py [TASK]`. They take turns, so that drift cancels."""

import contextlib
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from threadpoolctl import threadpool_limits

from taylorpg.collect.episodes import Episodes
from taylorpg.collect.pool import Pool
from taylorpg.envs.task import Task
from taylorpg.learners import make_learner
from taylorpg.settings import Settings
from taylorpg.training.setup import architecture_for

UPDATES, PLAIN = 40, "Order 0"

task = Task(sys.argv[1] if sys.argv[1:] else "HalfCheetah-v5")
base = Settings.from_mapping({"workers": 2})
arms = {f"Order {order}": base.changed(gamma=0.99, order=order, lam=0.95) for order in (0, 1, 8)}
arms["The automatic horizon"] = base
architecture = architecture_for(task, base)
with ThreadPoolExecutor(1) as thread, contextlib.closing(Pool(task, base.run)) as pool, threadpool_limits(1):
    learners = {arm: make_learner(architecture, settings, thread) for arm, settings in arms.items()}
    states = {arm: learner.initial_state() for arm, learner in learners.items()}
    seconds = {part: [] for part in ("collect", *arms)}
    pool.start(Episodes.first(base.run.envs, architecture))
    for update in range(UPDATES):
        start = time.perf_counter()
        rollout, _ = pool.collect(learners[PLAIN].policy(states[PLAIN]), update)
        seconds["collect"].append(time.perf_counter() - start)
        # Whichever goes first finds a cold cache, so each does in turn.
        for arm in ([*arms] * 2)[update % len(arms) :][: len(arms)]:
            start = time.perf_counter()
            states[arm] = learners[arm].update(states[arm], rollout, update)[0]
            seconds[arm].append(time.perf_counter() - start)

micros = {part: 1e6 * median(times) / base.run.batch for part, times in seconds.items()}
print(f"Collecting takes {micros['collect']:.1f} µs per step.")
for arm in arms:
    extra = (micros[arm] - micros[PLAIN]) / (micros["collect"] + micros[PLAIN])
    print(f"{arm} updates in {micros[arm]:.1f} µs per step, and a run costs {extra:+.1%} over order 0.")
