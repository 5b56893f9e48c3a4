"""Soft actor-critic (Haarnoja and others, 2018), with one learner for each horizon and one replay for all."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from taylorpg.collect.collector import Controller
from taylorpg.collect.episodes import Ended
from taylorpg.collect.rollout import Rollout
from taylorpg.errors import RunError
from taylorpg.estimators.heads import order_shares
from taylorpg.expansion import Expansion
from taylorpg.horizons.episodes import EpisodeLengths
from taylorpg.horizons.gradients import ratio
from taylorpg.learners.descent import SCHEDULES, Minibatches, StepSize, Trainable
from taylorpg.learners.off_policy.action_values import ActionValues, States, Twins
from taylorpg.learners.off_policy.race import (
    ENTRANTS,
    HORIZON_WITHOUT_LIMIT,
    Race,
    discounts_for,
    lams_for,
    seating_for,
)
from taylorpg.learners.off_policy.replay import Sequences, draw_sequences, empty_replay, prices_of, with_rollout
from taylorpg.learners.off_policy.sizes import blocks, replay_rows
from taylorpg.learners.off_policy.targets import Scale, q_lambda
from taylorpg.learners.off_policy.team import Team
from taylorpg.learners.protocol import Learner
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.initial import normalised_network
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import COMMON_OBSERVATION, RunningStatistics
from taylorpg.seeding import Stream
from taylorpg.settings import Settings
from taylorpg.storage.journal import Journal

# In units of the targets' standard deviation.
_FIRST_TEMPERATURE, _TEMPERATURES = 0.03, (1e-5, 10.0)
_LOG_SQRT_TAU_E = 0.5 * math.log(math.tau * math.e)


class Entrant(NamedTuple):
    """The networks of one horizon."""

    actor: Trainable
    critics: tuple[Trainable, ...]
    scale: Scale
    temperatures: Float[np.ndarray, " 2"]
    """α for the continuous entries, and for the choices."""


class SacState(NamedTuple):
    entrants: tuple[Entrant, ...]
    race: Race
    replay: Journal
    observations: RunningStatistics
    masked: bool
    lengths: EpisodeLengths
    progress: float
    """The part of the run that is done. It does not fall when the run is extended."""
    blocks: int
    """Of gradient steps, so far."""
    actor_waits: int
    """An actor that is good already must not follow critics that know nothing, so it sits out this many blocks."""


class Block(NamedTuple):
    """What every entrant learns from next."""

    sequences: Sequences
    later: States
    """After each step of `sequences`."""
    states: States
    """Before each step, in one flat batch."""
    weights: Float[np.ndarray, " samples #heads"]
    minibatches: Minibatches
    rate: float
    target_std: float
    moves_actor: bool


class SoftActorCritic(Learner[SacState]):
    """The actor and each critic learn from the critics' last averages, so given threads they learn side by side."""

    def __init__(self, architecture: Architecture, settings: Settings, threads: Executor | None = None) -> None:
        self.architecture, self.settings, self.constants = architecture, settings, settings.constants.sac
        self.discounts, self.seating = discounts_for(settings, architecture.interface.time_limit), seating_for(settings)
        self.lams = lams_for(settings, self.discounts)
        self.action_values = ActionValues(architecture, self.constants.averaging, settings.optimiser.max_grad_norm)
        self._threads = threads or ThreadPoolExecutor(1)

    def update(self, state: SacState, rollout: Rollout, updates: int) -> tuple[SacState, dict[str, float]]:
        run, interface = self.settings.run, self.architecture.interface
        progress = max(state.progress, (updates + 1) / run.updates)
        std, seen = (
            state.observations.std(interface.observations.dtype),
            interface.observations.samples(rollout.observations[:-1]),
        )
        terminated = rollout.true_ends(self.settings.discount.time_limit, interface.time_limit)
        state = state._replace(
            race=state.race.cut(progress, self.constants),
            replay=with_rollout(state.replay, rollout, terminated),
            observations=state.observations.screened(seen, std, COMMON_OBSERVATION)[0],
            masked=state.masked or rollout.masks is not None,
            lengths=state.lengths.updated(rollout.steps[:-1], terminated, rollout.truncated),
            progress=progress,
        )
        metrics = dict.fromkeys(("value_loss", "entropy", "temperature", "learning_rate"), math.nan)
        for _ in range(blocks(self.settings)[0] * ((updates + 1) * run.batch > (self.settings.optimiser.warmup or 0))):
            block, entrants = self._draw_block(state, prices_of(rollout)), list(state.entrants)
            if not state.blocks:
                scales = (Scale.first(discount, block.sequences) for discount in self.discounts)
                entrants = [entrant._replace(scale=scale) for entrant, scale in zip(entrants, scales, strict=True)]
            started = {i: self._start_learning(entrants[i], i, block) for i in state.race.entrants}
            for place, finish in started.items():
                entrants[place], own = finish()
                metrics = own if place == state.race.leader else metrics
            state = state._replace(entrants=tuple(entrants), blocks=state.blocks + 1)
        if not all(np.isfinite(x).all() for e in state.entrants for x in jax.tree.leaves((e.actor.network, e.scale))):
            raise RunError(
                f"The loss is not finite in update {updates + 1}. "
                "Train anew with a lower learning_rate, or look for huge values from the task."
            )
        if self.settings.discount.is_automatic:
            metrics["horizon"] = self.discounts[state.race.leader].horizon
        return state, metrics

    def _start_learning(
        self, entrant: Entrant, place: int, block: Block
    ) -> Callable[[], tuple[Entrant, dict[str, float]]]:
        """Queue one block of gradient steps for each network. The result waits for them."""
        discount = self.discounts[place]
        fitter, twins, submit = self.action_values, self.twins(entrant, discount), self._threads.submit
        actions = block.sequences.actions.reshape(len(block.weights), -1)

        @np.errstate(all="ignore")
        def find_targets() -> tuple[Scale, np.ndarray, np.ndarray, float]:
            outputs, entropies, most = fitter.values(entrant.actor.network, twins, block.later)
            targets = q_lambda(discount, self.lams[place], block.sequences, entrant.scale.values(outputs))
            scale = entrant.scale.towards(targets)
            return scale, scale.outputs(targets).reshape(len(actions), -1), entropies.mean((0, 1)), most.mean()

        def fit_critic(critic: Trainable, minibatches: Minibatches) -> Any:
            scale, targets, *_ = found.result()
            rows = (block.states, actions, targets)
            return fitter.fit_critic(
                scale.converted(critic, entrant.scale), rows, minibatches, StepSize.uniform(block.rate)
            )

        def fit_actor() -> Trainable:
            # The actor takes half as many steps as a critic.
            rows, rate = (block.states, block.weights), StepSize.uniform(self.constants.actor_rate * block.rate)
            temperatures = entrant.temperatures.astype(np.float32)
            return fitter.fit_actor(entrant.actor, twins, temperatures, rows, block.minibatches[::2], rate)

        found, actor = submit(find_targets), submit(fit_actor if block.moves_actor else lambda: entrant.actor)
        # The twins meet the samples in opposite orders, which keeps their errors apart.
        critics = [
            submit(fit_critic, *pair)
            for pair in zip(entrant.critics, (block.minibatches, block.minibatches[::-1]), strict=True)
        ]

        def finish() -> tuple[Entrant, dict[str, float]]:
            scale, _, entropies, most = found.result()
            fitted, losses = zip(*(critic.result() for critic in critics), strict=True)
            temperatures = entrant.temperatures
            if block.moves_actor:
                temperatures = self._next_temperatures(temperatures, entropies, most, block.target_std)
            metrics = {
                "value_loss": float(np.mean(losses)),
                "entropy": entropies.sum(),
                "temperature": temperatures.max(),
                "learning_rate": block.rate,
            }
            return Entrant(actor.result(), fitted, scale, temperatures), metrics

        return finish

    def after_episodes(self, state: SacState, ended: Ended) -> tuple[SacState, dict[str, float]]:
        if len(self.discounts) == 1:
            return state, {}
        fading = math.exp(-1 / (self.constants.trial_memory * self.settings.run.updates))
        race, returns = state.race.after(ended, self.seating, fading)
        metrics = {f"{name}_horizon": discount.horizon for name, discount in zip(ENTRANTS, self.discounts, strict=True)}
        return state._replace(race=race), metrics | {
            f"{name}_return": x for name, x in zip(ENTRANTS, returns, strict=True)
        }

    def initial_state(self) -> SacState:
        architecture, run = self.architecture, self.settings.run
        entrants = tuple(self._new_entrant(place, discount) for place, discount in enumerate(self.discounts))
        replay = empty_replay(
            architecture, run, replay_rows(architecture, self.settings), len(self.settings.task.limits)
        )
        unseen = RunningStatistics.empty(architecture.interface.observations.entries)
        return SacState(entrants, Race.of(len(entrants)), replay, unseen, False, EpisodeLengths(), 0.0, 0, 0)

    def started_from(self, policy: Policy, theirs: SacState | None) -> SacState:
        state, run = self.initial_state(), self.settings.run
        actor = Trainable.of(state.entrants[0].actor.network.with_parameters(policy.parameters))
        return state._replace(
            entrants=tuple(entrant._replace(actor=actor) for entrant in state.entrants),
            observations=policy.statistics._replace(samples=np.minimum(policy.statistics.samples, run.steps / 10)),
            actor_waits=blocks(self.settings)[0] * run.updates // 10,
        )

    def policy(self, state: SacState, entrant: int | None = None) -> Policy:
        actor = state.entrants[state.race.leader if entrant is None else entrant].actor
        return Policy(self.architecture, actor.network.for_numpy(), state.observations, state.masked)

    def controller(self, state: SacState) -> Controller:
        if len(state.race.entrants) == 1:
            return self.policy(state)
        policies = {entrant: self.policy(state, entrant) for entrant in state.race.entrants}
        longest = self.architecture.interface.time_limit or HORIZON_WITHOUT_LIMIT
        return Team(policies, state.race.leader, self.seating, longest)

    def twins(self, entrant: Entrant, discount: Expansion) -> Twins:
        shares = np.array(order_shares(discount)) * entrant.scale.spread
        averages: Any = tuple(critic.average for critic in entrant.critics)
        return Twins(averages, ratio(shares, shares.sum()).astype(np.float32), np.float32(self.constants.pessimism))

    def _new_entrant(self, place: int, discount: Expansion) -> Entrant:
        architecture, fitter, heads = self.architecture, self.action_values, discount.order + 1
        rng = Stream.NETWORKS.generator(self.settings.run.seed, place)
        new = functools.partial(normalised_network, activation=architecture.activation, rng=rng)
        actor = new(architecture.widths, architecture.outputs + architecture.box_size)
        critics = (new((fitter.inputs, *architecture.hidden), heads * fitter.outputs_per_head) for _ in range(2))
        has_kind = np.array([architecture.box_size, len(architecture.choices)]) > 0
        trainable = tuple(Trainable.of(critic)._replace(average=critic) for critic in critics)
        return Entrant(Trainable.of(actor), trainable, Scale(*np.zeros((2, heads))), _FIRST_TEMPERATURE * has_kind)

    def _draw_block(self, state: SacState, prices: np.ndarray) -> Block:
        settings, constants, size = self.settings, self.constants, self.settings.optimiser.minibatch
        rng, steps = Stream.MINIBATCHES.generator(settings.run.seed, state.blocks), blocks(settings)[1]
        sequences = draw_sequences(state.replay, self.policy(state), rng, steps * size, constants.recency, prices)
        if state.lengths.fixed_length:
            # A steady reward then favours no action, and its loss at an end that the critic cannot foresee is noise.
            sequences = sequences._replace(rewards=sequences.rewards - sequences.rewards.mean())
        shape, count = sequences.rewards.shape, sequences.rewards.size
        noise = self.architecture.noise(rng, count).astype(np.float32)
        entry = rng.integers(max(len(self.architecture.choices), 1), size=count, dtype=np.int32)
        later = States(
            sequences.next_observations, sequences.next_masks, noise.reshape(*shape, -1), entry.reshape(shape)
        )
        seen, masks = (array.reshape(count, array.shape[-1]) for array in (sequences.observations, sequences.masks))
        weights = np.ones((count, 1))
        if settings.discount.weighting not in (None, "uniform"):
            weights = settings.discount.step_weighting()(sequences.steps.ravel())
        minibatches: Any = rng.permutation(count)[: steps * size].reshape(steps, size).astype(np.int32)
        left = SCHEDULES[settings.optimiser.schedule](state.progress)
        return Block(
            sequences,
            later,
            States(seen, masks, np.roll(noise, 1, axis=0), entry),
            ratio(weights, weights[:, 0].mean()).astype(np.float32),
            minibatches,
            rate=settings.optimiser.learning_rate * (constants.last_rate + (1 - constants.last_rate) * left),
            target_std=constants.first_std
            * (constants.last_std / constants.first_std) ** (1 if state.actor_waits else state.progress),
            moves_actor=state.blocks > state.actor_waits,
        )

    def _next_temperatures(self, now: np.ndarray, entropies: np.ndarray, most: float, std: float) -> np.ndarray:
        """Each α rises while its entropy is below the target, and falls while it is above."""
        per_entry = entropies[0] / max(self.architecture.box_size, 1)
        shortfalls = np.array([math.log(std) + _LOG_SQRT_TAU_E - per_entry, 1 - entropies[1] / (std * most or 1)])
        return (now > 0) * (now * np.exp(self.constants.temperature_gain * shortfalls.clip(-1, 1))).clip(*_TEMPERATURES)
