"""Sharded tensors and collectives, on torch.distributed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist

import serried as sr
from serried._inputs import is_listing
from serried._rows import PerRow
from serried.torch._compatibility import DTensor, Replicate, mark_written
from serried.torch._eager import outside_graphs


def are_any_sharded(tensors: list[torch.Tensor]) -> bool:
    """Quicker than asking each, as there are few types."""
    return any(issubclass(kind, DTensor) for kind in set(map(type, tensors)))


def local_parts(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """This rank's. Grad mode must be off."""
    if not are_any_sharded(tensors):
        return tensors
    return [t.to_local() if isinstance(t, DTensor) else t for t in tensors]


def placed_like(gradients: list[torch.Tensor], weights: list[torch.Tensor]) -> list[torch.Tensor]:
    """Each gradient with the part that this rank has of its weight, which it need not have."""
    if not are_any_sharded(gradients):
        return gradients
    return list(map(_placed_like, gradients, weights))


def _placed_like(gradient: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    if not isinstance(gradient, DTensor):
        return gradient
    if not isinstance(weight, DTensor):
        return gradient.full_tensor()
    if any(placement.is_partial() for placement in weight.placements):
        raise ValueError(f"a parameter has placements {weight.placements}, but cannot be partial")
    if gradient.device_mesh != weight.device_mesh:
        raise ValueError(
            f"a gradient is on {gradient.device_mesh}, but its parameter on {weight.device_mesh}"
        )
    is_alike = gradient.placements == weight.placements
    return gradient if is_alike else gradient.redistribute(placements=weight.placements)


def without_partial_sums(tensor: torch.Tensor) -> torch.Tensor:
    if not isinstance(tensor, DTensor) or not any(p.is_partial() for p in tensor.placements):
        return tensor
    whole = [Replicate() if place.is_partial() else place for place in tensor.placements]
    return tensor.redistribute(placements=whole)


def sharded_over(tensor: torch.Tensor) -> tuple[dist.ProcessGroup, ...]:
    """The groups whose ranks each hold another part of the tensor, which is no partial sum."""
    if not isinstance(tensor, DTensor):
        return ()
    return tuple(
        tensor.device_mesh.get_group(axis)
        for axis, placement in enumerate(tensor.placements)
        if not placement.is_replicate()
    )


def mark_shards_written(tensors: list[torch.Tensor]) -> None:
    """A DTensor has a version counter apart from its part's."""
    if are_any_sharded(tensors):
        mark_written([t for t in tensors if isinstance(t, DTensor)])


def _tensors_of(target: Any) -> Iterator[torch.Tensor]:
    if isinstance(target, PerRow):
        target = target.values
    if isinstance(target, torch.Tensor):
        yield target
    elif is_listing(target):
        for entry in target:
            yield from _tensors_of(entry)
    elif target is not None:
        raise TypeError(
            f"all_reduce: a target has type {type(target).__name__}, but must be PyTorch's"
        )


@outside_graphs
def all_reduce(jobs: sr.Group | sr.Job, process_group: dist.ProcessGroup | None = None) -> None:
    """Combines each reduction target of the jobs with the like on every other rank, in place.

    It takes one collective for each operation and dtype. The ranks' targets must have equal shapes.
    """
    if not isinstance(jobs, sr.Group | sr.Job):
        raise TypeError(
            f"all_reduce: jobs has type {type(jobs).__name__}, but must be a Group or a Job"
        )
    alike: dict[tuple[str, torch.dtype], list[torch.Tensor]] = defaultdict(list)
    for job in jobs._jobs if isinstance(jobs, sr.Group) else [jobs]:
        for reducer, target in job._reductions():
            for tensor in _tensors_of(target):
                alike[reducer.removeprefix("f"), tensor.dtype].append(tensor)
    for (reducer, _), targets in alike.items():
        joined = sr.concat(targets, None)
        dist.all_reduce(joined, getattr(dist.ReduceOp, reducer.upper()), process_group)
        parts = joined.split([target.numel() for target in targets])
        sr.cast(
            [part.view(target.shape) for part, target in zip(parts, targets, strict=True)],
            out=targets,
        )
