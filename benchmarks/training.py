"""Operators with their backward passes."""

from collections.abc import Callable, Iterator

import torch

import serried as sr
from benchmarks import workloads
from benchmarks.machine import Machine
from benchmarks.report import GIVEN_ROW_IDS, Row
from benchmarks.scans import exact_softmax, random_rows

Forward = Callable[[], torch.Tensor]


def _pytorch_sum(x: sr.Ragged, row_ids: torch.Tensor) -> torch.Tensor:
    total: torch.Tensor = x.values.new_zeros(len(x)).index_add(0, row_ids, x.values)
    return total


def _pytorch_softmax(x: sr.Ragged, row_ids: torch.Tensor) -> torch.Tensor:
    peaks = x.values.new_full((len(x),), -torch.inf)
    peaks.scatter_reduce_(0, row_ids, x.values.detach(), "amax")
    powers: torch.Tensor = (x.values - peaks.index_select(0, row_ids)).exp()
    return powers / _pytorch_sum(x.with_values(powers), row_ids).index_select(0, row_ids)


def _both_ways(machine: Machine, distribution: str) -> Iterator[Row]:
    x = random_rows(machine, distribution)
    row_ids, for_rows, for_values = (
        x.row_ids(),
        machine.random(len(x)),
        machine.random(len(x.values)),
    )
    shares = exact_softmax(x)
    weighted = shares * for_values
    totals = weighted.new_zeros(len(x)).index_add(0, row_ids, weighted)
    values = x.values.requires_grad_()

    def row(name: str, ours: Forward, theirs: Forward, g: torch.Tensor, exact: torch.Tensor) -> Row:
        def gradient(forward: Forward) -> torch.Tensor:
            found: torch.Tensor = torch.autograd.grad(forward(), values, g)[0]
            return found

        case = f"{name}, forward and backward, {distribution}"
        error = (gradient(ours) - exact).norm() / exact.norm()
        assert error < 1e-3, case
        # Each way reads the offsets. Softmax also reads its result back.
        floor = 2 * machine.floor(values, x.offsets, g) + (name == "softmax") * machine.floor(g)
        peers = machine.time_peers({GIVEN_ROW_IDS: lambda: gradient(theirs)})
        share = 0.65 if name == "softmax" and distribution in ("tiny", "short", "powerlaw") else 0
        timed = Row(case, machine.time(lambda: gradient(ours)), floor, peers)
        return timed.with_share_or_peer(share, is_gpu=machine.is_gpu)

    yield row(
        "sum", lambda: sr.sum(x), lambda: _pytorch_sum(x, row_ids), for_rows, for_rows[row_ids]
    )
    yield row(
        "softmax",
        lambda: sr.softmax(x).values,
        lambda: _pytorch_softmax(x, row_ids),
        for_values,
        weighted - shares * totals[row_ids],
    )


def backward_passes(machine: Machine) -> Iterator[Row]:
    for distribution in workloads.DISTRIBUTIONS:
        yield from _both_ways(machine, distribution)
