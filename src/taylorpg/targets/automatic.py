"""gamma "auto": the critic learns every rung of a ladder, and the actor heeds the bands that earn their share."""

from typing import ClassVar, NamedTuple

import numpy as np
from jaxtyping import Float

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
)
from taylorpg.expansion import Expansion
from taylorpg.horizons.choice import Horizon, longest_horizon
from taylorpg.horizons.episodes import EpisodeLengths
from taylorpg.horizons.gradients import linear_gradients, ratio
from taylorpg.horizons.trace import TraceEvidence
from taylorpg.settings import AUTO, DiscountSettings, HorizonConstants
from taylorpg.targets.popart import popart
from taylorpg.targets.refit import Fit, LinearValues, least_squares_refit
from taylorpg.targets.rule import Experience, Targets, critic_metrics

# A reward counts as at most this many times the largest before it, so that one outlier cannot swamp the values.
# Until there is one, the rollout's ninth decile stands in.
_OUTLIER = 100.0


class LadderState(NamedTuple):
    scales: PerRung
    """The unit of each of the critic's outputs."""
    peak_reward: Float[np.ndarray, ""]
    lengths: EpisodeLengths
    horizon: Horizon
    trace: TraceEvidence

    @property
    def reach(self) -> float:
        """The horizon in steps."""
        return min(ladder_horizon(self.horizon.shares), self.lengths.fixed_length or np.inf)


class AutomaticDiscount:
    SCALES: ClassVar[tuple[str, ...]] = ("scales",)

    def __init__(self, settings: DiscountSettings, constants: HorizonConstants) -> None:
        self._constants = constants
        self._lams = [constants.short_lam, constants.long_lam] if settings.lam == AUTO else [float(settings.lam)]

    def initial_state(self, num_envs: int) -> LadderState:
        return LadderState(np.zeros(RUNGS), np.zeros(()), EpisodeLengths(), Horizon.longest(), TraceEvidence.empty())

    def estimate(self, state: LadderState, experience: Experience) -> tuple[LadderState, Targets]:
        new = experience.newest
        largest = _OUTLIER * (state.peak_reward or np.quantile(np.abs(experience.rewards), 0.9)) or np.inf
        rewards = experience.rewards.clip(-largest, largest)
        lengths = state.lengths.updated(experience.steps[new], experience.terminated[new], experience.truncated[new])
        model, weights = LinearValues(experience, rewards, lengths.fixed_length), experience.head_weights * state.scales
        values, errors = model(weights)

        long_share = state.trace.share
        critic_lams = self._critic_lams(max(long_share, self._constants.least_trace))
        residuals, *traces = rung_advantages(errors, experience.ended, [critic_lams, *self._lams])
        short, long = traces[0], traces[-1]
        state = self._with_evidence(state._replace(lengths=lengths), experience, short[new], long[new])
        shares = state.horizon.shares
        advantages = (short + long_share * (long - short)) @ rung_weights(shares)

        # A rung that the actor ignores still learns, slowly, so that it can earn its share back.
        steps = np.maximum(shares, self._constants.least_step)
        refit = Fit(weights, values, residuals)
        # Once rollouts are reused, traces reach far enough, and the refit would mostly fit noise.
        if experience.rollouts == 1:
            refit = least_squares_refit(model, refit, critic_lams, steps, self._constants)
        newest = self._constants.newest_scale if state.scales.any() else 1.0
        scales, targets, head = popart(
            refit.values + steps * refit.residuals, refit.weights, -model.centre @ refit.weights, state.scales, newest
        )

        predicted = values[new] - mean(values[new])
        metrics = critic_metrics(ratio(predicted, scales), ratio(predicted + residuals[new], scales))
        metrics |= {"horizon": state.reach} | {f"share_{rung}": shares[rung] for rung in range(RUNGS)}
        metrics |= {"long_trace_share": long_share} if len(self._lams) > 1 else {}
        state = state._replace(scales=scales, peak_reward=np.abs(rewards).max(initial=state.peak_reward))
        return state, Targets(ratio(advantages - advantages.mean(), advantages.std()), targets, metrics, head)

    def _with_evidence(self, state: LadderState, experience: Experience, short: ByRung, long: ByRung) -> LadderState:
        """The horizon is judged by the long trace, which leans on real rewards more than on the critic."""
        constants = self._constants.for_budget(experience.budget)
        linearised, trace = experience.linearised(), state.trace
        if len(self._lams) > 1:
            added = (long - short) @ rung_weights(state.horizon.shares)
            trace = trace.updated(linear_gradients(*linearised, added[..., None]))
        cap = longest_horizon(state.lengths, experience.time_limit, experience.progress, constants)
        horizon = state.horizon.updated(linear_gradients(*linearised, long), long[..., 0].size, cap, constants)
        return state._replace(horizon=horizon, trace=trace)

    def _critic_lams(self, long_share: float) -> PerRung:
        """From the short λ to one whose trace is a set part of each horizon, as far as the long trace is of use."""
        short = self._constants.short_lam
        long = np.maximum(short, 1 - self._constants.critic_trace / HORIZONS)
        return 1 - (1 - short) ** (1 - long_share) * (1 - long) ** long_share

    def expansion(self, state: LadderState) -> Expansion:
        gamma = GAMMAS[nearest_rung(state)]
        return Expansion(gamma, gamma, 0)

    def plain_values(self, state: LadderState, experience: Experience) -> Float[np.ndarray, "2 time envs"]:
        values = np.stack([experience.values, experience.next_values()]) * state.scales
        errors = CentredErrors(experience.rewards, experience.terminated, experience.steps, state.lengths.fixed_length)
        return errors.uncentred(*values)[..., nearest_rung(state)]


def nearest_rung(state: LadderState) -> int:
    return round(state.horizon.shares.sum()) - 1
