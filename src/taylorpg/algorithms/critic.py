"""The critic's regression."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from taylorpg.algorithms.descent import Minibatches, StepSize, Trainable, descend
from taylorpg.compiling import compiled
from taylorpg.networks.inputs import Inputs
from taylorpg.networks.modules import Network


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
