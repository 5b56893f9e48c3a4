"""gamma "auto": the critic learns every rung of a ladder, and the actor heeds the bands that the data bear out."""

from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.discounting.bands import BandEvidence
from taylorpg.discounting.gradients import blend, in_groups, linear_gradients, ratio, signal_and_noise
from taylorpg.discounting.rule import Experience, Lesson, breaks, critic_metrics, following
from taylorpg.discounting.trace import LONG_LAM, SHORT_LAM
from taylorpg.estimators.ladder import (
    GAMMAS,
    HORIZONS,
    RUNGS,
    ByRung,
    CentredErrors,
    PerRung,
    ladder_horizon,
    mean,
    rung_advantages,
    rung_weights,
    variance,
)
from taylorpg.expansion import Expansion
from taylorpg.settings import AUTO, DiscountSettings

CRITIC_LAMS = np.maximum(0.8, 1 - 8 / HORIZONS)
# The actor's least share of the long trace. It takes more only where that is hardly noisier than the short one.
LONG_SHARE, QUIET = 0.1, 0.4
SWEEPS = 3
# A sweep moves a rung only as far as its fit is above this many times the noise between environments.
SHRINK = 1.5
# A rung that the actor ignores still learns, slowly, so that it can earn its share back.
_LEAST_PULL = 0.1
_RIDGE, _NEWEST_SCALE = 0.03, 0.3
# A reward counts as at most this many times the largest before it, so that one wild reading cannot swamp the values.
# Until there is one, the rollout's ninth decile stands in.
_WILD = 100.0

Weights = Float[np.ndarray, "units rungs"]


class LadderState(NamedTuple):
    scales: PerRung
    """The unit of each of the critic's outputs."""
    peak_reward: Float[np.ndarray, ""]
    shares: PerRung
    evidence: BandEvidence


def _product(units: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """In the units' single precision, though the numbers may lie outside its range."""
    largest = np.float64(np.abs(numbers).max() or 1)
    return units @ (numbers / largest).astype(np.float32) * largest


class _Values:
    """A rollout's values and TD errors for any weights of the critic's head, in the task's own units."""

    def __init__(self, experience: Experience, rewards: Float[np.ndarray, "time envs"]) -> None:
        self._errors = CentredErrors(rewards, experience.terminated)
        self._ended = experience.ended
        self._breaks = breaks(self._ended)
        self.centre = experience.units.mean(axis=(0, 1), dtype=np.float64)
        # In single precision the units stay in cache. Equal units still come to exactly 0.
        self.units, self._final_units = (
            x - self.centre.astype(np.float32) for x in (experience.units, experience.final_units)
        )

    def __call__(self, weights: Weights) -> tuple[ByRung, ByRung]:
        """The values, which have mean 0, and their TD errors."""
        values = _product(self.units.reshape(self._ended.size, -1), weights).reshape(*self._ended.shape, -1)
        next_values = following(values, _product(self._final_units, weights), self._breaks)
        return values, self._errors(values, next_values)[0]

    def refitted(
        self, weights: Weights, values: ByRung, misses: ByRung, lams: PerRung, pull: PerRung
    ) -> tuple[Weights, ByRung, ByRung]:
        """Weights after sweeps of least squares, with their values and by how much those miss their traces.

        One rollout's trace reaches only so far. Each sweep carries values further before the actor commits itself,
        and is held back as far as the critic is seen to miss, or the environments to disagree.
        """
        rows, count = in_groups(self.units), self._ended.size
        spectrum, basis = np.linalg.eigh((rows.swapaxes(1, 2) @ rows).sum(axis=0, dtype=np.float64) / count)
        missed = ratio(variance(misses), variance(values + misses))
        gains = pull / (np.maximum(spectrum, 0)[:, None] + _RIDGE * missed + 1e-6)
        for _ in range(SWEEPS):
            slopes = basis.T @ _product(rows.swapaxes(1, 2), in_groups(misses)) * (len(rows) / count)
            slope, noise = slopes.mean(axis=0), slopes.var(axis=0) / max(len(rows) - 1, 1)
            trust = np.maximum(1 - SHRINK * ratio((gains * noise).sum(axis=0), (gains * slope**2).sum(axis=0)), 0)
            weights = weights + basis @ (gains * trust * slope)
            values, errors = self(weights)
            (misses,) = rung_advantages(errors, self._ended, [lams])
        return weights, values, misses


class AutomaticDiscount:
    UNITS: ClassVar[tuple[str, ...]] = ("scales",)

    def __init__(self, settings: DiscountSettings, least_critic_lam: float = 0.0) -> None:
        self._lams: tuple[float, ...] = (SHORT_LAM, LONG_LAM) if settings.lam == AUTO else (float(settings.lam),)
        self._critic_lams = np.maximum(CRITIC_LAMS, least_critic_lam)

    def initial_state(self, num_envs: int) -> LadderState:
        return LadderState(np.zeros(RUNGS), np.zeros(()), np.ones(RUNGS), BandEvidence.empty())

    def estimate(self, state: LadderState, experience: Experience) -> tuple[LadderState, Lesson]:
        largest = _WILD * (state.peak_reward or np.quantile(np.abs(experience.rewards), 0.9)) or np.inf
        rewards = experience.rewards.clip(-largest, largest)
        evaluate, weights = _Values(experience, rewards), experience.head_weights * state.scales
        (values, errors), new = evaluate(weights), experience.newest
        misses, *traces = rung_advantages(errors, experience.ended, [self._critic_lams, *self._lams])
        (whole,) = rung_advantages(errors[new], experience.ended[new], [1.0])
        short, long = traces[0], traces[-1]
        long_share = np.clip((ratio(variance(short[new]), variance(long[new])) - QUIET) / QUIET, LONG_SHARE, 1)
        gains = short[new] + long_share * (long[new] - short[new])
        gradients = signal_and_noise(linear_gradients(*experience.linearised(), gains))
        foretold, missed = values[new] - mean(values[new]), misses[new]
        evidence = state.evidence.updated(foretold, foretold + whole, gradients, experience)
        shares = evidence.shares(experience.time_limit, experience.progress)

        pull = np.maximum(shares, _LEAST_PULL)
        # Reuse then carries values far enough. With sweeps too, a run settles on the first habit that pays.
        if not experience.reuses_whole_episodes:
            weights, values, misses = evaluate.refitted(weights, values, misses, self._critic_lams, pull)
        targets, mixture = values + pull * misses, rung_weights(shares)
        advantages = short @ (mixture * (1 - long_share)) + long @ (mixture * long_share)
        # Each output is standardised, and the head rescaled so as to keep its values.
        level = mean(targets)
        scales = np.sqrt(blend(state.scales**2, variance(targets), _NEWEST_SCALE, state.evidence.updates))
        head = ratio(weights, scales), ratio(-evaluate.centre @ weights - level, scales)
        metrics = critic_metrics(ratio(foretold, scales), ratio(foretold + missed, scales))
        metrics |= {"horizon": ladder_horizon(shares)} | {f"share_{rung}": shares[rung] for rung in range(RUNGS)}
        lesson = Lesson(
            ratio(advantages - advantages.mean(), advantages.std()), ratio(targets - level, scales), metrics, head
        )
        return LadderState(scales, np.abs(rewards).max(initial=state.peak_reward), shares, evidence), lesson

    def expansion(self, state: LadderState) -> Expansion:
        gamma = GAMMAS[nearest_rung(state)]
        return Expansion(gamma, gamma, 0)

    def plain_values(self, state: LadderState, experience: Experience) -> Float[np.ndarray, "2 time envs"]:
        values = np.stack([experience.values, experience.next_values]) * state.scales
        _, level = CentredErrors(experience.rewards, experience.terminated)(*values)
        return (values + level)[..., nearest_rung(state)]


def nearest_rung(state: LadderState) -> int:
    return round(state.shares.sum()) - 1
