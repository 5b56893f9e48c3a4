"""Compiling, and minibatch gradient descent as one compiled loop."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import optax

from taylorpg.arrays import Array
from taylorpg.learn.state import Trainable

# At these sizes threads cost more than they give, and would tie the last bits to the number of cores.
_CPU_OPTIONS = {"xla_cpu_multi_thread_eigen": False, "xla_cpu_prefer_vector_width": 512}

compiled = functools.partial(jax.jit, static_argnums=0, compiler_options=_CPU_OPTIONS)
"""Compiles a method of a frozen dataclass. Equal instances share the compiled code."""


def descend(
    loss: Callable[[Array, Any], Array],
    network: Trainable,
    data: Any,
    minibatches: Array,
    learning_rate: Array,
    max_grad_norm: float,
) -> Trainable:
    """One Adam step on `loss(parameters, rows of data)` for each row of indices in `minibatches`."""
    clip, adam = optax.clip_by_global_norm(max_grad_norm), optax.scale_by_adam(eps=1e-5)

    def step(network: Trainable, indices: Array) -> tuple[Trainable, None]:
        rows = jax.tree.map(lambda column: column.at[indices].get(mode="promise_in_bounds"), data)
        gradient, _ = clip.update(jax.grad(loss)(network.parameters, rows), optax.EmptyState())
        direction, moments = adam.update(gradient, optax.ScaleByAdamState(*network[1:]))
        return Trainable(network.parameters - learning_rate * direction, *moments), None

    return jax.lax.scan(step, network, minibatches)[0]
