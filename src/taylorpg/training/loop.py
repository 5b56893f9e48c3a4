"""The training loop, which every algorithm, discount and kind of task shares."""

from collections.abc import Sequence

import numpy as np

from taylorpg.collect.pool import Pool
from taylorpg.training.learner import Learner
from taylorpg.training.progress import Callback
from taylorpg.training.record import Recorder


def train_to_the_end(pool: Pool, learner: Learner, recorder: Recorder, callbacks: Sequence[Callback]) -> None:
    """From `recorder.state` on, which is always the last whole update and is saved however this stops."""
    state = recorder.state
    state = state._replace(episodes=pool.start(state.episodes))
    while not recorder.is_finished:
        rollout, episodes, ended = pool.collect(recorder.agent.policy, state.updates, state.episodes)
        state = state._replace(episodes=episodes, episodes_ended=state.episodes_ended + len(ended.returns))
        state, metrics = learner.update(state, rollout)
        progress = recorder.record(state, ended, metrics)
        answers = [callback(progress) for callback in callbacks]
        if any(answer is False or answer is np.False_ for answer in answers):
            return
