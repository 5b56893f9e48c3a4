"""One type for each array of a JAX task's state, as a compiled loop needs.

Tasks often start a number as the integer 0 and add floats to it, or the reverse.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from taylorpg.compiling import is_key


def lasting_types(advance: Callable[[Any], Any], first: Any) -> Any:
    """The shapes and types that hold `first`, and all that repeated calls of `advance` make of it."""
    types = jax.eval_shape(lambda tree: tree, first)
    while True:
        wider = jax.eval_shape(_holding_both, types, jax.eval_shape(advance, types))
        if _outline(wider) == _outline(types):
            return wider
        types = wider


def as_types(tree: Any, types: Any, batch: tuple[int, ...] = ()) -> Any:
    """`tree`, whose arrays lead with the axes `batch`, in those shapes and types."""

    def converted(leaf: Any, like: Any) -> Any:
        leaf = leaf if is_key(like) else jnp.asarray(leaf).astype(like.dtype)
        missing = range(len(batch), len(batch) + like.ndim - (leaf.ndim - len(batch)))
        return jnp.broadcast_to(jnp.expand_dims(leaf, tuple(missing)), (*batch, *like.shape))

    return jax.tree.map(converted, tree, types)


def _holding_both(old: Any, new: Any) -> Any:
    """`where` broadcasts, and promotes as JAX's arithmetic does."""
    return jax.tree.map(functools.partial(jnp.where, True), old, new)


def _outline(types: Any) -> list[Any]:
    return [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(types)]
