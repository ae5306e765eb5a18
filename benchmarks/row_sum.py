"""The sum of ragged float32 rows, on each distribution of lengths."""

from collections.abc import Iterator

import numpy as np
import torch

import serried as sr
from benchmarks import cub, workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import Row


def check_row_sums(sums: torch.Tensor, values: torch.Tensor, offsets: torch.Tensor) -> None:
    """Against differences of a float64 running sum."""
    flat = values.reshape(len(values), -1).T.double().contiguous()
    running = torch.nn.functional.pad(flat.cumsum(1), (1, 0))
    exact = running[:, offsets].diff().T.reshape(sums.shape)
    scale = (offsets.diff() + 1).sqrt().reshape(-1, *[1] * (sums.dim() - 1))
    tolerance = max(30 * torch.finfo(torch.float32).eps, 4 * torch.finfo(sums.dtype).eps)
    assert ((sums - exact).abs() / scale).max() < tolerance


def torch_row_reduce(values: torch.Tensor, offsets: torch.Tensor, name: str = "sum") -> Call:
    return lambda: torch.segment_reduce(values, name, offsets=offsets, unsafe=True)


def _gpu_peers(values: torch.Tensor, offsets: torch.Tensor) -> dict[str, Call]:
    out = values.new_empty(len(offsets) - 1)
    row_ids = torch.repeat_interleave(offsets.diff()).int()
    return {
        "PyTorch": torch_row_reduce(values, offsets),
        "CUB segmented": cub.call("segmented_sum", values, out, len(out), offsets),
        "CUB by key": cub.call("sum_by_key", values, out, len(values), row_ids),
    }


def _cpu_peers(values: torch.Tensor, offsets: torch.Tensor) -> dict[str, Call]:
    import polars  # noqa: PLC0415 - only the CPU rows need these
    import pyarrow  # noqa: PLC0415

    array, bounds = values.numpy(), offsets.numpy()
    series = polars.Series(pyarrow.LargeListArray.from_arrays(bounds, array))
    return {
        "NumPy": lambda: np.add.reduceat(array, bounds[:-1]),  # wrong for empty rows, but timed
        "PyTorch": torch_row_reduce(values, offsets),
        "Polars": series.list.sum,
    }


def _measure(machine: Machine, values: torch.Tensor, distribution: str) -> Row:
    offsets = machine.offsets(distribution, len(values))
    rows = sr.Ragged(values, offsets)
    out = sr.sum(rows)
    check_row_sums(out, values, offsets)
    floor = machine.floor(values, offsets, out)
    row = Row(f"row sum, {distribution}", machine.time(lambda: sr.sum(rows, out=out)), floor)
    if machine.peers:
        row.peers = machine.time_peers(
            (_gpu_peers if machine.is_gpu else _cpu_peers)(values, offsets)
        )
    if machine.is_gpu:
        return row.with_share(0.85)
    if machine.peers:
        dense = machine.time(values.sum)
        row.target = "2x the best peer, or within 15% of a dense sum"
        row.limit = max(min(row.peers.values()) / 2, 1.15 * dense)
        row.peers["dense sum"] = dense
    return row


def run(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    shares = []
    for distribution in workloads.DISTRIBUTIONS:
        row = _measure(machine, values, distribution)
        shares.append(row.share or 0)
        yield row
    if machine.is_gpu and row.floor is not None:
        # Stated as the time that the last row would take at the average share.
        yield Row("row sum, average", row.floor / float(np.mean(shares)), row.floor).with_share(0.9)
