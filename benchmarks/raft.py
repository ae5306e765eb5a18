"""RAFT's top-k as a peer. Needs nvcc, and the package `libraft-cu13`."""

import functools

import torch

from benchmarks import toolkit
from benchmarks.machine import Call

_ALGORITHMS = (0, 2, 4)
"""Its own choice, its radix selection and its warp sort."""


def flags() -> list[str] | None:
    raft, rmm, logger = map(toolkit.folder_of, ("libraft", "librmm", "rapids_logger"))
    if raft is None or rmm is None or logger is None:
        return None
    included = rmm / "include/rapids", raft / "include", rmm / "include", logger / "include"
    return [
        "--expt-extended-lambda",
        "--expt-relaxed-constexpr",
        "-DRAFT_SYSTEM_LITTLE_ENDIAN=1",
        *(f"-I{folder}" for folder in included),
        *(f"{flag}{own / 'lib64'}" for own in (rmm, logger) for flag in ("-L", "-Xlinker=-rpath=")),
        "-Xlinker=--no-as-needed",
        "-lrmm",
        "-lrapids_logger",
    ]


def top_k(x: torch.Tensor, top: torch.Tensor, indices: torch.Tensor) -> list[Call]:
    """Each of its ways that takes the case, or none if it is not installed. They sort."""
    if (own := flags()) is None:
        return []
    sizes = (*x.shape, top.shape[1])
    run = functools.partial(toolkit.call, toolkit.load("raft", *own), "top_k", x, *sizes)
    ways = [functools.partial(run, top, indices, algorithm) for algorithm in _ALGORITHMS]
    return [way for way in ways if way() == 0]
