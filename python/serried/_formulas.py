"""The arithmetic of backward passes, in the built-in bodies of src/ops/update/built_in.h."""

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

from serried._cast import cast
from serried._inputs import is_listing
from serried._join import stack
from serried._layouts import (
    Sizes,
    dtype_of,
    elements_of,
    framework_of,
    is_dense,
    map_elements,
    new,
    new_like,
    with_elements,
)
from serried._record import Operator, Pass
from serried._update import built_in, per_row

Operands: TypeAlias = Mapping[str, Any]

_body = functools.cache(built_in)


class Formula(Operator):
    """The first of `each` has the rows, and the others lie in the same.

    `shared` holds numbers, and arrays shaped as a reduction's result. That of a dense array keeps
    its axes.
    """

    name = "formula"

    body: str
    each: tuple[tuple[str, Any], ...]
    shared: tuple[tuple[str, Any], ...]
    dtype: str | None
    sum_shape: Sizes | None
    out: Any = None

    def result(self) -> Any:
        rows = self.each[0][1]
        if self.sum_shape is not None:
            return new(rows, self.sum_shape, self.dtype)
        if is_dense(rows) or is_listing(rows):
            return new_like(rows, self.dtype)
        full = framework_of(rows).full  # an update leaves alone what is outside the rows
        return map_elements(lambda t: full(t, t.shape, dtype_of(t, self.dtype), 0), rows)

    def run(self) -> Any:
        result = self.result() if self.out is None else self.out
        has_rows = not is_dense(self.each[0][1])

        def beside_rows(value: Any) -> Any:
            return per_row(value) if has_rows and is_dense(value) else value

        target = {"result": result} if self.sum_shape is None else {"sum": beside_rows(result)}
        shared = {name: beside_rows(value) for name, value in self.shared}
        _body(self.body)(**dict(self.each), **shared, **target)
        return result


def _run(body: str, each: Operands, shared: Operands, dtype: Any, sum_shape: Any) -> Any:
    call = Formula(body, tuple(each.items()), tuple(shared.items()), dtype, sum_shape)
    rows = call.each[0][1]
    return framework_of(rows).run(call, rows)


def elementwise(body: str, each: Operands, shared: Operands, dtype: str | None = None) -> Any:
    """In the rows of the first operand and, by default, its dtype. Outside them it is 0."""
    return _run(body, each, shared, dtype, None)


def row_sums(body: str, each: Operands, shared: Operands, dtype: str, shape: Sizes) -> Any:
    return _run(body, each, shared, dtype, shape)


def in_summable_parts(backward: Pass) -> Pass:
    """Lets a linear pass that adds take float8 and complex gradients too."""

    def widened(g: Any, *saved: Any) -> Any:
        dtype = dtype_of(g)
        if not dtype.startswith("complex"):
            return backward(cast(g, "float32") if dtype.startswith("float8") else g, *saved)
        real = backward(map_elements(lambda array: array.real, g), *saved)
        imag = backward(map_elements(lambda array: array.imag, g), *saved)
        pairs = zip(elements_of(real), elements_of(imag), strict=True)
        join = framework_of(g).complex_from_pairs
        return with_elements(real, [join(stack(pair, -1)) for pair in pairs])

    return widened
