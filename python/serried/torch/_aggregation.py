"""PyG's aggregations over Links."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import aggr

from serried import _reduce
from serried._links import Links
from serried._lookup import Lookup
from serried._ragged import Ragged
from serried._scan import softmax
from serried.torch._kept_groupings import as_plain, kept_for

_REDUCERS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MinAggregation: "min",
    aggr.MaxAggregation: "max",
    aggr.MulAggregation: "mul",
    aggr.VarAggregation: "var",
    aggr.StdAggregation: "std",
}
_LEAST_VARIANCE = 1e-5
"""Up to which PyG's standard deviation is 0."""


def reduced(rows: Lookup | Ragged, name: str, dtype: torch.dtype) -> Tensor:
    """By PyG's name for the reducer, and with its results for empty rows."""
    result: Tensor
    if name == "std":
        result = reduced(rows, "var", dtype).clamp(min=_LEAST_VARIANCE).sqrt()
        result = result.masked_fill(result <= math.sqrt(_LEAST_VARIANCE), 0.0)
    elif name == "mean" and not dtype.is_floating_point:
        result = reduced(rows, name, torch.get_default_dtype())
    elif name in ("sum", "add", "mul"):
        result = (_reduce.prod if name == "mul" else _reduce.sum)(rows, dtype=dtype)
    else:
        result = getattr(_reduce, name.removeprefix("a"))(rows, dtype=dtype, empty=0)
    return result


def _reducer_of(module: Any) -> str | None:
    has_own_gradient = getattr(getattr(module, "var_aggr", module), "semi_grad", False)
    return None if has_own_gradient else _REDUCERS.get(type(module))


def _combines(module: Any) -> bool:
    return type(module) in (aggr.MultiAggregation, Aggregation)


def is_fused(module: Any) -> bool:
    """Whether it needs no message for each edge."""
    return (
        all(map(is_fused, module.aggrs)) if _combines(module) else _reducer_of(module) is not None
    )


def aggregate_rows(module: Any, rows: Lookup | Ragged, dim: int, dtype: torch.dtype) -> Tensor:
    """For a module that `is_fused`. The rows come to lie along `dim`."""
    if _combines(module):
        joined: Tensor = module.combine(
            [aggregate_rows(own, rows, dim, dtype) for own in module.aggrs]
        )
        return joined
    return reduced(rows, _reducer_of(module) or "", dtype).movedim(0, dim)


def _links_by(index: Tensor, rows: int) -> Links:
    is_on_host = index.device.type == "cpu"
    return kept_for(index, rows, lambda: Links.from_keys(as_plain(index), rows, is_on_host))


def _rows_of(x: Tensor, index: Tensor | None, ptr: Tensor | None, size: int, dim: int) -> Any:
    table = x.movedim(dim, 0)
    if index is None:
        return Ragged(table, ptr, check=x.device.type == "cpu")
    return Lookup(table, _links_by(index, size))


def _scatter(
    x: Tensor,
    index: Tensor | None = None,
    ptr: Tensor | None = None,
    dim_size: int = 0,
    dim: int = -2,
    reduce: str = "sum",
) -> Tensor:
    """In the place of a PyG aggregation's `reduce`."""
    return reduced(_rows_of(x, index, ptr, dim_size, dim), reduce, x.dtype).movedim(0, dim)


def _with_our_scatter(module: Any) -> Any:
    """A twin that shares its parameters."""
    twin = copy.copy(module)
    twin.reduce = _scatter
    twin._modules = {
        name: _with_our_scatter(own) if isinstance(own, aggr.Aggregation) else own
        for name, own in module._modules.items()
    }
    return twin


def _by_softmax(module: Any, rows: Lookup | Ragged) -> Tensor:
    stored = rows.to_ragged() if isinstance(rows, Lookup) else rows
    with torch.set_grad_enabled(torch.is_grad_enabled() and not module.semi_grad):
        shares = softmax(stored.with_values(stored.buffer * module.t)).buffer
    total: Tensor = _reduce.sum(stored.with_values(stored.buffer * shares))
    return total


def aggregate(
    module: Any, x: Tensor, index: Tensor | None, ptr: Tensor | None, size: int, dim: int
) -> Tensor:
    """What any of PyG's modules gives for these messages."""
    result: Tensor
    if _combines(module):
        result = module.combine([aggregate(own, x, index, ptr, size, dim) for own in module.aggrs])
    elif is_fused(module):
        result = aggregate_rows(module, _rows_of(x, index, ptr, size, dim), dim, x.dtype)
    elif type(module) is aggr.SoftmaxAggregation:
        result = _by_softmax(module, _rows_of(x, index, ptr, size, dim)).movedim(0, dim)
    else:
        result = _with_our_scatter(module)(x, index, ptr, size, dim)
    return result


class Aggregation(aggr.MultiAggregation):  # type: ignore[misc]
    """For the `aggr=` of any PyG layer: PyG's results, with the same bits in every run.

    name_or_names: as PyG takes them, such as "mean" or `["mean", "std", "max"]`. The results of
        several are joined along the last axis.
    options: those of PyG's `MultiAggregation`.

    An index is grouped once, and again after it is written to.
    """

    def __init__(self, name_or_names: str | Sequence[str], **options: Any) -> None:
        names = [name_or_names] if isinstance(name_or_names, str) else list(name_or_names)
        super().__init__(names, **options)

    def forward(
        self,
        x: Tensor,
        index: Tensor | None = None,
        ptr: Tensor | None = None,
        dim_size: int = 0,
        dim: int = -2,
    ) -> Tensor:
        """PyG's `__call__` has worked out `dim_size`."""
        return aggregate(self, x, index, ptr, dim_size, dim)
