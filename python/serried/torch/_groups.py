"""torch_scatter's index, which broadcasts against a tensor, as rows of that tensor's slices."""

import math
import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from serried._filter import expand
from serried._links import Links
from serried._lookup import Lookup
from serried._ragged import Ragged
from serried._take import index_select
from serried._tracing import is_on_host


def checked_dim(dim: int, src: Tensor) -> int:
    if not -src.ndim <= dim < src.ndim:
        raise ValueError(f"dim is {dim}, but src has shape {tuple(src.shape)}")
    return dim % src.ndim


def _check_integers(index: Tensor, name: str) -> None:
    if not isinstance(index, Tensor):
        raise TypeError(f"{name} has type {type(index).__name__}, but must be a tensor")
    if index.is_floating_point() or index.is_complex() or index.dtype == torch.bool:
        raise TypeError(f"{name} has dtype {index.dtype}, but must hold integers")


def _spread(index: Tensor, shape: tuple[int, ...], dim: int, name: str) -> Tensor:
    """A vector runs along `dim`, and anything else has the leading axes."""
    leading = [*[1] * dim, index.shape[0]] if index.ndim == 1 else list(index.shape)
    padded = [*leading, *[1] * (len(shape) - len(leading))]
    if len(padded) > len(shape) or any(
        own not in (1, n) for own, n in zip(padded, shape, strict=False)
    ):
        raise ValueError(f"{name} has shape {tuple(index.shape)}, which does not fit {shape}")
    return index.reshape(padded).expand(shape)


def _in_our_words(make: Callable[..., Links], index: Tensor, size: int, check: bool) -> Links:
    """Its complaint names `index` and `dim_size`."""
    try:
        return make(index, size, check)
    except ValueError as error:
        text = re.sub(r"^[\w.]+: (keys|ids)", "index", str(error))
        raise ValueError(re.sub(r"\b(rows|size)\b(?=, which| is)", "dim_size", text)) from None


class Groups:
    """The slices along `dim` of a tensor of `shape`, in `size` groups.

    Other axes along which the index varies are *batch* axes, and have groups of their own. The rest
    are features. A *table* is such a tensor as `[slices, *features]`, or as `[groups, *features]`.
    """

    def __init__(self, shape: tuple[int, ...], dim: int, batch: list[int], size: int) -> None:
        self.dim, self.size, self.length = dim, size, shape[dim]
        self._batch_shape = [shape[axis] for axis in batch]
        self._leading = [*batch, dim]
        self.count = math.prod(self._batch_shape) * size

    def table(self, x: Tensor) -> Tensor:
        leading = self._leading
        return x.movedim(leading, list(range(len(leading)))).flatten(0, len(leading) - 1)

    def _from_table(self, table: Tensor, length: int) -> Tensor:
        leading = self._leading
        whole = table.reshape(*self._batch_shape, length, *table.shape[1:])
        return whole.movedim(list(range(len(leading))), leading).contiguous()

    def for_groups(self, table: Tensor) -> Tensor:
        return self._from_table(table, self.size)

    def for_slices(self, table: Tensor) -> Tensor:
        return self._from_table(table, self.length)

    def rows(self, table: Tensor) -> Any:
        """The groups of a table of slices, as a Lookup or a Ragged."""
        raise NotImplementedError

    def stored(self, table: Tensor) -> Ragged:
        raise NotImplementedError

    def restore(self, rows: Ragged) -> Tensor:
        """The inverse of `stored`."""
        raise NotImplementedError

    def slice_numbers(self, offsets: Tensor, places: Tensor) -> Tensor:
        """From places in the rows to those in the table."""
        raise NotImplementedError

    def gathered(self, table: Tensor) -> Tensor:
        """From a table of groups to one of slices."""
        raise NotImplementedError

    @property
    def offsets(self) -> Tensor:
        raise NotImplementedError


class _Keyed(Groups):
    def __init__(self, index: Tensor, dim: int, size: int, check: bool) -> None:
        """`index` has the tensor's shape."""
        varies = [n > 1 and step != 0 for n, step in zip(index.shape, index.stride(), strict=True)]
        batch = [axis for axis in range(index.ndim) if axis != dim and varies[axis]]
        super().__init__(tuple(index.shape), dim, batch, size)
        features = [axis for axis in range(index.ndim) if axis != dim and not varies[axis]]
        if index.numel() == 0:
            keys = index.new_zeros(math.prod(self._batch_shape) * self.length) - 1
        else:
            first = [slice(1) if axis in features else slice(None) for axis in range(index.ndim)]
            keys = self.table(index[tuple(first)]).reshape(-1)
        if batch:
            matrix = keys.reshape(math.prod(self._batch_shape), self.length)
            own = _in_our_words(Links, matrix, size, check).ids
            starts = expand(torch.arange(len(own), device=keys.device) * size, own).values
            keys = torch.where(own.values < 0, -1, own.values + starts)
        self._keys, self._check = keys, check and not batch
        self._made: Links | None = None

    @property
    def _links(self) -> Links:
        if self._made is None:
            self._made = _in_our_words(Links.from_keys, self._keys, self.count, self._check)
        return self._made

    @property
    def offsets(self) -> Tensor:
        offsets: Tensor = self._links.ids.offsets
        return offsets

    def rows(self, table: Tensor) -> Lookup:
        return Lookup(table, self._links)

    def stored(self, table: Tensor) -> Ragged:
        return self._links.arrange(table)

    def restore(self, rows: Ragged) -> Tensor:
        restored: Tensor = self._links.restore(rows)
        return restored

    def slice_numbers(self, offsets: Tensor, places: Tensor) -> Tensor:
        numbers: Tensor = index_select(
            self._links.ids.buffer, torch.where(places < 0, -1, offsets + places)
        )
        return numbers.long()

    def gathered(self, table: Tensor) -> Tensor:
        slices: Tensor = index_select(table, self._keys)
        return slices


class _Packed(Groups):
    """Groups that follow each other."""

    def __init__(self, shape: tuple[int, ...], dim: int, rows: Ragged) -> None:
        super().__init__(shape, dim, [], rows.offsets.shape[0] - 1)
        self._rows = rows

    @property
    def offsets(self) -> Tensor:
        offsets: Tensor = self._rows.offsets
        return offsets

    def rows(self, table: Tensor) -> Ragged:
        return self._rows._holding(table)

    stored = rows

    def restore(self, rows: Ragged) -> Tensor:
        values: Tensor = rows.buffer
        return values

    def slice_numbers(self, offsets: Tensor, places: Tensor) -> Tensor:
        return offsets + places

    def gathered(self, table: Tensor) -> Tensor:
        slices: Tensor = expand(table, self._rows).buffer
        return slices


def _size_for(index: Tensor, dim_size: int | None) -> int:
    if dim_size is not None:
        return dim_size
    return max(int(index.max()) + 1, 0) if index.numel() > 0 else 0


def by_index(shape: tuple[int, ...], index: Tensor, dim: int, dim_size: int | None) -> Groups:
    """The index is checked unless that would be the only wait for a GPU."""
    _check_integers(index, "index")
    check = dim_size is None or index.device.type == "cpu"
    return _Keyed(_spread(index, shape, dim, "index"), dim, _size_for(index, dim_size), check)


def _outline(like: Tensor, length: int) -> Tensor:
    return like.new_empty(()).expand(length)


def by_sorted_index(shape: tuple[int, ...], index: Tensor, dim_size: int | None) -> Groups:
    _check_integers(index, "index")
    if index.ndim != 1 or shape[:1] != index.shape:
        return by_index(shape, index, index.ndim - 1, dim_size)
    check = dim_size is None or index.device.type == "cpu"
    size = _size_for(index, dim_size)
    return _Packed(shape, 0, Ragged.from_row_ids(index, index, size, check=check))


def _check_pointers(indptr: Tensor, length: int) -> None:
    is_bad = (indptr.diff(prepend=torch.zeros_like(indptr[..., :1])) < 0) | (indptr > length)
    if is_bad.any():
        at = is_bad.nonzero()[0].tolist()
        raise ValueError(
            f"indptr{at} is {indptr[tuple(at)]}, but must ascend from 0 up to {length}"
        )


def by_pointers(shape: tuple[int, ...], indptr: Tensor) -> Groups:
    _check_integers(indptr, "indptr")
    dim = indptr.ndim - 1
    if not 0 <= dim < len(shape):
        raise ValueError(f"indptr has shape {tuple(indptr.shape)}, which does not fit {shape}")
    length, size = shape[dim], max(indptr.shape[-1] - 1, 0)
    if indptr.shape[-1] == 0:
        indptr = indptr.new_zeros(*indptr.shape[:-1], 1)
    if is_on_host(indptr):
        _check_pointers(indptr, length)
    if dim == 0:
        return _Packed(shape, 0, Ragged(_outline(indptr, length), indptr, check=False))
    # All batches lie end to end, with one more row for what lies between each and the next.
    batches = math.prod(indptr.shape[:-1])
    starts = torch.arange(batches, device=indptr.device)[:, None] * length
    offsets = (indptr.reshape(batches, size + 1).clamp(0, length) + starts).reshape(-1)
    ids = Ragged(_outline(indptr, batches * length), offsets, check=False).row_ids()
    index = torch.where((ids < 0) | (ids % (size + 1) == size), -1, ids % (size + 1))
    return by_index(shape, index.reshape(*indptr.shape[:-1], length), dim, size)
