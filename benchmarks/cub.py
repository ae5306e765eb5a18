"""CUB as a peer. Needs nvcc."""

import functools
import importlib.util

import torch

from benchmarks import toolkit
from benchmarks.machine import Call


def call(name: str, *arguments: torch.Tensor | int) -> Call:
    """A function of cub_peers.cu with its arguments bound, and its scratch allocated."""
    run = functools.partial(toolkit.call, toolkit.load("cub"), name)
    size = run(0, 0, *arguments)
    scratch = torch.empty(size + 1, dtype=torch.uint8, device="cuda")
    return functools.partial(run, scratch, size, *arguments)


def sorted_top_50(row: torch.Tensor) -> Call | None:
    """Of cccl_peers.cu, checked and on the current stream. None without the cuda-cccl package."""
    package = importlib.util.find_spec("cuda.cccl")
    if package is None or not package.submodule_search_locations:
        return None
    library = toolkit.load("cccl", f"-I{package.submodule_search_locations[0]}/headers/include")
    values, indices = row.new_empty(50), row.new_empty(50, dtype=torch.int32)

    def run(scratch: torch.Tensor | int, size: int) -> int:
        stream = torch.cuda.current_stream().cuda_stream
        return toolkit.call(library, "sorted_top_50", scratch, size, row, values, indices, stream)

    size = run(0, 0)
    call = functools.partial(run, row.new_empty(size + 1, dtype=torch.uint8), size)
    call()
    assert torch.equal(values, row.topk(50).values)
    assert torch.equal(values, row[indices])
    return call
