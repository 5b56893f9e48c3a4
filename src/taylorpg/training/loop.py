"""The training loop, which every algorithm, discount and kind of task shares."""

from taylorpg.collect.collector import Collector
from taylorpg.learners import Learner
from taylorpg.training.callbacks import Callbacks
from taylorpg.training.periodic import PeriodicEvaluation
from taylorpg.training.progress import Progress
from taylorpg.training.record import Recorder


def train_to_the_end(
    collector: Collector, learner: Learner, recorder: Recorder, evaluation: PeriodicEvaluation, callbacks: Callbacks
) -> None:
    """From `recorder.state` on, which is always the last whole update and is saved however this stops."""
    collector.start(recorder.state.episodes)
    while not recorder.is_finished:
        state = recorder.state
        rollout, ended = collector.collect(learner.controller(state.learner), state.updates)
        scored, scores = learner.after_episodes(state.learner, ended)
        learnt, metrics = learner.update(scored, rollout, state.updates)
        state = state._replace(updates=state.updates + 1, episodes=collector.episodes, learner=learnt)
        result = evaluation.if_due(state)
        row = recorder.record(state, ended, metrics | scores, result)
        steps, total = recorder.steps, recorder.total_steps
        goes_on = callbacks(Progress(steps, total, row, recorder.agent, ended.infos, collector.envs, result))
        # A callback may have changed the environments.
        recorder.save_if_due(collector.episodes)
        if not goes_on:
            return
