"""The toolkit's CUB as a peer. Needs nvcc."""

import functools

import torch

from benchmarks import toolkit
from benchmarks.machine import Call


def call(name: str, *arguments: torch.Tensor | int) -> Call:
    """A function of cub_peers.cu with its arguments bound, and its scratch allocated."""
    run = functools.partial(toolkit.call, toolkit.load("cub"), name)
    size = run(0, 0, *arguments)
    scratch = torch.empty(size + 1, dtype=torch.uint8, device="cuda")
    return functools.partial(run, scratch, size, *arguments)
