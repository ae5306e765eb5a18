"""The arithmetic of backward passes, in the built-in bodies of src/ops/update/built_in.h."""

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

from serried import _core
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
    precision,
    with_elements,
)
from serried._record import Operator, Pass
from serried._update import built_in, per_row

Operands: TypeAlias = Mapping[str, Any]

_body = functools.cache(built_in)


class Formula(Operator):
    """The first of `each` has the rows, and the others lie in the same.

    `shared` holds numbers, and arrays shaped as a reduction's result. That of a dense array keeps
    its axes. So does `total`: the row sums of `total_body`, which `body` then reads.
    """

    name = "formula"

    body: str
    each: tuple[tuple[str, Any], ...]
    shared: tuple[tuple[str, Any], ...]
    dtype: str | None
    sum_shape: Sizes | None
    total_body: str | None
    out: Any = None

    @property
    def is_elementwise(self) -> bool:
        return self.sum_shape is None or self.total_body is not None

    def result(self) -> Any:
        rows = self.each[0][1]
        if self.is_elementwise:
            return new_like(rows, self.dtype)
        return new(rows, self.sum_shape or (), self.dtype)

    def run(self) -> Any:
        rows, each, result = self.each[0][1], dict(self.each), self.out
        if self.is_elementwise and not is_listing(rows):
            result = _core.blank_like(rows, dtype_of(rows, self.dtype))
        elif result is None:
            result = self.result()

        def beside_rows(value: Any) -> Any:
            return per_row(value) if is_dense(value) and not is_dense(rows) else value

        shared = {name: beside_rows(value) for name, value in self.shared}
        if self.sum_shape is None:
            _body(self.body)(**each, **shared, result=result)
        elif self.total_body is None:
            _body(self.body)(**each, **shared, sum=beside_rows(result))
        else:
            total = beside_rows(new(rows, self.sum_shape, precision(rows)))
            _core.run_in_turn(
                _body(self.total_body)._defined,
                each | {"sum": total},
                _body(self.body)._defined,
                each | shared | {"total": total, "result": result},
            )
        return result


def _run(body: str, each: Operands, shared: Operands, *options: Any) -> Any:
    call = Formula(body, tuple(each.items()), tuple(shared.items()), *options)
    rows = call.each[0][1]
    return framework_of(rows).run(call, rows)


def elementwise(body: str, each: Operands, shared: Operands, dtype: str | None = None) -> Any:
    """In the rows of the first operand and, by default, its dtype. Outside them it is 0."""
    return _run(body, each, shared, dtype, None, None)


def row_sums(body: str, each: Operands, shared: Operands, dtype: str, shape: Sizes) -> Any:
    return _run(body, each, shared, dtype, shape, None)


def elementwise_with_total(body: str, each: Operands, total_body: str, shape: Sizes) -> Any:
    """`elementwise` after `row_sums`, in one pass where the layout allows."""
    return _run(body, each, {}, None, shape, total_body)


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
