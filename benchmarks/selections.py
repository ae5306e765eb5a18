"""Top-k and sort."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch

import serried as sr
from benchmarks import cub, flashinfer, raft, workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import Row

DENSE_SHARES = (0.7, 0.6, 0.35, 0.55, 0.4)
SORT_MICROSECONDS = (1050, 3000, 3800, 7400, 4200, 3000, 6750, 6200)
MOST_SLOWDOWN = 3
MOST_ROWS_IN_A_LOOP = 1 << 19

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


def _dense_peers(
    machine: Machine, x: torch.Tensor, k: int, time: Callable[[Call], float], *, on_any_stream: bool
) -> dict[str, float]:
    """Each library's quickest way. Those of CUDA are given their outputs, with int32 indices."""
    if not machine.peers:
        return {}
    times = {"PyTorch": time(lambda: torch.topk(x, k))}
    if not machine.is_gpu:
        return times | {"NumPy partition": time(lambda: np.argpartition(x.numpy(), -k))}
    expected = torch.topk(x, k).values
    top, indices = torch.empty_like(expected), torch.empty_like(expected, dtype=torch.int32)
    libraries = {"CUB": cub.top_k, "FlashInfer": flashinfer.top_k}
    if not on_any_stream:
        libraries["RAFT"] = raft.top_k
    for name, ways in libraries.items() if x.dtype == torch.float32 else ():
        for way in ways(x, top, indices):
            indices.zero_()
            way()
            assert torch.equal(x.gather(1, indices.long()).sort(descending=True)[0], expected), name
            times[name] = min(time(way), times.get(name, math.inf))
    return times


def _dense(machine: Machine, x: torch.Tensor, k: int) -> tuple[Row, Callable[[], float]]:
    out = sr.topk(x, k)

    def time() -> float:
        expected = x.sort(descending=True, stable=True)
        sr.topk(x, k, out=out)
        assert torch.equal(out.indices, expected.indices[:, :k])
        assert torch.equal(out.values, expected.values[:, :k])
        return machine.time(lambda: sr.topk(x, k, out=out))

    case = f"top-{k} of {x.shape[0]} x {x.shape[1]}, {str(x.dtype).removeprefix('torch.')}"
    peers = _dense_peers(machine, x, k, machine.time, on_any_stream=False)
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


def _sort_each(rows: list[np.ndarray]) -> None:
    for row in rows:
        np.sort(row)


def _numpy_sorts(machine: Machine, rows: sr.Ragged) -> dict[str, float]:
    """Few rows are quickest one by one. Polars' `list.sort` is slower than both ways."""
    if not machine.peers:
        return {}
    if len(rows) > MOST_ROWS_IN_A_LOOP:
        return {"NumPy by key": machine.time(partial(np.sort, cub.sort_keys(rows).numpy()))}
    views = np.split(rows.values.numpy(), rows.offsets[1:-1].numpy())
    return {"NumPy, row by row": machine.time(partial(_sort_each, views))}


def _ragged_peers(machine: Machine, rows: sr.Ragged) -> dict[str, float]:
    """CUB has no top-k for rows of very different lengths, and so must sort those."""
    k = workloads.RAGGED_TOPK_K
    if not machine.peers:
        return {}
    if len(rows) == 1:
        return _dense_peers(machine, rows.values[None], k, machine.time, on_any_stream=False)
    if not machine.is_gpu:
        return {"NumPy, by a sort": min(_numpy_sorts(machine, rows).values())}
    top = rows.values.new_zeros(len(rows), k)
    for way in cub.ragged_top_16(rows, top, torch.empty_like(top, dtype=torch.int32)):
        way()
        found = sr.Padded(top, rows.lengths.clamp(max=k)).to_ragged()
        assert torch.equal(found.values, sr.topk(rows, k).values.values)
        return {"CUB": machine.time(way)}
    sorts = machine.time_peers(cub.sorts(rows, sr.sort(rows).values))
    return {"CUB, by a sort": min(sorts.values())}


def ragged_topk(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    for distribution in workloads.DISTRIBUTIONS:
        row, time = _ragged(machine, values, distribution, workloads.RAGGED_TOPK_K)
        rows = sr.Ragged(values, machine.offsets(distribution, len(values)))
        row.peers = _ragged_peers(machine, rows)
        if machine.is_gpu:
            yield from with_patterns(
                row.with_share(0.7 if distribution in ("long", "single") else 0.4), values, time
            )
        else:
            yield row


def _one_vocabulary(machine: Machine) -> Row:
    x = machine.random(1, 131_072)
    assert torch.equal(sr.topk(x, 50).values, x.topk(50).values)
    peers = _dense_peers(machine, x, 50, machine.time_replayed, on_any_stream=True)
    own = machine.time_replayed(lambda: sr.topk(x, 50))
    return Row("top-50 of 1 x 131072, replayed", own, None, peers, "14 µs", 14)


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
            _dense_peers(machine, x, 8, machine.time, on_any_stream=False),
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
    for distribution in workloads.DISTRIBUTIONS:
        rows = sr.Ragged(values, machine.offsets(distribution, len(values)))
        out = sr.sort(rows)
        _check_rows(sr.TopK(out, sr.argsort(rows)), rows, None, largest=False)
        own = machine.time(partial(sr.sort, rows, out=out))
        floor = machine.floor(values, values, rows.offsets)
        yield Row(f"sort, {distribution}", own, floor, _numpy_sorts(machine, rows)).with_best_peer()


def ragged_sort(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    if not machine.is_gpu:
        yield from _cpu_sorts(machine, values)
        return
    for distribution, limit in zip(workloads.DISTRIBUTIONS, SORT_MICROSECONDS, strict=True):
        row, time = _ragged(machine, values, distribution, None)
        row.target, row.limit = f"{limit} µs", limit
        if machine.peers:
            rows = sr.Ragged(values, machine.offsets(distribution, len(values)))
            row.peers = machine.time_peers(cub.sorts(rows, sr.sort(rows).values))
        if distribution == "single":
            row.peers |= machine.time_peers({"PyTorch": lambda: values.sort(stable=True)})
        yield from with_patterns(row, values, time)
