"""What the training loop asks of an algorithm."""

from typing import Protocol, TypeVar

from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Ended
from taylorpg.collect.rollout import Rollout
from taylorpg.networks.policy import Policy

State = TypeVar("State")


class Learner(Protocol[State]):
    """It holds nothing that changes. All of that is in its state, a tree of arrays that is saved with the run."""

    def initial_state(self) -> State: ...

    def started_from(self, policy: Policy, theirs: State | None) -> State:
        """The initial state for `init_from`. `theirs` is the last state of a run whose values mean the same as ours."""

    def policy(self, state: State) -> Policy:
        """What the agent is."""

    def controller(self, state: State) -> Controller:
        """What collects the next rollout."""
        return self.policy(state)

    def after_episodes(self, state: State, ended: Ended) -> tuple[State, dict[str, float]]:
        """Take note of the episodes that a rollout ended, before learning from it."""
        return state, {}

    def update(self, state: State, rollout: Rollout, updates: int) -> tuple[State, dict[str, float]]:
        """Learn from one more rollout, after so many `updates`. The numbers join the row of metrics."""
