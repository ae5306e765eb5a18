"""The norm of all gradients together, wherever their shards are, and clipping by it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist

import serried as sr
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


def total_norm(tensors: list[torch.Tensor], order: float = 2) -> torch.Tensor:
    """On the first tensor's device, with the same bits on every rank. Grad mode must be off."""
    dtype = "float64" if any(t.dtype == torch.float64 for t in tensors) else "float32"
    alike: dict[Any, list[torch.Tensor]] = defaultdict(list)
    asks_groups = are_any_sharded(tensors)
    if asks_groups:
        tensors = list(map(without_partial_sums, tensors))
    for tensor, part in zip(tensors, local_parts(tensors), strict=True):
        alike[tensor.device, sharded_over(tensor) if asks_groups else ()].append(part)
    norms = []
    for (_, groups), parts in alike.items():
        norm = sr.norm(sr.norm(parts, ord=order, dtype=dtype), ord=order)
        for group in groups:
            of_ranks = norm.new_empty(group.size())
            dist.all_gather_into_tensor(of_ranks, norm.view(1), group)
            norm = sr.norm(of_ranks, ord=order)
        norms.append(norm.to(tensors[0].device))
    total: torch.Tensor = norms[0] if len(norms) == 1 else sr.norm(sr.stack(norms), ord=order)
    return total


def _gradients_of(parameters: Any) -> list[torch.Tensor]:
    listed = [parameters] if isinstance(parameters, torch.Tensor) else parameters
    try:
        return [gradient for parameter in listed if (gradient := parameter.grad) is not None]
    except (AttributeError, TypeError) as error:
        raise TypeError(f"parameters must be a tensor or an iterable of them: {error}") from None


@outside_graphs
@torch.no_grad()
def clip_grad_norm_(
    parameters: torch.Tensor | Iterable[torch.Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> torch.Tensor:
    """Scales the gradients so that their joint norm is at most `max_norm`, and gives the old norm.

    As `torch.nn.utils.clip_grad_norm_`. Only `error_if_nonfinite` waits for a GPU.
    """
    with as_operator("clip_grad_norm_"):
        limit, order = number(max_norm, "max_norm"), number(norm_type, "norm_type")
        if not order > 0:
            raise ValueError(f"norm_type is {norm_type}, but must be above 0")
        gradients = _gradients_of(parameters)
        if not gradients:
            return torch.tensor(0.0)
        norm = total_norm(gradients, order)
        if as_flag(error_if_nonfinite, "error_if_nonfinite") and not norm.isfinite():
            raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {norm.item()}")
        # Scaling each rank's share of a partial sum scales the sum.
        runs = [
            _CLIP._prepare(
                g=local_parts([gradient for gradient in gradients if gradient.device == device]),
                norm=norm.to(device),
                max_norm=limit,
            )
            for device in {gradient.device for gradient in gradients}
        ]
    for run in runs:
        run.run()
    mark_shards_written(gradients)
    return norm
