"""What the operators' records need of JAX's arrays."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from serried._libraries import Array, numpy_dtype
from serried._record import Operator
from serried.jax._ffi import Outline, add_custom_call


def _available(dtype: str) -> Any:
    """Without x64, it has at most 32 bits."""
    return jax.dtypes.canonicalize_dtype(numpy_dtype(dtype))


class JaxFramework:
    """The `Framework` of _layouts.py. Sizes are plain integers."""

    def empty(self, like: Array, shape: Sequence[int], dtype: str) -> Array:
        return jax.ShapeDtypeStruct(tuple(shape), _available(dtype))

    def full(self, like: Array, shape: Sequence[int], dtype: str, value: int) -> Array:
        return jnp.full(tuple(shape), value, _available(dtype))

    def arange(self, like: Array, first: int, end: int, dtype: str) -> Array:
        return jnp.arange(first, end, dtype=_available(dtype))

    def outline(self, like: Array, shape: Sequence[int]) -> Array:
        return Outline(shape)

    def broadcast(self, array: Array, shape: Sequence[int]) -> Array:
        return jnp.broadcast_to(array, tuple(shape))

    def complex_from_pairs(self, pairs: Array) -> Array:
        return jax.lax.complex(pairs[..., 0], pairs[..., 1])

    def is_contiguous(self, array: Array) -> bool:
        return True

    def sparse(self, ids: Array, values: Array, shape: Sequence[int]) -> Array:
        raise TypeError("Lookup: JAX has no sparse gradients; leave sparse_grad out")

    def least(self, a: int, b: int) -> int:
        return min(a, b)

    def holds(self, condition: bool) -> bool:
        return condition

    def require(self, condition: bool, message: str) -> None:
        if not condition:
            raise ValueError(message)

    def unknown_size(self) -> int:
        raise ValueError(
            "the result's size depends on values, which JAX cannot trace; give take_rows a "
            "max_size, and to_padded a capacity"
        )

    def run(self, call: Operator, rows: Any) -> Any:
        return add_custom_call(call)
