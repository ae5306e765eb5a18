"""Medians, beside PyTorch's and NumPy's, and beside a sort."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import serried as sr
from benchmarks import workloads
from benchmarks.machine import Machine
from benchmarks.report import Row
from benchmarks.selections import with_patterns

DENSE_SHARE = 0.35
TIMES_PYTORCH = 4
TIMES_SORT = 2


def _checked_time(machine: Machine, x: torch.Tensor | sr.Ragged) -> float:
    """Against the middle of the sorted rows, which the sort's benchmark checks."""
    ordered: Any = sr.sort(x)
    if isinstance(x, sr.Ragged):
        axis, values, offsets = None, ordered.values, x.offsets
    else:
        axis, values = 1, ordered.view(-1)
        offsets = torch.arange(len(x) + 1, device=x.device) * x.shape[1]
    has_values = offsets.diff() > 0
    twice_the_middle = (offsets[:-1] + offsets[1:] - 1)[has_values]
    expected = (values[twice_the_middle // 2] + values[(twice_the_middle + 1) // 2]) / 2
    found = sr.median(x, axis)
    assert torch.equal(found[has_values], expected)
    assert found[~has_values].isnan().all()
    return machine.time(lambda: sr.median(x, axis))


def _dense(machine: Machine, x: torch.Tensor) -> Iterator[Row]:
    """PyTorch gives the lower middle value, and is quicker on one row without an axis."""
    peers = machine.time_peers({"PyTorch": lambda: x.median(1) if len(x) > 1 else x.median()})
    if not machine.is_gpu:
        peers |= machine.time_peers({"NumPy": lambda: np.median(x.numpy(), 1)})
    case, floor = f"median of {x.shape[0]} x {x.shape[1]}", machine.floor(x, x[:, 0])
    row = Row(case, _checked_time(machine, x), floor, peers)
    row.with_share_or_peer(DENSE_SHARE, is_gpu=machine.is_gpu)
    if machine.is_gpu and peers:
        row.target += f", {TIMES_PYTORCH}x faster"
        row.limit = min(floor / DENSE_SHARE, peers["PyTorch"] / TIMES_PYTORCH)
    yield from with_patterns(row, x, lambda: _checked_time(machine, x))


def _ragged(machine: Machine, values: torch.Tensor, distribution: str) -> Row:
    rows = sr.Ragged(values, machine.offsets(distribution, len(values)))
    floor = machine.floor(values, rows.offsets, sr.median(rows))
    sort = machine.time(lambda: sr.sort(rows))
    row = Row(f"median, {distribution}", _checked_time(machine, rows), floor, {"sort": sort})
    if machine.is_gpu:
        row.target, row.limit = f"{TIMES_SORT}x faster", sort / TIMES_SORT
    return row


def run(machine: Machine) -> Iterator[Row]:
    shrink = workloads.GPU_VALUES // machine.values
    for rows, length, _ in workloads.DENSE_TOPK:
        shape = (rows // shrink, length) if rows > 1 else (1, length // shrink)
        yield from _dense(machine, machine.random(*shape))
    values = machine.random(machine.values)
    for distribution in workloads.DISTRIBUTIONS:
        yield _ragged(machine, values, distribution)
