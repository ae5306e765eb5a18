"""Top-k and sort."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

import serried as sr
from benchmarks import cub, workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import Row

DENSE_SHARES = (0.7, 0.6, 0.35, 0.55, 0.4)
SORT_MICROSECONDS = (1050, 3000, 3800, 7400, 4200, 3000, 6750, 6200)
MOST_SLOWDOWN = 3

PATTERNS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "sorted": lambda x: x.sort().values,
    "reversed": lambda x: x.sort(descending=True).values,
    "all equal": torch.ones_like,
    "four values": lambda x: x.floor().clamp(-2, 1),
    "clustered": lambda x: 1 + x * 1e-5,
}
"""From random values to unfriendly ones."""


def _check_rows(result: sr.TopK, rows: sr.Ragged, k: int | None, *, largest: bool) -> None:
    """Against two stable sorts: by value, and then by row."""
    row_ids = torch.repeat_interleave(rows.offsets.diff())
    order = rows.values.sort(descending=largest, stable=True).indices
    order = order[row_ids[order].sort(stable=True).indices]
    starts = rows.offsets[row_ids]
    kept = torch.arange(len(order), device=order.device) - starts < (k or len(order))
    assert torch.equal(result.indices.values.long(), (order - starts)[kept])
    assert torch.equal(result.values.values, rows.values[order[kept]])


def with_patterns(row: Row, x: torch.Tensor, time: Callable[[], float]) -> Iterator[Row]:
    """`row`, and then the slowest of the patterns. `time` checks and times a call on `x`."""
    yield row
    random, times = x.clone(), {}
    for name, pattern in PATTERNS.items():
        x.copy_(pattern(random))
        times[name] = time()
    x.copy_(random)
    worst = max(times, key=times.__getitem__)
    limit = MOST_SLOWDOWN * row.serried
    yield Row(f"{row.case}; slowest: {worst}", times[worst], row.floor, {}, "3x random", limit)


def _dense(machine: Machine, x: torch.Tensor, k: int) -> tuple[Row, Callable[[], float]]:
    out = sr.topk(x, k)

    def time() -> float:
        expected = x.sort(descending=True, stable=True)
        sr.topk(x, k, out=out)
        assert torch.equal(out.indices, expected.indices[:, :k])
        assert torch.equal(out.values, expected.values[:, :k])
        return machine.time(lambda: sr.topk(x, k, out=out))

    case = f"top-{k} of {x.shape[0]} x {x.shape[1]}, {str(x.dtype).removeprefix('torch.')}"
    peers = machine.time_peers({"PyTorch": lambda: torch.topk(x, k)})
    if not machine.is_gpu:
        peers |= machine.time_peers({"NumPy partition": lambda: np.argpartition(x.numpy(), -k)})
    return Row(case, time(), machine.floor(x, *out), peers), time


def dense(machine: Machine) -> Iterator[Row]:
    shrink = workloads.GPU_VALUES // machine.values
    for (rows, length, k), share in zip(workloads.DENSE_TOPK, DENSE_SHARES, strict=True):
        x = machine.random(*((rows // shrink, length) if rows > 1 else (1, length // shrink)))
        row, time = _dense(machine, x, k)
        if machine.is_gpu:
            row.with_share(share)
        elif row.peers:
            row.target, row.limit = "3x faster", min(row.peers.values()) / 3
        yield from with_patterns(row, x, time)
        for dtype, factor in ((torch.float16, 1), (torch.float64, 2.5)) if machine.is_gpu else ():
            other, _ = _dense(machine, x.to(dtype), k)
            other.limit = factor * (row.limit or 0)
            other.target = f"{other.limit:.0f} µs"
            yield other


def _ragged(
    machine: Machine, values: torch.Tensor, distribution: str, k: int | None
) -> tuple[Row, Callable[[], float]]:
    rows = sr.Ragged(values, machine.offsets(distribution, len(values)))
    largest = k is not None
    out = sr.topk(rows, k, largest=largest, index_dtype="int64" if largest else "int32")

    def time() -> float:
        _check_rows(sr.topk(rows, k, largest=largest, out=out), rows, k, largest=largest)
        return machine.time(lambda: sr.topk(rows, k, largest=largest, out=out))

    moved = [values, rows.offsets, out.values.values, out.indices.values]
    floor = machine.floor(*moved, *[out.values.offsets] * largest)
    return Row(f"{f'top-{k}' if largest else 'sort'}, {distribution}", time(), floor), time


def ragged_topk(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    for distribution in workloads.DISTRIBUTIONS:
        row, time = _ragged(machine, values, distribution, workloads.RAGGED_TOPK_K)
        if machine.is_gpu:
            yield from with_patterns(
                row.with_share(0.7 if distribution in ("long", "single") else 0.4), values, time
            )
        else:
            yield row


def _one_vocabulary(machine: Machine) -> Row:
    x = machine.random(1, 131_072)
    assert torch.equal(sr.topk(x, 50).values, x.topk(50).values)
    peers: dict[str, Call | None] = {}
    if machine.peers:
        peers = {"PyTorch": lambda: x.topk(50), "CUB": cub.sorted_top_50(x[0])}
    times = {name: machine.time_replayed(call) for name, call in peers.items() if call}
    own = machine.time_replayed(lambda: sr.topk(x, 50))
    return Row("top-50 of 1 x 131072, replayed", own, None, times, "14 µs", 14)


def _top_8(machine: Machine, values: torch.Tensor, shortest: int, longest: int) -> Row:
    """Rows of one length are dense."""
    if shortest == longest:
        x = values[: len(values) // longest * longest].view(-1, longest)
        top = sr.topk(x, 8)
        assert torch.equal(top.values, x.sort(descending=True).values[:, :8])
        return Row(
            f"top-8 of rows of {longest}",
            machine.time(lambda: sr.topk(x, 8)),
            machine.floor(x, *top),
        )
    ends = torch.randint(
        shortest, longest + 1, (len(values) // shortest,), device=values.device
    ).cumsum(0)
    offsets = torch.cat([ends.new_zeros(1), ends[ends <= len(values)]])
    rows = sr.Ragged(values[: offsets[-1]], offsets)
    top = sr.topk(rows, 8)
    _check_rows(top, rows, 8, largest=True)
    floor = machine.floor(rows.values, offsets, top.values.values, top.indices.values, offsets)
    return Row(
        f"top-8 of rows of {shortest} to {longest}", machine.time(lambda: sr.topk(rows, 8)), floor
    )


def small_topk(machine: Machine) -> Iterator[Row]:
    """These allocate their results."""
    if machine.is_gpu:
        yield _one_vocabulary(machine)
    values = machine.random(machine.values)
    for shortest, longest in ((17, 17), (24, 24), (33, 33), (40, 40), (17, 40)):
        yield _top_8(machine, values, shortest, longest).with_share_or_peer(
            0.5, is_gpu=machine.is_gpu
        )


def _cpu_sorts(machine: Machine, values: torch.Tensor) -> Iterator[Row]:
    """Of the values alone."""
    peers = machine.time_peers({"NumPy as one row": lambda: np.sort(values.numpy())})
    for distribution in workloads.DISTRIBUTIONS:
        rows = sr.Ragged(values, machine.offsets(distribution, len(values)))
        out = sr.sort(rows)
        _check_rows(sr.TopK(out, sr.argsort(rows)), rows, None, largest=False)

        def call(rows: sr.Ragged = rows, out: sr.Ragged = out) -> None:
            sr.sort(rows, out=out)

        floor, limit = (
            machine.floor(values, values, rows.offsets),
            min(peers.values(), default=None),
        )
        yield Row(f"sort, {distribution}", machine.time(call), floor, peers, "the peer", limit)


def ragged_sort(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    if not machine.is_gpu:
        yield from _cpu_sorts(machine, values)
        return
    for distribution, limit in zip(workloads.DISTRIBUTIONS, SORT_MICROSECONDS, strict=True):
        row, time = _ragged(machine, values, distribution, None)
        row.target, row.limit = f"{limit} µs", limit
        if distribution == "single":
            row.peers = machine.time_peers({"PyTorch": lambda: values.sort(stable=True)})
        yield from with_patterns(row, values, time)
