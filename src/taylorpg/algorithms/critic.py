"""The critic's values, and its regression."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from taylorpg.algorithms.descent import Minibatches, Trainable, descend
from taylorpg.compiling import compiled
from taylorpg.networks.modules import Network


@compiled
def critic_values(critic: Network, features: Float[Array, "*batch inputs"]) -> Float[Array, "*batch heads"]:
    return critic(features)


@compiled
def fit_critic(
    critic: Trainable,
    features: Float[Array, "samples inputs"],
    targets: Float[Array, "samples heads"],
    minibatches: Minibatches,
    learning_rate: Float[Array, ""],
    max_grad_norm: float,
) -> Trainable:
    def loss(network: Network, rows: tuple[Array, Array]) -> Float[Array, ""]:
        return jnp.mean((network(rows[0]) - rows[1]) ** 2)

    return descend(loss, critic, (features, targets), minibatches, learning_rate, max_grad_norm)
