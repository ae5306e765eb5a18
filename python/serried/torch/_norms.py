"""The norm of all gradients together, wherever their shards are, and clipping by it."""

import itertools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist

import serried as sr
from serried import _core
from serried._batch import ListReader
from serried._rows import as_flag, as_operator
from serried._update import built_in
from serried.torch._distributed import (
    are_any_sharded,
    local_parts,
    mark_shards_written,
    sharded_over,
    without_partial_sums,
)
from serried.torch._eager import outside_graphs
from serried.torch._options import number

_CLIP = built_in("clip")
_READER = ListReader("g", is_written=True)


def joint_norm(norms: list[torch.Tensor], order: float = 2) -> torch.Tensor:
    """On the device of the first."""
    if len(norms) == 1:
        return norms[0]
    dtype = _dtype_for({norm.dtype for norm in norms})
    joint: torch.Tensor = sr.norm(
        sr.stack([norm.to(norms[0].device) for norm in norms], dtype=dtype), ord=order
    )
    return joint


def _dtype_for(dtypes: set[torch.dtype]) -> str:
    return "float64" if torch.float64 in dtypes else "float32"


def _norm_on_one_device(batches: list[Any], order: float, dtype: str) -> torch.Tensor:
    norms = [sr.norm(batch, ord=order, dtype=dtype) for batch in batches]
    norm: torch.Tensor = sr.norm(norms[0] if len(norms) == 1 else sr.concat(norms), ord=order)
    return norm


def norm_of_batches(batches: list[sr.Batch], order: float = 2) -> torch.Tensor:
    """As `total_norm` of their tensors, of which none is sharded."""
    dtype = "float64" if any(batch._holds("float64") for batch in batches) else "float32"
    alike: dict[torch.device, list[sr.Batch]] = defaultdict(list)
    for batch in batches:
        alike[batch[0].device].append(batch)
    return joint_norm([_norm_on_one_device(own, order, dtype) for own in alike.values()], order)


def total_norm(tensors: list[torch.Tensor], order: float = 2) -> torch.Tensor:
    """On the first tensor's device, with the same bits on every rank. Grad mode must be off."""
    dtype = _dtype_for({tensor.dtype for tensor in tensors})
    alike: dict[Any, list[torch.Tensor]] = defaultdict(list)
    tensors = list(map(without_partial_sums, tensors))
    for tensor, part in zip(tensors, local_parts(tensors), strict=True):
        alike[tensor.device, sharded_over(tensor)].append(part)
    norms = []
    for (_, groups), parts in alike.items():
        norm = _norm_on_one_device([parts], order, dtype)
        for group in groups:
            of_ranks = norm.new_empty(group.size())
            dist.all_gather_into_tensor(of_ranks, norm.view(1), group)
            norm = sr.norm(of_ranks, ord=order)
        norms.append(norm)
    return joint_norm(norms, order)


def _gradients_of(parameters: Any) -> tuple[list[list[torch.Tensor]], bool]:
    """Those on each device, and whether any is sharded."""
    listed = [parameters] if isinstance(parameters, torch.Tensor) else parameters
    try:
        parts = _core.with_gradients(listed)
    except (AttributeError, TypeError) as error:
        raise TypeError(f"parameters must be a tensor or an iterable of them: {error}") from None
    is_sharded = any(may_wrap and are_any_sharded(own) for _, own, may_wrap in parts)
    return [own for _, own, _ in parts], is_sharded


@outside_graphs
@torch.no_grad()
def clip_grad_norm_(
    parameters: torch.Tensor | Iterable[torch.Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> torch.Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`, and gives the old norm.

    As `torch.nn.utils.clip_grad_norm_`. Only `error_if_nonfinite` waits for a GPU, and `foreach`
    changes nothing.
    """
    with as_operator("clip_grad_norm_"):
        limit, order = number(max_norm, "max_norm"), number(norm_type, "norm_type")
        if not order > 0:
            raise ValueError(f"norm_type is {norm_type}, but must be above 0")
        by_device, is_sharded = _gradients_of(parameters)
        if not by_device:
            return torch.tensor(0.0)
        gradients = list(itertools.chain(*by_device))
        # Scaling each rank's share of a partial sum scales the sum.
        batches = [_READER.read(local_parts(own) if is_sharded else own) for own in by_device]
        norm = total_norm(gradients, order) if is_sharded else norm_of_batches(batches, order)
        if as_flag(error_if_nonfinite, "error_if_nonfinite") and not norm.isfinite():
            raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {norm.item()}")
        runs = [
            _CLIP._prepare(g=batch, norm=norm.to(batch[0].device), max_norm=limit)
            for batch in batches
        ]
    for run in runs:
        run.run()
    if is_sharded:
        mark_shards_written(gradients)
    return norm
