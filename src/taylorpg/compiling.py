"""Compiling with JAX, in the same way whatever the user's program has set for its own work."""

import contextlib
import functools
import os
from collections.abc import Callable
from typing import Any

# By default each process takes three quarters of a GPU, which leaves none for a study's other runs.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax
import numpy as np

# At these sizes threads cost more than they give, and would tie the last bits to the number of cores.
_CPU_OPTIONS = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    "xla_cpu_prefer_vector_width": 512,
}
# These change a result, so inside a user's task they stay as the user has set them.
_PRECISION: tuple[tuple[Any, Any], ...] = ((jax.enable_x64, False), (jax.default_matmul_precision, None))
# These only decide what is an error.
_CHECKS: tuple[tuple[Any, Any], ...] = (
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.debug_nans, False),
)


def compiled(
    function: Callable[..., Any], static_argnums: tuple[int, ...] = (), *, users_precision: bool = False
) -> Callable[..., Any]:
    """`jax.jit`, with results as NumPy arrays. Random keys, which NumPy cannot hold, stay JAX's."""
    jitted = jax.jit(function, static_argnums=static_argnums, compiler_options=_CPU_OPTIONS)
    options = _CHECKS if users_precision else _CHECKS + _PRECISION

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for option, value in options:
                stack.enter_context(option(value))
            return jax.tree.map(lambda leaf: leaf if is_key(leaf) else np.asarray(leaf), jitted(*arguments))

    return call


def is_key(leaf: Any) -> bool:
    """Whether it is an array of `jax.random.key`'s."""
    dtype = getattr(leaf, "dtype", None)
    return not isinstance(dtype, np.dtype | None) and jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key)


compiled_method = functools.partial(compiled, static_argnums=(0,))
"""For a method of a frozen dataclass. Equal instances share the compiled code."""
