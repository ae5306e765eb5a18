"""The toolkit's cuSPARSE as a peer, with its plan and scratch made beforehand. Needs nvcc."""

import functools
from collections.abc import Iterator

import torch

import serried as sr
from benchmarks import toolkit
from benchmarks.machine import Call, Machine

_MATRIX, _VECTOR, _SAMPLED = range(3)
_ALGORITHMS = {_MATRIX: (0, 4, 6, 12), _VECTOR: (0, 2, 3), _SAMPLED: (0,)}
"""The default, and those for CSR."""


def _calls(
    kind: int, links: sr.Links, weights: torch.Tensor, table: torch.Tensor, per_row: torch.Tensor
) -> Iterator[Call]:
    run = functools.partial(toolkit.call, toolkit.load("cusparse", "-lcusparse"))
    arrays = links.ids.offsets.int(), links.ids.values, weights, table, per_row
    sizes = len(links), links.size, len(weights), table[0].numel()

    def multiply(plan: int, scratch: torch.Tensor, _held: object) -> int:
        return run("multiply", plan, scratch)

    for algorithm in _ALGORITHMS[kind]:
        plan = run("make_plan", kind, algorithm, int(table.itemsize == 2), *sizes, *arrays)
        if (size := run("scratch_bytes", plan)) >= 0:
            scratch = torch.empty(size + 1, dtype=torch.uint8, device="cuda")
            run("preprocess", plan, scratch)
            if multiply(plan, scratch, arrays) == 0:
                yield functools.partial(multiply, plan, scratch, arrays)


def sums(
    machine: Machine, links: sr.Links, weights: torch.Tensor, table: torch.Tensor
) -> tuple[Call, torch.Tensor]:
    """The quickest algorithm, and the tensor that it writes. The weights are in row order."""
    out = table.new_zeros(len(links), *table.shape[1:])
    kind = _VECTOR if table.ndim == 1 else _MATRIX
    return min(_calls(kind, links, weights, table, out), key=machine.time), out


def dots(links: sr.Links, table: torch.Tensor, per_row: torch.Tensor) -> tuple[Call, torch.Tensor]:
    out = table.new_zeros(len(links.ids.values))
    return next(_calls(_SAMPLED, links, out, table, per_row)), out
