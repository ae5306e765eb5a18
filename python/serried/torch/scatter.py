"""torch_scatter's functions, with the same bits in every run and on every device.

In a scatter, an index of -1 is in no group. Any other outside the groups is refused, except on a
GPU where their number is given: there it acts as -1, and nothing waits.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor

from serried import _reduce
from serried._scan import log_softmax, softmax
from serried._take import put, take
from serried.torch._groups import Groups, by_index, by_pointers, by_sorted_index, checked_dim

__all__ = [
    "gather_coo", "gather_csr", "scatter", "scatter_add", "scatter_log_softmax",
    "scatter_logsumexp", "scatter_max", "scatter_mean", "scatter_min", "scatter_mul",
    "scatter_softmax", "scatter_std", "scatter_sum", "segment_add_coo", "segment_add_csr",
    "segment_coo", "segment_csr", "segment_max_coo", "segment_max_csr", "segment_mean_coo",
    "segment_mean_csr", "segment_min_coo", "segment_min_csr", "segment_sum_coo", "segment_sum_csr",
]  # fmt: skip

Out: TypeAlias = Tensor | None
Size: TypeAlias = int | None
WithPlaces: TypeAlias = tuple[Tensor, Tensor]

_REDUCERS = ("sum", "add", "mul", "mean", "min", "max")


def _beside_features(per_group: Tensor, table: Tensor) -> Tensor:
    return per_group.reshape(per_group.shape[0], *[1] * (table.ndim - 1))


def _counts(groups: Groups, table: Tensor) -> Tensor:
    return _beside_features(groups.offsets.diff(), table)


def _check_out(out: Out, src: Tensor, groups: Groups) -> None:
    shape = tuple(groups.size if axis == groups.dim else n for axis, n in enumerate(src.shape))
    if out is not None and tuple(out.shape) != shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but must have {shape}")
    if out is not None and out.dtype != src.dtype:
        raise TypeError(f"out has dtype {out.dtype}, but src has {src.dtype}")


def _scattered(src: Tensor, index: Tensor, dim: int, out: Out, dim_size: Size) -> Groups:
    dim = checked_dim(dim, src)
    size = out.shape[dim] if out is not None and out.ndim > dim else dim_size
    groups = by_index(tuple(src.shape), index, dim, size)
    _check_out(out, src, groups)
    return groups


def _sorted(src: Tensor, index: Tensor, out: Out, dim_size: Size) -> Groups:
    dim = checked_dim(index.ndim - 1, src)
    size = out.shape[dim] if out is not None and out.ndim > dim else dim_size
    groups = by_sorted_index(tuple(src.shape), index, size)
    _check_out(out, src, groups)
    return groups


class _TakeDistinct(torch.autograd.Function):
    """`take` along axis 0. As no number is there twice, its backward pass needs no sort."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, numbers: Tensor) -> Any:
        ctx.save_for_backward(numbers)
        ctx.shape = table.shape
        return take(table, numbers, 0, one_each=True)

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor, None]:
        (numbers,) = ctx.saved_tensors
        return put(g, numbers, g.new_empty(()).expand(ctx.shape), 0), None


def _extreme(name: str, src: Tensor, groups: Groups, out: Out) -> WithPlaces:
    table, find = groups.table(src), _reduce.argmin if name == "min" else _reduce.argmax
    places = find(groups.rows(table.detach()), skip_nan=True)
    starts = _beside_features(groups.offsets[:-1], table)
    numbers = torch.where(places < 0, -1, groups.slice_numbers(starts, places))
    values = groups.for_groups(_TakeDistinct.apply(table, numbers))
    where = torch.where(places < 0, groups.length, numbers % max(groups.length, 1))
    where = groups.for_groups(where)
    if out is None:
        return values, where
    wins = (where < groups.length) & ~(values >= out if name == "min" else values <= out)
    return out.copy_(torch.where(wins, values, out)), torch.where(wins, where, groups.length)


def _mean(src: Tensor, groups: Groups, out: Out) -> Tensor:
    table = groups.table(src)
    if out is None and src.is_floating_point():
        return groups.for_groups(_reduce.mean(groups.rows(table), empty=0))
    wide = torch.promote_types(src.dtype, torch.float32 if src.is_floating_point() else torch.int64)
    total = _reduce.sum(groups.rows(table), dtype=wide)
    total = total if out is None else total + groups.table(out)
    rounding = None if src.is_floating_point() else "floor"
    means = total.div(_counts(groups, table).clamp(min=1), rounding_mode=rounding)
    means = groups.for_groups(means.to(src.dtype))
    return means if out is None else out.copy_(means)


def _reduced(reduce: str, src: Tensor, groups: Groups, out: Out) -> Tensor:
    if reduce not in _REDUCERS:
        raise ValueError(f"reduce is {reduce!r}, but must be one of {_REDUCERS}")
    if reduce in ("min", "max"):
        return _extreme(reduce, src, groups, out)[0]
    if reduce == "mean":
        return _mean(src, groups, out)
    function = _reduce.prod if reduce == "mul" else _reduce.sum
    result = groups.for_groups(function(groups.rows(groups.table(src))).to(src.dtype))
    if out is None:
        return result
    return out.mul_(result) if reduce == "mul" else out.add_(result)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Out = None,
    dim_size: Size = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduces the slices of `src` along `dim` that have the same `index`.

    index: a vector along `dim`, or a tensor with the leading axes of `src`, which broadcasts.
    out: what it holds takes part, and it is written to and returned.
    dim_size: the number of groups. Without it or `out`, the call waits to learn the largest index.
    reduce: "sum", "add", "mul", "mean", "min" or "max". An empty group gives 0, or for "mul" 1.
    """
    return _reduced(reduce, src, _scattered(src, index, dim, out, dim_size), out)


def segment_coo(
    src: Tensor, index: Tensor, out: Out = None, dim_size: Size = None, reduce: str = "sum"
) -> Tensor:
    """As `scatter` along the last axis of `index`, along which that ascends."""
    return _reduced(reduce, src, _sorted(src, index, out, dim_size), out)


def _pointed(src: Tensor, indptr: Tensor, out: Out) -> Groups:
    groups = by_pointers(tuple(src.shape), indptr)
    _check_out(out, src, groups)
    return groups


def _into(out: Out, result: Tensor) -> Tensor:
    if out is not None and out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)}, but must have {tuple(result.shape)}")
    return result if out is None else out.copy_(result)


def segment_csr(src: Tensor, indptr: Tensor, out: Out = None, reduce: str = "sum") -> Tensor:
    """As `scatter`, for groups between the offsets along the last axis of `indptr`.

    `out` is overwritten.
    """
    return _into(out, _reduced(reduce, src, _pointed(src, indptr, out), None))


def _named(function: Any, name: str, general: Callable[..., Any], reduce: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f'`{general.__name__}` with `reduce="{reduce}"`.'
    if reduce in ("min", "max"):
        function.__doc__ += " Also gives the first place of each result, or the length for none."
    return function


def _either(reduce: str, src: Tensor, groups: Groups, out: Out) -> Any:
    return (_extreme if reduce in ("min", "max") else _reduced)(reduce, src, groups, out)


def _scatter_with(reduce: str) -> Any:
    def function(
        src: Tensor, index: Tensor, dim: int = -1, out: Out = None, dim_size: Size = None
    ) -> Any:
        return _either(reduce, src, _scattered(src, index, dim, out, dim_size), out)

    return _named(function, f"scatter_{reduce}", scatter, reduce)


def _coo_with(reduce: str) -> Any:
    def function(src: Tensor, index: Tensor, out: Out = None, dim_size: Size = None) -> Any:
        return _either(reduce, src, _sorted(src, index, out, dim_size), out)

    return _named(function, f"segment_{reduce}_coo", segment_coo, reduce)


def _csr_with(reduce: str) -> Any:
    def function(src: Tensor, indptr: Tensor, out: Out = None) -> Any:
        result = _either(reduce, src, _pointed(src, indptr, out), None)
        return (
            (_into(out, result[0]), result[1]) if isinstance(result, tuple) else _into(out, result)
        )

    return _named(function, f"segment_{reduce}_csr", segment_csr, reduce)


scatter_sum, scatter_add, scatter_mul, scatter_mean, scatter_min, scatter_max = map(
    _scatter_with, _REDUCERS
)
_OF_SEGMENTS = ("sum", "add", "mean", "min", "max")
segment_sum_coo, segment_add_coo, segment_mean_coo, segment_min_coo, segment_max_coo = map(
    _coo_with, _OF_SEGMENTS
)
segment_sum_csr, segment_add_csr, segment_mean_csr, segment_min_csr, segment_max_csr = map(
    _csr_with, _OF_SEGMENTS
)


def _longer(src: Tensor, dim: int, length: int) -> tuple[int, ...]:
    return (*src.shape[:dim], length, *src.shape[dim + 1 :])


def gather_coo(src: Tensor, index: Tensor, out: Out = None) -> Tensor:
    """The slices of `src` that `index` names along its own last axis."""
    dim = checked_dim(index.ndim - 1, src)
    groups = by_index(_longer(src, dim, index.shape[-1]), index, dim, src.shape[dim])
    return _into(out, groups.for_slices(groups.gathered(groups.table(src))))


def gather_csr(src: Tensor, indptr: Tensor, out: Out = None) -> Tensor:
    """Each slice of `src`, repeated between its offsets. Without `out`, it waits for the last."""
    dim = checked_dim(indptr.ndim - 1, src)
    if out is not None:
        length = out.shape[dim]
    else:
        length = int(indptr.reshape(-1)[-1]) if indptr.numel() > 0 else 0
    groups = by_pointers(_longer(src, dim, length), indptr)
    if groups.size != src.shape[dim]:
        raise ValueError(f"indptr has {groups.size} groups, but src has {src.shape[dim]}")
    table = groups.table(src)
    result = groups.for_slices(groups.gathered(table))
    if out is None:
        return result
    is_covered = groups.gathered(
        _beside_features(table.new_ones(len(table), dtype=torch.bool), table)
    )
    return out.copy_(torch.where(groups.for_slices(is_covered), result, out))


def scatter_std(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Out = None,
    dim_size: Size = None,
    unbiased: bool = True,
) -> Tensor:
    """Each group's standard deviation, with 1e-6 more in the divisor. `out` gathers the squares."""
    groups = _scattered(src, index, dim, out, dim_size)
    table = groups.table(src if src.is_floating_point() else src.float())
    spread = _reduce.std(groups.rows(table), empty=0)
    counts = _counts(groups, table).to(torch.promote_types(table.dtype, torch.float32))
    divisor = (counts - int(unbiased)).clamp(min=1) + 1e-6
    if out is None:
        return groups.for_groups((spread * (counts / divisor).sqrt()).to(table.dtype))
    out += groups.for_groups(spread.square() * counts)
    return groups.for_groups((groups.table(out) / divisor).sqrt().to(table.dtype))


def _check_floats(name: str, src: Tensor) -> None:
    if not src.is_floating_point():
        raise ValueError(f"{name}: src has dtype {src.dtype}, but must hold floats")


def _is_felt(eps: float, src: Tensor) -> bool:
    """`eps` is added to a sum that is at least 1."""
    return eps >= torch.finfo(torch.promote_types(src.dtype, torch.float32)).eps / 2


def scatter_logsumexp(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Out = None,
    dim_size: Size = None,
    eps: float = 1e-12,
) -> Tensor:
    """Each group's `log(sum(exp(x - max)) + eps) + max`, or 0 where that is -inf."""
    _check_floats("scatter_logsumexp", src)
    groups = _scattered(src, index, dim, out, dim_size)
    rows = groups.rows(groups.table(src))
    total = _reduce.logsumexp(rows)
    if _is_felt(eps, src):
        with torch.no_grad():
            excess = (eps * (_reduce.max(rows) - total).exp()).log1p().nan_to_num(0)
        total = total + excess
    total = groups.for_groups(total)
    total = total if out is None else torch.logaddexp(out.clone(), total)
    return _into(out, total.nan_to_num(neginf=0.0))


def scatter_softmax(src: Tensor, index: Tensor, dim: int = -1, dim_size: Size = None) -> Tensor:
    """The softmax within each group, in the places of `src`."""
    _check_floats("scatter_softmax", src)
    groups = _scattered(src, index, dim, None, dim_size)
    return groups.for_slices(groups.restore(softmax(groups.stored(groups.table(src)))))


def scatter_log_softmax(
    src: Tensor, index: Tensor, dim: int = -1, eps: float = 1e-12, dim_size: Size = None
) -> Tensor:
    """The logarithm of `scatter_softmax`, with `eps` more in each group's sum."""
    _check_floats("scatter_log_softmax", src)
    groups = _scattered(src, index, dim, None, dim_size)
    logs = log_softmax(groups.stored(groups.table(src)))
    table = groups.restore(logs)
    if _is_felt(eps, src):
        with torch.no_grad():
            excess = groups.gathered((eps * _reduce.max(logs).exp()).log1p())
        table = table - excess
    return groups.for_slices(table)
