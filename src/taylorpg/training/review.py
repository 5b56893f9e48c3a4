"""Judging the final agent on whole episodes, beside the baseline and the agent that the run started as."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from taylorpg.estimators.intervals import t_interval
from taylorpg.evaluation.controllers import open_controller
from taylorpg.evaluation.playing import Evaluation
from taylorpg.findings import LIMIT_SLACK, keeps
from taylorpg.formatting import format_return
from taylorpg.networks.agent import Agent, load, write_agent
from taylorpg.storage.run import RunFolder
from taylorpg.storage.tidy import write_columns
from taylorpg.training.apart import Apart

_MOST_TRACED_STEPS = 2000
# As a part of the baseline's return. A copy of a rule is surely below it, by a hair.
_NEGLIGIBLE = 0.005


@dataclass(frozen=True)
class Review:
    run: RunFolder
    apart: Apart | None
    """None where there is no task to play."""
    limits: Mapping[str, float]

    def play_baseline(self, controller: Any) -> None:
        assert self.apart
        result = self.apart.play(open_controller(controller), traces=True)
        _write_trace(self.run.baseline_trace, result)
        self.run.write_baseline(result.returns)

    def shipped(self, agent: Agent, steps: int) -> Agent:
        """`agent`, or the start if that is better. It is judged once for each length that the run stops at."""
        has_start, baseline = self.run.start.exists(), self.run.read_baseline()
        review = self.run.read_review(steps)
        if self.apart and is_review_owed(self.run, self.limits, steps):
            result = self.apart.play(open_controller(agent), traces=True)
            at_first = self.apart.play(open_controller(self.run.start), traces=True) if has_start else result
            keeps_start, findings = self._rank(at_first) > self._rank(result), []
            if keeps_start:
                end, start = map(format_return, (result.mean_return, at_first.mean_return))
                findings.append(
                    f"Training ended at {end}, against {start} at its start, so the agent is the one that it started "
                    "as. Train for more steps to improve on that."
                )
            result = at_first if keeps_start else result
            findings += self._against(baseline, result)
            _write_trace(self.run.trace, result)
            review = {
                "keeps_start": keeps_start,
                "return": result.mean_return,
                "sums": result.info_sums,
                "findings": findings,
            }
            self.run.write_review(steps, review)
        if review.get("keeps_start"):
            agent = Agent(load(self.run.start).policy, agent.task, origin=agent.origin)
            write_agent(agent, self.run.path)
        return agent

    def _rank(self, result: Evaluation) -> tuple[int, float]:
        kept = (keeps(limit, result.info_sums.get(name, 0.0), LIMIT_SLACK) for name, limit in self.limits.items())
        return sum(kept), result.mean_return

    def _against(self, baseline: list[float], result: Evaluation) -> list[str]:
        gaps = [own - theirs for own, theirs in zip(result.returns, baseline, strict=False)]
        if not ((interval := t_interval(gaps)) and interval[1] < -_NEGLIGIBLE * abs(np.mean(baseline))):
            return []
        cure = "Train for more steps" + (", or start from it with init_from." if not self.run.start.exists() else ".")
        return [
            f"The agent is below the baseline: {format_return(result.mean_return)} against "
            f"{format_return(float(np.mean(baseline)))} on the same {len(gaps)} episodes. {cure}"
        ]


def is_review_owed(run: RunFolder, limits: Mapping[str, float], steps: int) -> bool:
    """A run that was killed after its last checkpoint has all its steps, and still owes this."""
    return bool(run.start.exists() or run.read_baseline() or limits) and not run.read_review(steps)


def _write_trace(path: Path, result: Evaluation) -> None:
    if result.steps:
        write_columns(path, {name: column[:_MOST_TRACED_STEPS] for name, column in result.steps.items()})
