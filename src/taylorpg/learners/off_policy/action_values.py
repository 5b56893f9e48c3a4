"""How a critic reads an action of any kind, and the losses of the critics and the actor.

A critic takes the continuous entries as inputs, and has an output for each choice. With several discrete entries, each
sample picks one to read from the outputs, and the others join the inputs. So no sum over joint actions is needed, and
nothing is assumed about how the entries interact.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from taylorpg.arrays import Array
from taylorpg.compiling import compiled_method
from taylorpg.learners.descent import Minibatches, StepSize, Trainable, descend
from taylorpg.networks.architecture import Architecture
from taylorpg.networks.distributions import box_and_choice
from taylorpg.networks.inputs import Inputs
from taylorpg.networks.modules import Network

ByHead = Float[Array, "*batch heads"]
Pair = Float[Array, "*batch 2"]
"""For the continuous entries, and for the choices."""


class States(NamedTuple):
    observations: Float[Array, "*batch inputs"]
    masks: Bool[Array, "*batch choices"]
    noise: Float[Array, "*batch draws"]
    entry: Int[Array, "*batch"]
    """The discrete entry that is read from the outputs."""


class Twins(NamedTuple):
    """Two critics, whose outputs are standardised."""

    networks: tuple[Network, ...]
    shares: Float[Array, " heads"]
    """Of each head in Q_K, up to a common factor."""
    pessimism: Float[Array, ""]


@dataclass(frozen=True)
class ActionValues:
    architecture: Architecture
    averaging: float
    max_grad_norm: float

    @property
    def slots(self) -> tuple[int, int]:
        """The discrete entries, and the most choices that any has."""
        return len(self.architecture.choices), max(self.architecture.choices, default=0)

    @property
    def inputs(self) -> int:
        entries, choices = self.slots
        return self.architecture.numbers + self.architecture.box_size + entries * choices * (entries > 1)

    @property
    def outputs_per_head(self) -> int:
        """A value that all choices share, and what each adds to it."""
        return 1 + self.slots[0] * self.slots[1]

    def q(self, critic: Network, states: States, actions: Array, chances: Array | None = None) -> ByHead:
        """Of `actions`; or with `chances`, the mean over the choices of the entry that is read."""
        (entries, choices), size, batch = self.slots, self.architecture.box_size, actions.shape[:-1]
        inputs = [states.observations, actions[..., :size]]
        if not entries:
            return critic(Inputs(jnp.concatenate(inputs, -1)))
        chosen, is_read = jax.nn.one_hot(actions[..., size:].astype(int), choices), self._is_read(states)[..., None]
        inputs += [(chosen * ~is_read).reshape(*batch, -1)] * (entries > 1)
        outputs = critic(Inputs(jnp.concatenate(inputs, -1))).reshape(*batch, -1, self.outputs_per_head)
        read = ((chosen if chances is None else chances) * is_read).reshape(*batch, 1, -1)
        return outputs[..., 0] + (read * outputs[..., 1:]).sum(-1)

    def value(self, actor: Network, twins: Twins, states: States) -> tuple[ByHead, Pair, Pair]:
        """Estimates of the policy's value, of its entropies, and of the most that the choices' could be."""
        policy = self.architecture.distribution(actor(Inputs(states.observations)), None, states.masks)
        size, zero = self.architecture.box_size, jnp.zeros(states.entry.shape)
        box, choice = box_and_choice(policy)
        normal, gumbel = states.noise[..., :size], states.noise[..., size:]
        parts = [part.sample(noise) for part, noise in ((box, normal), (choice, gumbel)) if part]
        chances: Array = choice and jax.nn.softmax(choice.logits)
        first, second = (self.q(critic, states, jnp.concatenate(parts, -1), chances) for critic in twins.networks)
        # Each head takes the same side, so that Q_K is their mean less a part of their gap.
        side = jax.lax.stop_gradient(jnp.sign((first - second) @ twins.shares))[..., None]
        values = (first + second) / 2 - twins.pessimism * side * (first - second)
        entropy, most = zero, zero
        if choice:
            entropy = -(self._is_read(states) * (chances * jax.nn.log_softmax(choice.logits)).sum(-1)).sum(-1)
            most = (self._is_read(states) * jnp.log(choice.possible.sum(-1))).sum(-1)
        return values, jnp.stack([box.entropy_at(normal) if box else zero, entropy], -1), most

    @compiled_method
    def values(self, actor: Network, twins: Twins, states: States) -> tuple[ByHead, Pair, Array]:
        """`value` for sequences, a step at a time so that the layers stay in cache."""
        return jax.lax.map(lambda row: self.value(actor, twins, row), states)

    @compiled_method
    def fit_critic(
        self, critic: Trainable, rows: tuple[States, Array, ByHead], minibatches: Minibatches, rate: StepSize
    ) -> tuple[Trainable, Array]:
        """Regression on targets. Also gives the loss that it began with."""

        def loss(network: Network, part: tuple[States, Array, ByHead]) -> Array:
            return jnp.mean((self.q(network, part[0], part[1]) - part[2]) ** 2)

        first = loss(critic.network, jax.tree.map(lambda column: column[minibatches[0]], rows))
        return descend(
            loss, critic, rows, minibatches.size, minibatches, rate, self.max_grad_norm, self.averaging
        ), first

    @compiled_method
    def fit_actor(
        self,
        actor: Trainable,
        twins: Twins,
        temperatures: Pair,
        rows: tuple[States, ByHead],
        minibatches: Minibatches,
        rate: StepSize,
    ) -> Trainable:
        """Raises weight · (Q + α · entropy), in units of the larger α, in which the gradient's size is steady."""

        def loss(network: Network, part: tuple[States, ByHead]) -> Array:
            states, weights = part
            values, entropies, _ = self.value(network, twins, states)
            gains = (weights * values) @ twins.shares + weights[:, 0] * (entropies @ temperatures)
            return -gains.mean() / temperatures.max()

        return descend(loss, actor, rows, minibatches.size, minibatches, rate, self.max_grad_norm)

    def _is_read(self, states: States) -> Bool[Array, "*batch entries"]:
        return states.entry[..., None] == jnp.arange(self.slots[0])
