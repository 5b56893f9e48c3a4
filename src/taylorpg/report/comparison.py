"""What a study's scores say, as numbers and as sentences."""

import itertools
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from taylorpg.report import statistics
from taylorpg.report.page import with_interval
from taylorpg.report.statistics import Estimate
from taylorpg.report.variants import by_variant, nearest_method
from taylorpg.storage.results import FINAL_RETURN
from taylorpg.storage.study import Entry, Study

UNDECIDED = "these seeds cannot tell them apart"


class OnTask(NamedTuple):
    method: str
    planned: int
    scores: np.ndarray
    mean: Estimate | None
    median: Estimate | None
    sentence: str


class Overall(NamedTuple):
    method: str
    interquartile_mean: Estimate
    improvement: Estimate | None
    sentence: str


class Comparison:
    """Only finished runs with a score are scored, and only against runs on the very same task."""

    def __init__(self, study: Study, baseline: str) -> None:
        variants = by_variant(study.entries, is_tested=study.score != FINAL_RETURN)
        self.score = study.score
        self.baseline, self.tasks, self.methods = baseline, list(variants), study.methods
        self.entries: dict[tuple[str, str], list[Entry]] = defaultdict(list)
        for task, entries in variants.items():
            for entry in entries:
                self.entries[task, entry.method].append(entry)
        firsts = {entry.task: entry for entry in reversed(study.entries) if entry.method == baseline}
        # On a variant that the baseline did not run, the method most like it stands in for it.
        self._stand_ins = {
            task: nearest_method(entries, firsts[entries[0].task])
            for task, entries in variants.items()
            if not self.entries[task, baseline] and entries[0].task in firsts
        }
        self.apart = [m for m in self.methods if any(self.entries[task, m] for task in self._stand_ins)]
        self.scores = {
            place: np.array([score for e in self.entries[place] if (score := e.result.score(study.score)) is not None])
            for place in itertools.product(self.tasks, self.methods)
        }
        self.scored_methods = [
            m for m in self.methods if m not in self.apart and any(self.scores[task, m].size for task in self.tasks)
        ]
        self.common_tasks = [
            task
            for task in self.tasks
            if self.scored_methods and all(self.scores[task, m].size for m in self.scored_methods)
        ]

    @property
    def noun(self) -> str:
        return "final return" if self.score == FINAL_RETURN else "score"

    def methods_on(self, task: str) -> list[str]:
        """Runs that are kept from an earlier revision may cover other tasks than today's do."""
        return [method for method in self.methods if self.entries[task, method]]

    def on_task(self, task: str) -> list[OnTask]:
        rows, baseline = [], self._stand_ins.get(task, self.baseline)
        for method in self.methods_on(task):
            scores = self.scores[task, method]
            sentence = "" if method == baseline else self._sentence(task, method, baseline)
            mean = statistics.mean(scores) if scores.size else None
            median = Estimate(float(np.median(scores)), None) if scores.size else None
            rows.append(OnTask(method, len(self.entries[task, method]), scores, mean, median, sentence))
        return rows

    def scale(self, task: str) -> tuple[float, float]:
        """The returns that count as 0 and 1. Starting from untrained play keeps small gaps small."""
        entries = [
            e for method in self.methods for e in self.entries[task, method] if e.result.final_return is not None
        ]
        starts = [next(point for point in entry.result.curve if point is not None) for entry in entries]
        scores = np.concatenate([self.scores[task, method] for method in self.methods])
        untrained = np.mean(starts) if self.score == FINAL_RETURN else np.inf
        return float(min(untrained, scores.min())), float(scores.max())

    def overall(self) -> list[Overall]:
        if self.apart and len(self.scored_methods) == 1:
            return []
        scales = {task: self.scale(task) for task in self.common_tasks}
        rows = []
        for method in self.scored_methods if scales else []:
            normalised = [(self.scores[task, method] - low) / (high - low or 1) for task, (low, high) in scales.items()]
            improvement, sentence = None, ""
            if method != self.baseline and self.baseline in self.scored_methods:
                ours, theirs = ([self.scores[task, name] for task in scales] for name in (method, self.baseline))
                improvement = statistics.probability_of_improvement(ours, theirs)
                verdict = {1: "it usually wins", 0: UNDECIDED, -1: "it usually loses"}[improvement.side_of(0.5)]
                sentence = f"{method} against {self.baseline}, across tasks: {verdict}."
            rows.append(Overall(method, statistics.interquartile_mean(normalised), improvement, sentence))
        return rows

    def _sentence(self, task: str, method: str, other: str) -> str:
        scores, baseline = self.scores[task, method], self.scores[task, other]
        opening = f"{method} against {other}"
        if not (scores.size and baseline.size):
            return f"{opening}: there is no {self.noun} to compare."
        gap = statistics.difference(scores, baseline)
        verdict = {1: "it scores higher", 0: UNDECIDED, -1: "it scores lower"}[gap.side_of(0)]
        sentence = f"{opening}: {verdict}. The difference is {with_interval(gap)}."
        if gap.interval is None:
            sentence += " One seed gives no interval."
        if missing := len(self.entries[task, method] + self.entries[task, other]) - scores.size - baseline.size:
            sentence += f" It leaves out {missing} of their runs, which have no {self.noun}."
        return sentence
