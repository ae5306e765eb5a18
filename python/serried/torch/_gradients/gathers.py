"""Gradients of the operators that pick some elements or rows, perhaps several times."""

import math
from typing import Any

import torch

import serried as sr
from serried import _core
from serried._axis import public_axis
from serried._inputs import is_listing
from serried.torch._gradients.attach import attach
from serried.torch._gradients.formulas import elementwise, in_summable_parts
from serried.torch._layouts import (
    elements_of,
    feature_count,
    outline,
    with_elements,
)


def _attach_distinct(result: Any, x: Any, indices: Any, axis: int | None) -> None:
    """For a result that is `take(x, indices, axis)`, with no index twice in a row."""
    axis = public_axis(axis)
    attach(
        result,
        x,
        lambda g, indices, rows: sr.put(g, indices, rows, axis),
        (indices, outline(x)),
        linear=lambda v, indices, rows: sr.take(v, indices, axis),
    )


def topk(result: Any, x: Any, k: Any, axis: int | None, *_: Any) -> None:
    _attach_distinct(result[0], x, result[1], axis)


def sort(result: Any, x: Any, axis: int | None, descending: bool) -> None:
    _attach_distinct(result[0], x, result[1], axis)


def put(result: Any, values: Any, indices: Any, like: Any, axis: int | None, fill: Any) -> None:
    axis = public_axis(axis)
    if isinstance(values, sr.Ragged):
        # The rows of `values` count, and the two buffers may differ past them.
        size = values.buffer.shape[0]
        flat = indices.buffer[:size]
        missing = flat.new_full((size - flat.shape[0], *flat.shape[1:]), -1)
        indices = values._holding(sr.concat([flat, missing]))
    elif isinstance(values, sr.Padded):
        indices = values._holding(indices.data)
    attach(
        result,
        values,
        lambda g, indices, rows: sr.take(g, indices, axis),
        (indices, outline(like)),
        linear=lambda v, indices, rows: sr.put(v, indices, rows, axis),
    )


def _numbered(rows: Any) -> tuple[Any, Any]:
    """Its elements numbered from 1, so that a gather gives 0 for none of them. And their count."""
    arrays = elements_of(rows)
    sizes = [t.numel() for t in arrays]
    count = sum(sizes)
    dtype = torch.int32 if count < 2**31 - 1 else torch.int64
    numbers = torch.split(torch.arange(1, count + 1, dtype=dtype, device=arrays[0].device), sizes)
    return with_elements(
        rows, (n.view(t.shape) for n, t in zip(numbers, arrays, strict=True))
    ), count


def _flat(x: Any) -> torch.Tensor:
    flat: torch.Tensor = sr.concat(x, None) if is_listing(x) else elements_of(x)[0].reshape(-1)
    return flat


def _sum_by_number(g: Any, numbers: Any, rows: Any, count: Any) -> Any:
    """For each of `count` numbers, the sum of the entries of `g` that have it, in their order.

    A sort brings them together, so that no atomics make the result depend on timing.
    """
    flat_numbers = _flat(numbers)
    width = math.prod(elements_of(g)[0].shape[elements_of(numbers)[0].ndim :])
    # The last axis keeps `take` from reading the indices as one for each feature.
    entries = _flat(g).view(flat_numbers.shape[0], width, 1)
    ascending, order = sr.topk(flat_numbers, None, largest=False)
    gathered = sr.take(entries, order, 0)
    offsets = sr.Ragged.from_row_ids(gathered, ascending, count + 1, check=False).offsets
    flat = sr.sum(sr.Ragged._of(gathered, offsets[1:])).view(-1)
    return sr.split(flat, [t.numel() for t in rows]) if is_listing(rows) else flat


def take(result: Any, x: Any, indices: Any, axis: int | None) -> None:
    axis = public_axis(axis)
    features = elements_of(result)[0].ndim - elements_of(indices)[0].ndim
    if isinstance(result, torch.Tensor) and result.ndim < _axes_of_rows(x, axis):
        _attach_distinct(result, x, indices, axis)  # one for each row
        return
    along = axis % x.ndim if isinstance(x, torch.Tensor) and axis is not None else axis

    @in_summable_parts
    def backward(g: Any, indices: Any, rows: Any) -> Any:
        numbered, count = _numbered(rows)
        return _sum_by_number(g, sr.take(numbered, indices, along), rows, count)

    saved = (indices, outline(x, features))
    attach(result, x, backward, saved, linear=lambda v, indices, _: sr.take(v, indices, axis))


def _axes_of_rows(x: Any, axis: int | None) -> int:
    """Those of the rows, one for the places, and the features."""
    if isinstance(x, torch.Tensor):
        return 1 if axis is None else x.ndim
    return 2 + feature_count(x)


def _as_matrix(x: torch.Tensor) -> torch.Tensor:
    return x.flatten(0, -2) if x.ndim > 1 else x[None]


def take_rows(result: Any, x: Any, chosen: torch.Tensor, max_size: Any) -> None:
    room = result[0].shape[0]

    def gathered(v: Any, chosen: torch.Tensor, size: Any = room) -> sr.Ragged:
        """With an empty row for each that a mask leaves out, as in `result`."""
        return sr.Ragged._of(*_core.take_rows(v, chosen, size, None))

    def by_elements(g: sr.Ragged, chosen: torch.Tensor, rows: Any) -> Any:
        numbered, count = _numbered(rows)
        numbers = gathered(numbered, chosen)
        return _sum_by_number(g, sr.cast(numbers, numbers), rows, count)  # 0 past the last row

    def by_rows(g: sr.Ragged, chosen: torch.Tensor, rows: Any) -> Any:
        """Rows of one capacity are like feature vectors, which leaves less to sort."""
        matrix = _as_matrix(elements_of(rows)[0])
        numbered, count = _numbered(outline(matrix, 1)[:, None])
        numbers = gathered(numbered, chosen, chosen.shape[0]).to_padded(1, check=False).data[:, 0]
        return _sum_by_number(g.to_padded(matrix.shape[1], check=False), numbers, rows, count)

    attach(
        sr.Ragged._of(*result),
        x,
        in_summable_parts(by_rows if isinstance(x, torch.Tensor | sr.Padded) else by_elements),
        (chosen, outline(x, feature_count(x))),
        linear=lambda v, chosen, _: gathered(v, chosen),
    )


def compress(result: Any, x: Any, mask: Any) -> None:
    def backward(g: sr.Ragged, mask: Any) -> Any:
        kept = _as_matrix(mask) if isinstance(mask, torch.Tensor) else mask
        each = {"passed": sr.cumsum(kept), "kept": kept}
        return sr.take(g, elementwise("kept ? passed - 1 : -1", each, {}))

    saved = (with_elements(x, elements_of(mask)),)
    attach(sr.Ragged._of(*result), x, backward, saved, linear=sr.compress)
