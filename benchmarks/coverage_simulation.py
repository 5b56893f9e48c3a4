"""How often the report's 95% intervals hold the truth, in simulated studies."""

import itertools

import numpy as np
from scipy import stats

from taylorpg.report import statistics

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    # Seeds that split between two optima, as on Hopper and Swimmer.
    "split": lambda rng, size: 0.3 * rng.normal(size=size) + 2 * (rng.random(size) < 0.3),
}


def coverage(shape, tasks, seeds, trials, seed=0):
    rng = np.random.default_rng(seed)

    def study(count):
        ours, theirs = SHAPES[shape](rng, (2, tasks, count)) + np.linspace(0, 2, tasks)[:, None]
        return ours + 0.5, theirs

    ours, theirs = study(400_000)
    middle = stats.trim_mean(ours.ravel(), 0.25)
    truths = {
        "mean": ours[0].mean(),
        "difference": 0.5,
        "IQM": middle,
        "improvement": (ours > theirs).mean(),
        "IQM, percentile": middle,
    }
    hits = dict.fromkeys(truths, 0)
    for _ in range(trials):
        ours, theirs = study(seeds)
        resampled = np.concatenate([rng.choice(scores, (1000, seeds)) for scores in ours], axis=1)
        intervals = {
            "mean": statistics.mean(ours[0]).interval,
            "difference": statistics.difference(ours[0], theirs[0]).interval,
            "IQM": statistics.interquartile_mean(ours).interval,
            "improvement": statistics.probability_of_improvement(ours, theirs).interval,
            "IQM, percentile": np.percentile(stats.trim_mean(resampled, 0.25, axis=1), [2.5, 97.5]),
        }
        for name, (low, high) in intervals.items():
            hits[name] += low <= truths[name] <= high
    return {name: count / trials for name, count in hits.items()}


if __name__ == "__main__":
    print("| Scores | Tasks | Seeds | Mean | Difference | IQM | Improvement | IQM by percentiles, not used |")
    print("|---" + "|--:" * 7 + "|")
    for case in itertools.product(SHAPES, (2, 5), (3, 5, 10)):
        rates = coverage(*case, trials=1000).values()
        print("| " + " | ".join([*map(str, case), *(f"{rate:.0%}" for rate in rates)]) + " |", flush=True)
