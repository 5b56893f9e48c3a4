"""Returns and gradients under many discount curves, from episodes of a stored agent."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.diagnose.returns import Played, baselines, played_episodes, returns_under
from taylorpg.diagnose.subject import Play, Subject
from taylorpg.estimators import series_value
from taylorpg.expansion import Expansion
from taylorpg.seeding import Stream

MIN_STEPS, MAX_STEPS = 3200, 10**9
GROUPS = 32
ORDERS = (0, 1, 2, 4, 8, 16)
BLOCK_STEPS, BLOCK_BYTES = 400_000, 2**30
_BASELINE_UNITS = 64


class Measurement(NamedTuple):
    """Groups are independent parts of the play, so their spread is the noise."""

    curves: list[Expansion]
    """From the shortest to the far-sighted: plain discounts below γ, the orders around γ, and γ' itself."""
    own: int
    """Which of them the run trained with."""
    estimated: Float[np.ndarray, "groups curves"]
    """NaN for a curve below γ, and for a group in which no episode began."""
    realised: Float[np.ndarray, "groups curves"]
    gradients: Float[np.ndarray, "groups curves parameters"]
    """Per step, in the actor's last layer."""
    was_cut: bool
    """Whether the play was too short for some episodes to reach their time limit."""


def measure(subject: Subject, steps: int, seed: int) -> Measurement:
    curves, own = curves_around(subject.expansion, subject.time_limit)
    sums, was_cut = [0.0] * 5, False
    for play in _blocks(subject, steps, seed):
        played = played_episodes(play, subject.time_limit, GROUPS)
        block = _sums(play, played, curves, curves[own].gamma)
        sums, was_cut = [old + new for old, new in zip(sums, block, strict=True)], was_cut or played.was_cut
    episodes, samples, estimated, realised, gradients = map(np.asarray, sums)
    used, episodes = samples > 0, np.where(episodes > 0, episodes, np.nan)[:, None]
    per_step = gradients[used] / samples[used].mean()
    return Measurement(curves, own, (estimated / episodes)[used], (realised / episodes)[used], per_step, was_cut)


def curves_around(used: Expansion, limit: int | None) -> tuple[list[Expansion], int]:
    """The curves to compare, and the place of the one that is nearest to `used`."""
    # The score is the plain sum of an episode's rewards, whatever γ' the run reached for.
    far = 1.0 if limit or used.gamma_prime == used.gamma else used.gamma_prime
    reach = min(replace(used, order=0).horizon, limit or 4**7)
    shorter = [Expansion(1 - 4.0**-rung, 1 - 4.0**-rung, 0) for rung in range(8) if 2 * 4**rung <= reach]
    orders = [Expansion(used.gamma, far, k) for k in sorted({*ORDERS, used.order})] if used.gamma < 1 else []
    curves = [*shorter, *orders, Expansion(far, far, 0)]
    misses = [abs(math.log(curve.horizon / used.horizon)) for curve in orders]
    return curves, len(shorter) + (int(np.argmin(misses)) if orders else 0)


def _blocks(subject: Subject, steps: int, seed: int) -> Iterator[Play]:
    """`steps` in all, in plays of a bounded size."""
    blocks = -(-steps // max(MIN_STEPS, min(BLOCK_STEPS, BLOCK_BYTES // subject.bytes_per_step)))
    # Fewer environments play longer, and so reach the end of longer episodes.
    envs = max(1, min(subject.most_envs, steps // blocks // (subject.time_limit or 1)))
    for block in range(blocks):
        yield subject.play(Stream.HORIZON.task_seed(seed, block), envs, steps // blocks // envs)


def _sums(play: Play, played: Played, curves: list[Expansion], gamma: float) -> tuple[np.ndarray, ...]:
    """For each group: its episodes and steps, and the sums of its estimated values, returns and gradients."""
    returns, values = played.pick(returns_under(play, curves)), _values_within_episodes(play, played, gamma)
    features = np.hstack(
        [values[:, None] / (np.abs(values).max() or 1), played.pick(play.critic_features[..., -_BASELINE_UNITS:])]
    )
    advantages = returns - baselines(features, returns, played, curves)
    encoded, scores, starts = map(played.pick, (play.actor_features, play.scores, play.steps == 0))
    rows = []
    for group in range(GROUPS):
        members = played.groups == group
        inputs = np.hstack([encoded[members], np.ones((members.sum(), 1))])
        gradients = [(inputs.T @ (scores[members] * gains[:, None])).ravel() for gains in advantages[members].T]
        first = np.flatnonzero(starts & members)
        estimated = _estimated([values[row : row + played.to_end[row]] for row in first], curves, gamma)
        rows.append((len(first), len(inputs), estimated, returns[first].sum(axis=0), gradients))
    return tuple(map(np.array, zip(*rows, strict=True)))


def _values_within_episodes(play: Play, played: Played, gamma: float) -> Float[np.ndarray, " rows"]:
    """The critic's V_γ, less what it expects after the episode's cut."""
    values, following = map(played.pick, play.values)
    beyond = np.where(played.pick(play.terminated), 0, following)[np.arange(len(values)) + played.to_end - 1]
    return values - gamma**played.to_end * beyond


def _estimated(episodes: list[Float[np.ndarray, " steps"]], curves: list[Expansion], gamma: float) -> list[float]:
    """The summed values of the episodes' first states under each curve, from V_γ alone."""
    summed = np.zeros(max(map(len, episodes), default=1))
    for values in episodes:
        summed[: len(values)] += values
    # No term has an order above its step, so this order is γ' itself.
    far = Expansion(gamma, curves[-1].gamma, len(summed) if gamma < curves[-1].gamma else 0)
    return [float(series_value(c, summed)) if c.gamma == gamma else math.nan for c in (*curves[:-1], far)]
