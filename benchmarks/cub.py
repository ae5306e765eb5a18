"""CUB as a peer. Needs nvcc."""

import functools
from typing import Any

import torch

import serried as sr
from benchmarks import toolkit
from benchmarks.machine import Call

_LONGEST_SEGMENT = 1 << 22
"""One block sorts a whole segment, which for a longer one takes seconds."""


def call(name: str, *arguments: torch.Tensor | int) -> Call:
    """A function of cub_peers.cu with its arguments bound, and its scratch allocated."""
    run = functools.partial(toolkit.call, toolkit.load("cub"), name)
    size = run(0, 0, *arguments)
    scratch = torch.empty(size + 1, dtype=torch.uint8, device="cuda")
    return functools.partial(run, scratch, size, *arguments)


def _of_cccl(name: str, top: torch.Tensor, indices: torch.Tensor, *rest: Any) -> list[Call]:
    """A function of cccl_peers.cu on the current stream, if the package has one for the case."""
    if (package := toolkit.folder_of("cuda.cccl")) is None:
        return []
    library = toolkit.load("cccl", f"-I{package}/headers/include")

    def run(scratch: torch.Tensor | int, size: int) -> int:
        stream = torch.cuda.current_stream().cuda_stream
        return toolkit.call(library, name, scratch, size, stream, top, indices, len(top), *rest)

    size = run(0, 0)
    return [functools.partial(run, top.new_empty(size, dtype=torch.uint8), size)] if size else []


def top_k(x: torch.Tensor, top: torch.Tensor, indices: torch.Tensor) -> list[Call]:
    return _of_cccl("dense_top_k", top, indices, x, x.shape[1], top.shape[1])


def ragged_top_16(rows: sr.Ragged, top: torch.Tensor, indices: torch.Tensor) -> list[Call]:
    """`top` has 16 places for each row."""
    lengths = rows.lengths.int()
    given = rows.values, rows.offsets, lengths, int(lengths.max())
    return _of_cccl("ragged_top_16", top, indices, *given)


def sort_keys(rows: sr.Ragged) -> torch.Tensor:
    """Each has its row's number above 32 bits that order its value."""
    bits = rows.values.view(torch.int32).long()
    keys: torch.Tensor = rows.row_ids() << 32 | torch.where(bits < 0, ~bits, bits | 1 << 31)
    return keys


def sorts(rows: sr.Ragged, expected: torch.Tensor) -> dict[str, Call]:
    """Its ways to each row's sorted values and their places, checked."""
    values, count = rows.values, len(rows.values)
    out, places = torch.empty_like(values), rows.positions().values.int()
    order, ids = torch.empty_like(places), rows.row_ids()
    ways = {}
    if len(rows) == 1:
        ways["CUB"] = call("whole_sort", values, out, places, order, count)
    else:
        keys = sort_keys(rows)
        width = 32 + (len(rows) - 1).bit_length()
        given = keys, torch.empty_like(keys), places, order, count, width
        ways["CUB by key"] = call("sort_by_key", *given)
    if int(rows.lengths.max()) <= _LONGEST_SEGMENT:
        given = values, out, places, order, count, len(rows)
        ways["CUB segmented"] = call("segmented_sort", *given, rows.offsets.int())
    for name, way in ways.items():
        order.zero_()
        way()
        assert torch.equal(values[rows.offsets[ids] + order], expected), name
    return ways
