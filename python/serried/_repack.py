"""The records behind the layouts' constructors and conversions, and behind `concat` of Ragged."""

from collections.abc import Sequence
from typing import Any

from serried._batch import Batch
from serried._cast import GivesRagged
from serried._join import concat, split, stack
from serried._layouts import (
    Size,
    count_of,
    dtype_of,
    framework_of,
    is_dense,
    new,
    new_indices,
    new_ragged,
    outline,
    rows_and_features,
)
from serried._libraries import Array, DTypeLike
from serried._padded import Padded
from serried._ragged import Ragged
from serried._record import Derivative, Operator
from serried._scan import cumsum
from serried._take import laid_into


class ToPadded(Operator):
    name = "to_padded"
    gradients = ("x",)

    x: Ragged
    capacity: int | None
    fill: float
    check: bool
    out: Padded | None

    def result(self) -> Padded:
        x = self.x
        (rows,), _, features = rows_and_features(x)
        capacity = framework_of(x).unknown_size() if self.capacity is None else self.capacity
        return Padded._of(new(x, (rows, capacity, *features)), new_indices(x, rows))

    def derivatives(self, result: Padded) -> Sequence[Derivative]:
        capacity = result.data.shape[1]
        return [
            Derivative(
                result,
                self.x,
                lambda g, rows: laid_into(rows, g),
                (outline(self.x),),
                lambda v, _: v.to_padded(capacity, check=False),
            )
        ]


class ToRagged(GivesRagged):
    name = "to_ragged"
    gradients = ("x",)

    x: Padded | Batch
    dtype: DTypeLike
    out: Ragged | None

    def result(self) -> Ragged:
        return new_ragged(self.x, self.dtype, is_bounded=isinstance(self.x, Padded))

    def derivatives(self, result: Ragged) -> Sequence[Derivative]:
        x, dtype = self.x, dtype_of(result)
        sizes = list(map(count_of, x)) if isinstance(x, Batch) else None
        capacity = x.data.shape[1] if isinstance(x, Padded) else None

        def backward(g: Ragged) -> Any:
            return g.to_padded(capacity, check=False) if sizes is None else split(g.buffer, sizes)

        return [Derivative(result, x, backward, linear=lambda v: v.to_ragged(dtype=dtype))]


class ConcatRagged(GivesRagged):
    name = "concat_ragged"
    title = "concat"
    gradients = ("xs",)

    xs: Sequence[Ragged]
    axis: int
    dtype: DTypeLike
    out: Ragged | None

    def _appends_rows(self) -> bool:
        return bool(self.axis % (self.xs[0].buffer.ndim + 1) == 0)

    def result(self) -> Ragged:
        rows = sum(x.offsets.shape[0] - 1 for x in self.xs) if self._appends_rows() else None
        return new_ragged(self.xs[0], self.dtype, sum(x.buffer.shape[0] for x in self.xs), rows)

    def derivatives(self, result: Ragged) -> Sequence[Derivative]:
        axis, dtype = self.axis, dtype_of(result)

        def of_more_rows(g: Ragged, parts: Sequence[Ragged]) -> Any:
            gradients, first = [], 0
            for part in parts:
                own = g.offsets[first : first + part.offsets.shape[0]]
                gradients.append(laid_into(part, Ragged._of(g.buffer, own)))
                first += part.offsets.shape[0] - 1
            return gradients

        def of_longer_rows(g: Ragged, parts: Sequence[Ragged]) -> Any:
            starts = cumsum(stack([part.lengths for part in parts]), 0, exclusive=True)
            return [laid_into(part, g, starts[i]) for i, part in enumerate(parts)]

        return [
            Derivative(
                result,
                self.xs,
                of_more_rows if self._appends_rows() else of_longer_rows,
                (outline(self.xs),),
                lambda vs, _: concat(vs, axis, dtype=dtype),
            )
        ]


class _OnIndices(Operator):
    """These read the shape of `values`, and never its elements."""

    unread = ("values",)

    values: Array
    indices: Any

    def _count(self) -> Size:
        return self.indices.shape[0] if is_dense(self.indices) else len(self.indices)


class PrepareRagged(_OnIndices):
    name = "prepare_ragged"

    check: bool

    def result(self) -> Array:
        """Checked indices are a copy, so that the check stays in the graph."""
        values, indices = self.values, self.indices
        if not is_dense(indices):
            return new_indices(values, len(indices))
        is_in_place = indices.device == values.device
        if is_in_place and not self.check:
            return indices
        keeps_dtype = is_in_place or dtype_of(indices) == "int32"
        return new(values, indices.shape, indices.dtype if keeps_dtype else "int64")


class PreparePadded(PrepareRagged):
    name = "prepare_padded"


class OffsetsFromLengths(_OnIndices):
    name = "offsets_from_lengths"

    check: bool

    def result(self) -> Array:
        return new_indices(self.values, self._count() + 1)


class OffsetsFromRowIds(_OnIndices):
    name = "offsets_from_row_ids"

    rows: int
    check: bool

    def result(self) -> Array:
        return new_indices(self.values, self.rows + 1)


class RowLengths(_OnIndices):
    name = "row_lengths"

    def result(self) -> Array:
        return new_indices(self.values, self._count() - 1)


class RowIds(_OnIndices):
    name = "row_ids"

    def result(self) -> Array:
        return new_indices(self.values, self.values.shape[0])
