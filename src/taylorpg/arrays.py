"""The few operations in which NumPy, JAX and PyTorch differ, so that each formula is written once.

JAX and PyTorch are never imported here: whoever holds one of their arrays has loaded them already. The array API
standard has no scan, stopped gradient or call to the host, which is most of what is here.
"""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Array = Any
"""A NumPy, JAX or PyTorch array."""
Scalar = Any
"""A number, which under `jax.jit` may be a traced one."""


class Library:
    """NumPy. The subclasses override what differs."""

    xp: Any = np
    default_float: Any = np.float64

    def constant(self, value: Any, dtype: Any = None) -> Array:
        """`value` as an array of this library, through which no gradient flows."""
        return np.asarray(value, dtype=dtype)

    def is_float(self, array: Array) -> bool:
        return bool(self.xp.issubdtype(array.dtype, self.xp.floating))

    def float_type(self, *arrays: Array) -> Any:
        """The widest float type among those of `arrays` that belong to this library, or else its default."""
        own = (self.constant(array) for array in arrays if type(library_of(array)) is type(self))
        types = [array.dtype for array in own if self.is_float(array)]
        return functools.reduce(self.xp.promote_types, types or [self.default_float])

    def affine(self, rows: Array, weight: Array, bias: Array) -> Array:
        return rows @ weight + bias

    def sigmoid(self, values: Array) -> Array:
        return 0.5 + 0.5 * self.xp.tanh(0.5 * values)

    def rsqrt(self, values: Array) -> Array:
        return values**-0.5

    def scan_backward(self, step: Callable[..., Array], last: Array, rows: Sequence[Array]) -> Array:
        """Stack out[t] = step(out[t + 1], *(row[t] for row in rows)), where out[T] is `last`."""
        results = []
        for t in reversed(range(len(rows[0]))):
            last = step(last, *(row[t] for row in rows))
            results.append(last)
        return self.xp.stack(results[::-1])

    def in_float64(self, function: Callable[[np.ndarray], np.ndarray], array: Array) -> Array:
        """Apply an elementwise NumPy function in double precision, keeping the array's kind."""
        return self.constant(function(np.asarray(array, dtype=np.float64)), self.float_type(array))


class _Jax(Library):
    def __init__(self) -> None:
        self.jax = sys.modules["jax"]
        self.xp = self.jax.numpy
        self.default_float = self.xp.result_type(float)

    def constant(self, value: Any, dtype: Any = None) -> Array:
        return self.jax.lax.stop_gradient(self.xp.asarray(value, dtype=dtype))

    def affine(self, rows: Array, weight: Array, bias: Array) -> Array:
        if rows.ndim == 1:
            return weight.T @ rows + bias
        outputs = self.jax.vmap(self.affine, (0, None, None))(rows.reshape(-1, rows.shape[-1]), weight, bias)
        return outputs.reshape(*rows.shape[:-1], -1)

    def sigmoid(self, values: Array) -> Array:
        return self.jax.nn.sigmoid(values)

    def rsqrt(self, values: Array) -> Array:
        return self.jax.lax.rsqrt(values)

    def scan_backward(self, step: Callable[..., Array], last: Array, rows: Sequence[Array]) -> Array:
        return self.jax.lax.scan(lambda later, row: (step(later, *row),) * 2, last, rows, reverse=True)[1]

    def in_float64(self, function: Callable[[np.ndarray], np.ndarray], array: Array) -> Array:
        dtype = self.float_type(array)

        def on_host(values: Array) -> np.ndarray:
            return np.asarray(function(np.asarray(values, dtype=np.float64)), dtype=dtype)

        if not isinstance(array, self.jax.core.Tracer):
            return self.jax.device_put(on_host(array), array.sharding)
        result = self.jax.ShapeDtypeStruct(array.shape, dtype)
        return self.jax.pure_callback(on_host, result, self.constant(array), vmap_method="expand_dims")


class _Torch(Library):
    def __init__(self, device: Any) -> None:
        self.xp = sys.modules["torch"]
        self.default_float = self.xp.get_default_dtype()
        self.device = device

    def constant(self, value: Any, dtype: Any = None) -> Array:
        return self.xp.as_tensor(value, dtype=dtype, device=self.device).detach()

    def is_float(self, array: Array) -> bool:
        return bool(array.is_floating_point())

    def in_float64(self, function: Callable[[np.ndarray], np.ndarray], array: Array) -> Array:
        return self.constant(function(array.detach().cpu().double().numpy()), self.float_type(array))


_NUMPY = Library()


def library_of(*values: Any) -> Library:
    """The library of the first JAX or PyTorch array among `values`, or else NumPy."""
    if len(values) == 1 and type(values[0]) is np.ndarray:  # Collection asks this on every step.
        return _NUMPY
    # getattr, because another thread may be halfway through importing either.
    jax_array = getattr(sys.modules.get("jax"), "Array", ())
    torch_tensor = getattr(sys.modules.get("torch"), "Tensor", ())
    for value in values:
        if isinstance(value, jax_array):
            return _Jax()
        if isinstance(value, torch_tensor):
            return _Torch(value.device)
    return _NUMPY
