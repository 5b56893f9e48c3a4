"""What each step of a play went on to earn, and what it could have been expected to."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from taylorpg.diagnose.subject import Play
from taylorpg.estimators import advantages
from taylorpg.expansion import Expansion


class Played(NamedTuple):
    """The steps that count, as rows: environment by environment, and episode by episode."""

    counts: Bool[np.ndarray, "envs time"]
    groups: Int[np.ndarray, " rows"]
    to_end: Int[np.ndarray, " rows"]
    """The rows from this one to its episode's last, inclusive."""
    steps_left: Int[np.ndarray, " rows"]
    """Until the time limit or the end of the play, which unlike `to_end` no action can change."""
    was_cut: bool

    def pick(self, array: Any) -> Any:
        """Those rows of an array [time, envs, ...]."""
        return array[: self.counts.shape[1]].swapaxes(0, 1)[self.counts]


def played_episodes(play: Play, limit: int | None, groups: int) -> Played:
    length = len(play.rewards)
    steps, ended, time = play.steps.T, play.ended.T, np.arange(length)
    fits = limit is not None and limit <= length
    # Whether an episode counts depends only on when it began, so long ones are not under-counted.
    counts = time - steps <= length - (limit if limit and fits else length // 2)
    last = np.minimum.accumulate(np.where(ended, time, length - 1)[:, ::-1], axis=1)[:, ::-1]
    steps_left = np.minimum(length - time, (limit or np.inf) - steps).astype(int)[counts]
    was_cut = bool(limit and (counts[:, -1] & ~ended[:, -1]).any())
    rows, own_steps = np.arange(counts.sum()), steps[counts]
    # Whole episodes, if there are enough to go round.
    place = rows - own_steps if np.count_nonzero(own_steps == 0) >= groups // 2 else rows
    return Played(counts, place * groups // len(rows), (last - time + 1)[counts], steps_left, was_cut)


def returns_under(play: Play, curves: list[Expansion]) -> Float[np.ndarray, "time envs curves"]:
    """A time limit counts as the end, as it does in the score."""
    returns = np.empty((*play.rewards.shape, len(curves)))
    # One pass at the highest order gives the terms of all lower ones.
    for highest in {curve.gamma: curve for curve in curves}.values():
        nothing = np.zeros((*play.rewards.shape, highest.order + 1))
        flags = dict.fromkeys(("terminated", "truncated"), play.ended)
        terms = advantages(highest, 1.0, rewards=play.rewards, values=nothing, next_values=nothing, **flags).terms
        for place, curve in enumerate(curves):
            if curve.gamma == highest.gamma:
                returns[..., place] = terms[..., : curve.order + 1].sum(-1)
    return returns


def baselines(
    units: Float[np.ndarray, "rows units"],
    returns: Float[np.ndarray, "rows curves"],
    played: Played,
    curves: list[Expansion],
) -> Float[np.ndarray, "rows curves"]:
    """Each group's are fitted on the other groups, and so cut noise without adding bias."""
    result = np.zeros_like(returns)
    members = [np.flatnonzero(played.groups == group) for group in np.unique(played.groups)]
    units = np.hstack([np.ones((len(units), 1)), units])
    for place, curve in enumerate(curves):
        reach = curve.weights(np.arange(played.steps_left.max())).cumsum()
        shortfall = reach[played.steps_left - 1, None] / reach[-1] - 1

        def design(rows: np.ndarray, shortfall: np.ndarray = shortfall) -> np.ndarray:
            return np.hstack([units[rows], units[rows] * shortfall[rows]])

        sums = [(x.T @ x, x.T @ returns[rows, place]) for rows in members for x in [design(rows)]]
        all_squares, all_products = (np.sum(part, axis=0) for part in zip(*sums, strict=True))
        ridge = 1e-5 * all_squares[0, 0] * np.eye(len(all_squares))
        for rows, (squares, products) in zip(members, sums, strict=True):
            result[rows, place] = design(rows) @ np.linalg.solve(all_squares - squares + ridge, all_products - products)
    return result
