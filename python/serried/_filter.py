"""Spreading a value over each row, and keeping some elements or some rows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, overload

from serried import _core
from serried._cast import GivesRagged, cast
from serried._formulas import elementwise, in_summable_parts
from serried._inputs import Input, as_index_array
from serried._layouts import (
    dtype_of,
    feature_count,
    first_of,
    framework_of,
    is_dense,
    new,
    new_like,
    new_ragged,
    outline,
    with_elements,
)
from serried._libraries import Array
from serried._lookup import Lookup
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative, Operator, runner
from serried._reduce import count_nonzero, sum
from serried._rows import LAST
from serried._scan import cumsum
from serried._take import in_rows_of, numbered, sum_by_number, take
from serried._tracing import entries, has_fixed_sizes, is_traced

__all__ = ["compress", "expand", "take_rows"]


def _as_matrix(x: Array) -> Array:
    return x.reshape(math.prod(x.shape[:-1]), math.prod(x.shape[-1:]))


class Expand(Operator):
    name = "expand"
    gradients = ("per_row",)

    per_row: Array
    like: Input
    axis: int | None
    out: Input

    def result(self) -> Any:
        per_row, like = self.per_row, self.like
        if not isinstance(like, Ragged | Padded):
            return new_like(like, per_row.dtype)
        places = first_of(like).shape[: first_of(like).ndim - feature_count(like)]
        return like._holding(new(per_row, (*places, *per_row.shape[1:])))

    def derivatives(self, result: Any) -> Sequence[Derivative]:
        axis = self.axis
        return [
            Derivative(
                result,
                self.per_row,
                in_summable_parts(lambda g, _: sum(g, axis if is_dense(g) else None)),
                (outline(self.like),),
                lambda v, rows: expand(v, rows, axis),
            )
        ]


class Compress(GivesRagged):
    name = "compress"
    gradients = ("x",)

    x: Input
    mask: Input
    out: Ragged | None

    def result(self) -> Ragged:
        return new_ragged(self.x)

    def derivatives(self, result: Ragged) -> Sequence[Derivative]:
        def backward(g: Ragged, mask: Any, rows: Any) -> Any:
            kept = _as_matrix(mask) if is_dense(mask) else in_rows_of(rows, mask)
            return take(g, elementwise("kept_places", {"passed": cumsum(kept), "kept": kept}, {}))

        mask = with_elements(self.x, [self.mask]) if is_dense(self.mask) else self.mask
        saved = mask, outline(self.x)
        return [Derivative(result, self.x, backward, saved, lambda v, mask, _: compress(v, mask))]


class TakeRows(GivesRagged):
    """With a mask, an empty row follows the chosen ones for each that is left out."""

    name = "take_rows"
    gradients = ("x",)

    x: Input
    chosen: Array
    max_size: int | None
    out: Ragged | None

    def result(self) -> Ragged:
        is_exact = self.max_size is None and dtype_of(self.chosen) != "bool"
        size = framework_of(self.x).unknown_size() if is_exact else self.max_size
        return new_ragged(self.x, None, size, self.chosen.shape[0], not is_exact)

    def derivatives(self, result: Ragged) -> Sequence[Derivative]:
        x, capacity = self.x, result.buffer.shape[0]

        def linear(v: Any, chosen: Array, _: Any) -> Any:
            return _take_rows(v, chosen, capacity, None)

        def by_elements(g: Ragged, chosen: Array, rows: Any) -> Any:
            numbers, count = numbered(rows)
            taken = linear(numbers, chosen, rows)
            return sum_by_number(g, cast(taken, taken), rows, count)  # 0 past the last row

        def by_rows(g: Ragged, chosen: Array, rows: Any) -> Any:
            """Rows of one capacity are like feature vectors, which leaves less to sort."""
            matrix = _as_matrix(first_of(rows))
            numbers, count = numbered(framework_of(rows).outline(matrix, (matrix.shape[0], 1)))
            taken = _take_rows(numbers, chosen, chosen.shape[0], None).to_padded(1, check=False)
            padded = g.to_padded(matrix.shape[1], check=False)
            return sum_by_number(padded, taken.data[:, 0], rows, count)

        backward = in_summable_parts(
            by_rows if is_dense(x) or isinstance(x, Padded) else by_elements
        )
        return [
            Derivative(result, x, backward, (self.chosen, outline(x, feature_count(x))), linear)
        ]


_expand, _compress, _take_rows = runner(Expand), runner(Compress), runner(TakeRows)


@overload
def expand(
    per_row: Array, like: Ragged | Lookup, axis: int | None = ..., *, out: Input = ...
) -> Ragged: ...
@overload
def expand(per_row: Array, like: Padded, axis: int | None = ..., *, out: Input = ...) -> Padded: ...
@overload
def expand(per_row: Array, like: Any, axis: int | None = ..., *, out: Input = ...) -> Any: ...
def expand(per_row: Array, like: Input, axis: int | None = LAST, *, out: Input = None) -> Any:
    """The rows of `like`, each filled with its entry of `per_row`.

    `per_row` is shaped as a reduction of `like` is, and gives the result its dtype and features.
    `axis` is the one that the rows of a dense `like` run along; None makes it one row.
    """
    return _expand(per_row, like, axis, out)


def compress(x: Input, mask: Input, *, out: Ragged | None = None) -> Ragged:
    """The elements where `mask` is true, in their rows.

    `mask` is bool. It has the layout and row lengths of `x` but no features, or is an array over
    its values or data. The rows of a dense `x` run along its last axis.
    """
    flags: Any = mask.buffer if isinstance(mask, Ragged) else mask
    # The mask may have been made from the `values` of a longer buffer.
    if (
        isinstance(x, Ragged)
        and x._is_bounded
        and (not isinstance(mask, Ragged) or mask.offsets is x.offsets)
    ):
        if is_traced(x.buffer):
            x = x._holding(entries(x.buffer, 0, flags.shape[0]))
        elif getattr(flags, "shape", ()) != x.buffer.shape[:1]:
            x = x.with_values(x.values)
    kept: Ragged = _compress(x, mask, out)
    return kept


class _MaskedRows(Ragged):
    """Rows whose number only a GPU knows. Whatever needs that number waits for it.

    A graph that is being captured cannot wait, and sees an empty row for each that was not chosen.
    """

    __slots__ = ("_all_offsets", "_count")

    def __init__(self, values: Array, offsets: Array, count: Array) -> None:
        self._values, self._all_offsets, self._count = values, offsets, count
        self._is_bounded = True

    @property
    def _offsets(self) -> Array:
        if not is_traced(self._count) and _core.is_capturing(self._count):
            return self._all_offsets
        return entries(self._all_offsets, 0, self._count.item() + 1)

    def _plain(self) -> Ragged:
        return self._holding(self._values)

    @classmethod
    def _rebuilt(cls, children: Mapping[Any, Any], constants: tuple[Any, ...]) -> Any:
        return Ragged._rebuilt(children, constants)

    def _combined(self, title: str, function: Any, operands: Any, options: Any) -> Any:
        plain = self._plain()  # which waits once
        operands = [plain if each is self else each for each in operands]
        return plain._combined(title, function, operands, options)

    def with_values(self, values: Array) -> Any:
        return self._plain().with_values(values)

    def _slice(self, chosen: slice) -> Any:
        return self._plain()._slice(chosen)

    def __repr__(self) -> str:
        return repr(self._plain())

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged._bounded, ((self._values, self._offsets), None)


def take_rows(
    x: Input,
    mask_or_indices: Array | Sequence[int],
    *,
    max_size: int | None = None,
    out: Ragged | None = None,
) -> Ragged:
    """Whole rows: those where a mask is true, or those at the indices. -1 gives an empty row.

    max_size: room for this many values; what does not fit is cut off. Without it or `out`, indices
        make the call wait for the size.
    out: with a mask it has as many rows as `x`, of which those after the chosen ones are empty.
    """
    chosen = as_index_array(mask_or_indices, "take_rows", "mask_or_indices")
    taken: Ragged = _take_rows(x, chosen, max_size, out)
    if out is not None or str(chosen.dtype) not in ("bool", "torch.bool"):
        return taken
    if has_fixed_sizes(taken.offsets):
        return taken
    rows = _MaskedRows(taken.buffer, taken.offsets, count_nonzero(chosen))
    is_known = is_traced(rows._count) or str(getattr(rows._count, "device", "cpu")) == "cpu"
    return rows._plain() if is_known else rows
