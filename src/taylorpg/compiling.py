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
_CPU_OPTIONS = {"xla_cpu_multi_thread_eigen": False, "xla_cpu_prefer_vector_width": 512}
_DEFAULTS: tuple[tuple[Any, Any], ...] = (
    (jax.enable_x64, False),
    (jax.default_matmul_precision, None),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.debug_nans, False),
)


def compiled(function: Callable[..., Any], static_argnums: tuple[int, ...] = ()) -> Callable[..., Any]:
    """`jax.jit`, with results as NumPy arrays."""
    jitted = jax.jit(function, static_argnums=static_argnums, compiler_options=_CPU_OPTIONS)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for option, value in _DEFAULTS:
                stack.enter_context(option(value))
            return jax.tree.map(np.asarray, jitted(*arguments))

    return call


compiled_method = functools.partial(compiled, static_argnums=(0,))
"""For a method of a frozen dataclass. Equal instances share the compiled code."""
