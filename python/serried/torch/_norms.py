"""The norm of all gradients together, wherever their shards are, and clipping by it."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
import torch.distributed as dist

import serried as sr
from serried.torch._distributed import (
    are_any_sharded,
    local_parts,
    mark_shards_written,
    sharded_over,
)
from serried.torch._eager import outside_graphs

CLIPPING = "real factor = max_norm / (norm + 1e-6); if (factor > 1) factor = 1;"
"""PyTorch's rule, by which a NaN norm spoils all gradients."""

_CLIP = sr.Update(CLIPPING + "g *= factor;", writes="g", params=["norm", "max_norm"])


def total_norm(tensors: list[torch.Tensor], order: float = 2) -> torch.Tensor:
    """On the first tensor's device, with the same bits on every rank. Grad mode must be off."""
    dtype = "float64" if any(t.dtype == torch.float64 for t in tensors) else "float32"
    alike: dict[Any, list[torch.Tensor]] = defaultdict(list)
    asks_groups = are_any_sharded(tensors)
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
    if not float(norm_type) > 0:
        raise ValueError(f"clip_grad_norm_: norm_type is {norm_type}, but must be above 0")
    listed = [parameters] if isinstance(parameters, torch.Tensor) else parameters
    gradients = [parameter.grad for parameter in listed if parameter.grad is not None]
    if not gradients:
        return torch.tensor(0.0)
    norm = total_norm(gradients, float(norm_type))
    if error_if_nonfinite and not norm.isfinite():
        raise RuntimeError(f"clip_grad_norm_: the gradients' norm is {norm.item()}")
    for device in {gradient.device for gradient in gradients}:
        own = local_parts([gradient for gradient in gradients if gradient.device == device])
        _CLIP(g=own, norm=norm.to(device), max_norm=float(max_norm))
    mark_shards_written(gradients)
    return norm
