"""Proximal policy optimisation (Schulman and others, 2017). `PPO.update` is one update, from top to bottom."""

import functools
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from taylorpg.arrays import Scalar
from taylorpg.collect.rollout import Rollout
from taylorpg.compiling import compiled, compiled_method
from taylorpg.errors import RunError
from taylorpg.learners.descent import Minibatches, StepSize, Trainable, descend, draw_minibatches
from taylorpg.learners.on_policy.evaluated import EvaluatedRollout
from taylorpg.learners.on_policy.reuse import StoredRollout
from taylorpg.learners.on_policy.samples import ActorUpdate, Samples, probability_ratio
from taylorpg.learners.on_policy.scaling import Scaling
from taylorpg.learners.on_policy.sizes import rollouts_used
from taylorpg.learners.on_policy.state import OnPolicyState, Recent
from taylorpg.learners.on_policy.step_sizes import kl_adapted_scale, step_sizes
from taylorpg.learners.protocol import Learner
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.initial import initial_actor, initial_critic
from taylorpg.networks.inputs import Inputs
from taylorpg.networks.modules import Network
from taylorpg.networks.policy import Policy
from taylorpg.networks.statistics import RunningStatistics
from taylorpg.seeding import Stream
from taylorpg.settings import Settings
from taylorpg.targets import choose_discount

# A changed task must soon outweigh the old one in the statistics that `init_from` brings.
_ROLLOUTS_OF_WEIGHT = 10


class PPO(Learner[OnPolicyState]):
    """Actor and critic share no parameters, so given a second thread they learn side by side."""

    def __init__(self, architecture: Architecture, settings: Settings, second_thread: Executor | None = None) -> None:
        self.architecture, self.settings, self._second_thread = architecture, settings, second_thread
        self.constants = settings.constants.learner
        self.discount = choose_discount(settings.discount, settings.constants.horizon)
        self.actor_update = self._actor_update()

    @np.errstate(all="ignore")
    def update(self, state: OnPolicyState, rollout: Rollout, updates: int) -> tuple[OnPolicyState, dict[str, float]]:
        run, optimiser = self.settings.run, self.settings.optimiser
        progress = max(state.progress, updates / run.updates)

        # The rollout is scaled as the policy that played it saw it. The first policy ignored what it saw.
        scaling = Scaling(state, rollout, self.architecture.interface.observations, self.settings)
        if not state.observations.samples:
            state = state._replace(observations=scaling.statistics)

        # The critic values this rollout and recent ones. At first the policy changes too fast for those to help.
        is_recent = self.constants.recent_part * len(state.history) <= updates
        is_recent = is_recent and all(stored.log_probs.size for stored in state.history)
        evaluated = self.evaluated(state, rollout, state.history if is_recent else ())

        # Advantages for the actor and targets for the critic, at a fixed or an automatic horizon.
        discount, targets = self.discount.estimate(state.discount, evaluated.experience(progress))
        critic = state.critic
        if targets.head:
            critic = critic._replace(network=critic.network.with_head(*targets.head))

        # Both networks take `epochs` of minibatch steps.
        actor_step, critic_step = step_sizes(self.settings, self.architecture.widths[0], updates, state.rate_scale)
        rng, count = Stream.MINIBATCHES.generator(run.seed, updates), evaluated.sampling.count
        minibatches = draw_minibatches(
            rng, count(run.batch), count(optimiser.minibatch), optimiser.epochs, evaluated.rollouts
        )
        samples, inputs, values = evaluated.samples(targets)
        regression = (critic, inputs, values, minibatches, critic_step, optimiser.max_grad_norm)
        fitting = self._second_thread.submit(fit_critic, *regression) if self._second_thread else None
        # Under limits the best policy may mix its choices, so their logits keep the first bound.
        settled = np.float32(0 if self.settings.task.limits else progress)
        actor, metrics = self.actor_update.update(state.actor, samples, minibatches, actor_step, settled)
        critic = fitting.result() if fitting else fit_critic(*regression)
        metrics |= targets.metrics | {"learning_rate": actor_step.rate}
        _require_finite(updates + 1, actor.network, critic.network, metrics)

        state = state._replace(
            actor=actor,
            progress=progress,
            rate_scale=self._next_rate_scale(state.rate_scale, float(metrics["kl"])),
            critic=critic,
            critic_memory=evaluated.critic.memories[-1],
            masked=state.masked or rollout.masks is not None,
            discount=discount,
            history=state.history and (evaluated.stored, *state.history[:-1]),
        )
        return scaling.applied(state), metrics

    def initial_state(self) -> OnPolicyState:
        architecture, settings = self.architecture, self.settings
        rng = Stream.NETWORKS.generator(settings.run.seed)
        unseen = RunningStatistics.empty(architecture.interface.observations.entries)
        return OnPolicyState(
            actor=Trainable.of(initial_actor(architecture, settings, rng)),
            progress=0.0,
            rate_scale=1.0,
            critic=Trainable.of(initial_critic(architecture, settings, rng)),
            critic_memory=np.zeros((settings.run.envs, architecture.memory_units), np.float32),
            observations=unseen,
            recent=Recent(unseen, 0),
            masked=False,
            discount=self.discount.initial_state(settings.run.envs),
            history=(StoredRollout.none_yet(),) * (rollouts_used(architecture, settings) - 1),
        )

    def started_from(self, policy: Policy, theirs: OnPolicyState | None) -> OnPolicyState:
        state = self.initial_state()
        weight = np.minimum(policy.statistics.samples, _ROLLOUTS_OF_WEIGHT * self.settings.run.batch)
        state = state._replace(
            actor=Trainable.of(state.actor.network.with_parameters(policy.parameters)),
            observations=policy.statistics._replace(samples=weight),
        )
        if theirs is None:
            return state
        # The scale of the critic's outputs comes with it. All else that the discount has seen was of the old task.
        scales = {name: getattr(theirs.discount, name) for name in self.discount.SCALES}
        return state._replace(critic=Trainable.of(theirs.critic.network), discount=state.discount._replace(**scales))

    def policy(self, state: OnPolicyState) -> Policy:
        return Policy(self.architecture, state.actor.network.for_numpy(), state.observations, state.masked)

    def evaluated(
        self, state: OnPolicyState, rollout: Rollout, history: tuple[StoredRollout, ...] = ()
    ) -> EvaluatedRollout:
        return EvaluatedRollout(state, self.policy(state), self.actor_update.bounds, self.settings, rollout, history)

    def _actor_update(self) -> Any:
        optimiser = self.settings.optimiser
        return ClippedUpdate(
            self.architecture, self.constants, optimiser.entropy_bonus, optimiser.clip, optimiser.max_grad_norm
        )

    def _next_rate_scale(self, scale: float, kl: float) -> float:
        return kl_adapted_scale(self.constants, self.architecture.box_size, scale, kl)


@dataclass(frozen=True)
class ClippedUpdate(ActorUpdate):
    """The actor's part of an update, compiled."""

    clip: float
    max_grad_norm: float

    @property
    def bounds(self) -> Float[np.ndarray, "2 entries"] | None:
        has_bounds = self.constants.clips_actions and self.architecture.box_size
        return self.architecture.interface.actions.flat_bounds if has_bounds else None

    def loss(
        self, actor: Network, rows: tuple[Samples, Float[Array, "*batch"]], progress: Scalar = 0.0
    ) -> Float[Array, ""]:
        """−mean min(ratio · A, clip(ratio, 1 − ε, 1 + ε) · A), for samples and their log-probabilities at the start."""
        samples, old_log_probs = rows
        policy, constants = self.distribution(actor, samples), self.constants
        ratio = probability_ratio(self.log_prob(policy, samples.actions), old_log_probs)
        # The same minimum, in a form whose gradient is one choice.
        most = samples.advantages + self.clip * jnp.abs(samples.advantages)
        gains = jnp.where(ratio * samples.advantages > most, most, ratio * samples.advantages)
        if constants.saturation_cost:
            # A policy that tries nothing else gives a far-sighted critic nothing to learn from.
            margins = np.array([[-constants.mean_margin], [constants.mean_margin]], np.float32)
            limits = self.architecture.interface.actions.flat_bounds + margins if self.architecture.box_size else None
            gains -= constants.saturation_cost * policy.saturation(limits, constants.logit_bound(progress))
        return -self.objective(gains, policy)

    @compiled_method
    def update(
        self,
        actor: Trainable,
        samples: Samples,
        minibatches: Minibatches,
        step_size: StepSize,
        progress: Float[Array, ""],
    ) -> tuple[Trainable, dict[str, Array]]:
        old = self.distribution_of_all(actor.network, samples)
        old_log_probs = self.log_prob(old, samples.actions)
        samples = samples.reweighted(old_log_probs, self.constants.largest_weight)
        loss, rows = functools.partial(self.loss, progress=progress), (samples, old_log_probs)
        actor = descend(loss, actor, rows, samples.inputs.rows_at_once, minibatches, step_size, self.max_grad_norm)
        new = self.distribution_of_all(actor.network, samples)
        ratio = probability_ratio(self.log_prob(new, samples.actions), old_log_probs)
        return actor, {
            "policy_loss": -jnp.mean(ratio * samples.advantages),
            "kl": jnp.mean(old.kl(new)),
            "entropy": jnp.mean(new.entropy()),
            "clip_fraction": jnp.mean(jnp.abs(ratio - 1) > self.clip),
        }


@compiled
def fit_critic(
    critic: Trainable,
    inputs: Inputs,
    targets: Float[Array, "*batch heads"],
    minibatches: Minibatches,
    step_size: StepSize,
    max_grad_norm: float,
) -> Trainable:
    def loss(network: Network, rows: tuple[Inputs, Array]) -> Float[Array, ""]:
        return jnp.mean((network(rows[0]) - rows[1]) ** 2)

    return descend(loss, critic, (inputs, targets), inputs.rows_at_once, minibatches, step_size, max_grad_norm)


def _require_finite(update: int, actor: Network, critic: Network, metrics: dict[str, Any]) -> None:
    parts = {name: metrics[name] for name in ("policy_loss", "kl", "value_loss")} | {"actor": actor, "critic": critic}
    if broken := [name for name, part in parts.items() if not all(np.isfinite(x).all() for x in jax.tree.leaves(part))]:
        raise RunError(
            f"The loss is not finite in update {update} ({', '.join(broken)}). "
            "Train anew with a lower learning_rate, or look for huge values from the task."
        )
