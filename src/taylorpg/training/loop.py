"""The training loop, which every algorithm, discount and kind of task shares."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from taylorpg.collect.pool import Pool
from taylorpg.training.learner import Learner
from taylorpg.training.periodic import PeriodicEvaluation
from taylorpg.training.progress import Callback, Progress
from taylorpg.training.record import Recorder

if TYPE_CHECKING:
    from taylorpg.collect.compiled import CompiledPool


def train_to_the_end(
    pool: "Pool | CompiledPool",
    learner: Learner,
    recorder: Recorder,
    evaluation: PeriodicEvaluation,
    callbacks: Sequence[Callback],
) -> None:
    """From `recorder.state` on, which is always the last whole update and is saved however this stops."""
    pool.start(recorder.state.episodes)
    while not recorder.is_finished:
        rollout, ended = pool.collect(recorder.agent.policy, recorder.state.updates)
        state, metrics = learner.update(recorder.state._replace(episodes=pool.episodes), rollout)
        result = evaluation.if_due(state)
        row = recorder.record(state, ended, metrics, result)
        progress = Progress(recorder.steps, recorder.total_steps, row, recorder.agent, ended.infos, pool.envs, result)
        answers = [callback(progress) for callback in callbacks]
        # A callback may have changed the environments.
        recorder.save_if_due(pool.episodes)
        if any(answer is False or answer is np.False_ for answer in answers):
            return
