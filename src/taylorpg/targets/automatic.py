"""gamma "auto": the critic learns every rung of a ladder, and the actor heeds the bands that the data bear out."""

from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

from taylorpg.estimators.ladder import (
    GAMMAS,
    HORIZONS,
    RUNGS,
    CentredErrors,
    PerRung,
    ladder_horizon,
    mean,
    rung_advantages,
    rung_weights,
    variance,
)
from taylorpg.expansion import Expansion
from taylorpg.horizons.choice import choose_shares
from taylorpg.horizons.evidence import BandEvidence
from taylorpg.horizons.gradients import linear_gradients, ratio, signal_and_noise
from taylorpg.settings import AUTO, DiscountSettings, HorizonConstants
from taylorpg.targets.popart import popart
from taylorpg.targets.refit import LinearValues, least_squares_refit
from taylorpg.targets.rule import Experience, Targets, critic_metrics

# A reward counts as at most this many times the largest before it, so that one outlier cannot swamp the values.
# Until there is one, the rollout's ninth decile stands in.
_OUTLIER = 100.0


class LadderState(NamedTuple):
    scales: PerRung
    """The unit of each of the critic's outputs."""
    peak_reward: Float[np.ndarray, ""]
    shares: PerRung
    evidence: BandEvidence


class AutomaticDiscount:
    SCALES: ClassVar[tuple[str, ...]] = ("scales",)

    def __init__(self, settings: DiscountSettings, constants: HorizonConstants, least_critic_lam: float = 0.0) -> None:
        self._constants = constants
        self._lams = [constants.short_lam, constants.long_lam] if settings.lam == AUTO else [float(settings.lam)]
        self._critic_lams = np.maximum(
            max(constants.short_lam, least_critic_lam), 1 - constants.critic_trace / HORIZONS
        )

    def initial_state(self, num_envs: int) -> LadderState:
        return LadderState(np.zeros(RUNGS), np.zeros(()), np.ones(RUNGS), BandEvidence.empty())

    def estimate(self, state: LadderState, experience: Experience) -> tuple[LadderState, Targets]:
        constants = self._constants
        largest = _OUTLIER * (state.peak_reward or np.quantile(np.abs(experience.rewards), 0.9)) or np.inf
        rewards = experience.rewards.clip(-largest, largest)
        model, weights = LinearValues(experience, rewards), experience.head_weights * state.scales
        (values, errors), new = model(weights), experience.newest
        residuals, *traces = rung_advantages(errors, experience.ended, [self._critic_lams, *self._lams])
        (whole,) = rung_advantages(errors[new], experience.ended[new], [1.0])
        short, long = traces[0], traces[-1]
        quietness = (ratio(variance(short[new]), variance(long[new])) - constants.quiet) / constants.quiet
        long_share = np.clip(quietness, constants.least_long_share, 1)
        gains = short[new] + long_share * (long[new] - short[new])
        gradients = signal_and_noise(linear_gradients(*experience.linearised(), gains))
        predicted, fresh_residuals = values[new] - mean(values[new]), residuals[new]
        evidence = state.evidence.updated(predicted, predicted + whole, gradients, experience, constants)
        shares = choose_shares(evidence, experience.time_limit, experience.progress, constants)

        steps = np.maximum(shares, constants.least_step)
        if not experience.reuses_whole_episodes:
            start = weights, values, residuals
            weights, values, residuals = least_squares_refit(model, start, self._critic_lams, steps, constants)
        mixture = rung_weights(shares)
        advantages = short @ (mixture * (1 - long_share)) + long @ (mixture * long_share)
        scales, targets, head = popart(
            values + steps * residuals,
            weights,
            -model.centre @ weights,
            state.scales,
            constants.newest_scale,
            state.evidence.updates,
        )
        metrics = critic_metrics(ratio(predicted, scales), ratio(predicted + fresh_residuals, scales))
        metrics |= {"horizon": ladder_horizon(shares)} | {f"share_{rung}": shares[rung] for rung in range(RUNGS)}
        state = LadderState(scales, np.abs(rewards).max(initial=state.peak_reward), shares, evidence)
        return state, Targets(ratio(advantages - advantages.mean(), advantages.std()), targets, metrics, head)

    def expansion(self, state: LadderState) -> Expansion:
        gamma = GAMMAS[nearest_rung(state)]
        return Expansion(gamma, gamma, 0)

    def plain_values(self, state: LadderState, experience: Experience) -> Float[np.ndarray, "2 time envs"]:
        values = np.stack([experience.values, experience.next_values()]) * state.scales
        _, level = CentredErrors(experience.rewards, experience.terminated)(*values)
        return (values + level)[..., nearest_rung(state)]


def nearest_rung(state: LadderState) -> int:
    return round(state.shares.sum()) - 1
