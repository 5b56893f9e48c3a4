"""How often each finding is right, on drawn tasks: `findings.py FIRST LAST`, which are the draws' numbers.

Each draw is trained at the defaults and in ways that should go wrong. The truth about a run comes from playing six of
its agents on fresh episodes, and scoring them without the rewards' noise. Sizes are in parts of the way from the best
constant action to the optimum. A run that lies between the two thresholds of a fault does not count for it.
"""

import collections
import sys

import gymnasium as gym
import numpy as np

import taylorpg
from taylorpg.suite import draw

STEPS, PLAYED_STEPS = 49_152, 4000
ARMS = {
    "default": {},
    "hasty": {"learner": "classic", "learning_rate": 0.02, "schedule": "constant", "rollout": 64},
    "slow": {"learning_rate": 1e-5},
}
# The words of each finding, and the sizes below which the fault is absent and above which it is present.
FAULTS = {
    "fell from its peak": (0.1, 0.3),
    "still rising": (0.03, 0.1),
    "Nothing was surely learnt": (-0.2, -0.05),
    "ends episodes early": (0.25, 0.5),
    "below the baseline": (0.0, 0.05),
}


def played(controller, task, seed):
    episodes = max(PLAYED_STEPS // task.outline.length, 3)
    result = taylorpg.evaluate(controller, env=task.make, episodes=episodes, seed=seed, deterministic=False)
    return result.info["true_return"] / (task.optimum - task.constant), result.mean_length


def judged(task, toll, settings):
    """For each fault, its true size and whether the run's findings name it."""

    def make():
        return gym.wrappers.TransformReward(task.make(), lambda reward: reward - toll)

    def constant(observation):
        return task.best_constant_action

    agents, options = [], {"steps": STEPS, "seed": task.number, "workers": 1, "progress": False} | settings
    last = taylorpg.train(
        make, baseline=constant, eval_episodes=10, callback=lambda p: agents.append(p.agent), **options
    )
    places = np.linspace(0, len(agents) - 1, 6).astype(int)
    scores, lengths = np.transpose([played(agents[place], task, 1) for place in places])
    episodes = max(PLAYED_STEPS // task.outline.length, 3)
    gap = taylorpg.compare({"agent": last, "constant": constant}, env=task.make, episodes=episodes, seed=1)
    sizes = [
        scores.max() - scores[-1],
        scores[-1] - scores[-2],
        scores[0] - scores[-1],
        (1 - lengths[-1] / lengths[0]) * bool(toll),
        gap.row("constant", "last true_return").difference / (task.optimum - task.constant),
    ]
    said = " ".join(last.summary.findings)
    faults = {name: (size, name in said) for name, size in zip(FAULTS, sizes, strict=True)}
    return {name: fault for name, fault in faults.items() if not toll or name == "ends episodes early"}


def main(first, last):
    counts = collections.Counter()
    for task in map(draw, range(first, last + 1)):
        cases = [(0.0, settings) for settings in ARMS.values()]
        if task.outline.ending == "failure":
            # A toll on every step, which makes failing pay.
            cases.append((abs(task.payment.scale) * (10 + abs(task.payment.offset)), {}))
        for toll, settings in cases:
            faults = judged(task, toll, settings)
            print(task.number, toll, settings, faults, file=sys.stderr)
            for name, (size, is_named) in faults.items():
                if not FAULTS[name][0] < size < FAULTS[name][1]:
                    counts[name, bool(size > FAULTS[name][0]), is_named] += 1
            if not toll and all(size <= FAULTS[name][0] for name, (size, _) in faults.items()):
                counts["any, in a healthy run", False, any(is_named for _, is_named in faults.values())] += 1
    print("| Finding | Hits | False alarms |\n|---|--:|--:|")
    for name in (*FAULTS, "any, in a healthy run"):
        rates = (f"{counts[name, x, True]} of {counts[name, x, True] + counts[name, x, False]}" for x in (True, False))
        print(f"| {name} | {' | '.join(rates)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
