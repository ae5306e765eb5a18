"""Where the bindings send a call in which JAX is tracing an array."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from serried import _core
from serried._layouts import FRAMEWORKS, is_dense, map_arrays
from serried._libraries import Jax, library_of_type, without_labels
from serried._record import RECORDS, Operator
from serried._tracing import is_traced
from serried.jax._ffi import add_custom_call
from serried.jax._framework import JaxFramework
from serried.jax._gradients import run_with_gradient

FRAMEWORKS[Jax.name] = JaxFramework()

_CONSTRUCTORS = ("prepare_ragged", "prepare_padded", "offsets_from_lengths", "offsets_from_row_ids")


def _in_jax(call: Operator) -> Operator:
    """NumPy's arrays become constants. Options stay on the host, where they keep their 64 bits."""

    def converted(name: str, leaf: Any) -> Any:
        leaf = without_labels(leaf)
        library = library_of_type(leaf.__class__)
        if isinstance(library, Jax) and (why := library.why_unreadable(leaf)):
            raise TypeError(f"{call.title}: {name} {why}")
        if library is None or isinstance(library, Jax) or isinstance(leaf, np.generic):
            return leaf
        if not isinstance(leaf, np.ndarray):
            raise TypeError(f"{call.title}: a {library.name} array is among those that JAX traces")
        with jax.ensure_compile_time_eval():
            return jnp.asarray(leaf)

    def argument(name: str) -> Any:
        x = getattr(call, name)
        is_option = name in call.numbers and isinstance(x, np.ndarray) and x.ndim <= 1
        return x if is_option else map_arrays(partial(converted, name), x)

    return type(call)(*map(argument, call.arguments))


def _zeros_like(array: Any) -> Any:
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _constructed(name: str, values: Any, indices: Any, *options: Any) -> Any:
    """Indices that are known are checked and converted at once. Of others, only the shape is."""
    binding = getattr(_core, name)
    if not is_traced(indices):
        known = np.asarray(indices) if isinstance(indices, jax.Array) else indices
        with jax.ensure_compile_time_eval():
            return jnp.asarray(binding(_zeros_like(values), known, *options))
    if name.startswith("prepare"):
        binding(_zeros_like(values), _zeros_like(indices), False)
        return indices
    arguments = values, indices, *options
    return add_custom_call(_in_jax(RECORDS[name](*arguments)))


def route(name: str, *arguments: Any) -> Any:
    """Does what `_core.<name>(*arguments)` could not."""
    if name in _CONSTRUCTORS and is_dense(arguments[0]):
        return _constructed(name, *arguments)
    call = _in_jax(RECORDS[name](*arguments))
    if getattr(call, "out", None) is not None:
        raise ValueError(f"{call.title}: out is read-only, as all of JAX's arrays are")
    return run_with_gradient(call, add_custom_call)
