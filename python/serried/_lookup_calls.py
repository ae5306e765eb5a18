"""Where the bindings send a call that has a Lookup among its arguments."""

from typing import Any

from serried._decay import as_operand
from serried._lookup import Lookup
from serried._record import RECORDS
from serried._rows import short_dtype
from serried._tracing import call_binding, traceable

_reduce_lookup = traceable("reduce_lookup")
_cast = traceable("cast")
_concat_ragged = traceable("concat_ragged")

_NEED_EXACT_VALUES = ("scan", "topk", "topk_mask", "sort", "argsort", "quantile", "sample", "cast")
"""The others only move values, and so may as well round them first."""


def _reduced(name: str, reducers: Any, x: Lookup, options: tuple[Any, ...]) -> Any:
    axis, keepdims, dtype, skip_nan, empty, correction, order, out = options
    is_one = name == "reduce"
    names = (reducers,) if is_one else reducers
    is_linear = not skip_nan and all(each in ("sum", "mean") for each in names)
    results = _reduce_lookup(
        reducers if is_one else name,
        *x._operands(is_linear),
        names,
        *(axis, keepdims, dtype, skip_nan, empty, correction, order),
        (out,) if is_one and out is not None else out,
    )
    return results[0] if is_one else results


def _rounded_at_the_end(name: str, arguments: tuple[Any, ...], half: str) -> Any:
    """For a call on a float32 copy of weighted halves."""
    out = arguments[-1]
    if name == "topk":
        values_out, indices_out = (None, None) if out is None else out
        rest = None if indices_out is None else (None, indices_out)
        values, indices = call_binding(name, (*arguments[:-1], rest))
        if values_out is not None:  # which gets new rows too
            return _concat_ragged((values,), 0, half, values_out), indices
        return _cast(values, half, "nearest", None, None, None, None), indices
    if name in ("sort", "quantile") or (name == "scan" and arguments[-2] is None):
        return _cast(
            call_binding(name, (*arguments[:-1], None)), half, "nearest", None, None, None, out
        )
    return call_binding(name, arguments)


def _copied(name: str, x: Any) -> Any:
    if not isinstance(x, Lookup):
        return x
    if name == "expand":  # which needs only the rows
        return x.links.ids
    return x.to_ragged(dtype="float32" if x._is_rounded and name in _NEED_EXACT_VALUES else None)


def call_with_lookups(name: str, arguments: tuple[Any, ...]) -> Any:
    """Does what `_core.<name>(*arguments)` would."""
    if isinstance(arguments[-1], Lookup) and RECORDS[name].arguments[-1] == "out":
        raise TypeError("out is a Lookup, whose rows are not stored and so cannot be written")
    if name in ("reduce", "stats") and isinstance(arguments[1], Lookup):
        return _reduced(name, arguments[0], arguments[1], arguments[2:])
    copies = tuple([_copied(name, each) for each in arguments])
    if name == "scan" and isinstance(arguments[1], Lookup) and arguments[5] is not None:
        copies = (*copies[:5], as_operand(copies[5], copies[1], copies[2]), *copies[6:])
    x = arguments[1 if name in ("scan", "quantile") else 0]
    if isinstance(x, Lookup) and x._is_rounded and name in _NEED_EXACT_VALUES:
        return _rounded_at_the_end(name, copies, short_dtype(x.table))
    return call_binding(name, copies)
