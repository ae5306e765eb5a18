"""The other reductions: dense axes, other reducers and dtypes, features, and lists."""

import math
from collections.abc import Iterator
from functools import partial

import torch

import serried as sr
from benchmarks import cub, cusparse, workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import DENSE_PEER, DENSE_ROW, Row
from benchmarks.row_sum import check_row_sums, torch_row_reduce


def _dense_sum(machine: Machine, x: torch.Tensor, axis: int | None) -> Row:
    out = sr.sum(x, axis)
    tolerance = 1e-5 * math.sqrt(x.numel() / out.numel())
    torch.testing.assert_close(
        out.double(), x.sum(axis, dtype=torch.float64), rtol=0, atol=tolerance
    )
    case = "sum of a whole tensor" if axis is None else f"sum of axis {axis} of {list(x.shape)}"
    row = Row(case, machine.time(lambda: sr.sum(x, axis, out=out)), machine.floor(x, out))
    if not machine.peers:
        return row
    peers: dict[str, Call] = {"PyTorch": lambda: torch.sum(x, axis, out=out)}
    if not machine.is_gpu:
        peers["NumPy"] = lambda: x.numpy().sum(axis)
    elif axis is None:
        peers["CUB"] = cub.call("whole_sum", x, out, x.numel())
    row.peers = machine.time_peers(peers)
    if machine.is_gpu:
        import cupy  # noqa: PLC0415 - only the GPU rows need it

        row.target, row.limit = "within 5% of CUB and PyTorch", 1.05 * min(row.peers.values())
        as_cupy = cupy.from_dlpack(x)
        row.peers["CuPy"] = machine.time(lambda: as_cupy.sum(axis))
    return row


def dense(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    yield _dense_sum(machine, values, None)
    odd = math.isqrt(len(values)) - 1 | 1
    for rows, columns in (
        (len(values) // 8192, 8192),
        (odd, odd),
        (len(values) // 64, 64),
        (64, len(values) // 64),
    ):
        for axis in (0, 1):
            yield _dense_sum(machine, values[: rows * columns].view(rows, columns), axis)


def _check_some_rows(
    name: str, out: torch.Tensor, values: torch.Tensor, offsets: torch.Tensor
) -> None:
    """The longest row and some others, against PyTorch in float64."""
    lengths = offsets.diff()
    filled = lengths.nonzero().flatten()
    for row in [int(lengths.argmax()), *filled[:: len(filled) // 20 + 1].tolist()]:
        own = values[offsets[row] : offsets[row + 1]].double()
        options = {"var": {"correction": 0}, "logsumexp": {"dim": 0}}.get(name, {})
        expected = getattr(own, name)(**options)
        torch.testing.assert_close(out[row].double(), expected.double(), rtol=1e-5, atol=1e-6)


def _reducer(machine: Machine, name: str, values: torch.Tensor, distribution: str) -> Row:
    offsets = machine.offsets(distribution, len(values))
    rows, reducer = sr.Ragged(values, offsets), getattr(sr, name)
    out = reducer(rows)
    if name == "sum":
        check_row_sums(out, values, offsets)
    else:
        _check_some_rows(name, out, values, offsets)
    case = f"row {name}, {str(values.dtype).removeprefix('torch.')}, {distribution}"
    row = Row(
        case, machine.time(lambda: reducer(rows, out=out)), machine.floor(values, offsets, out)
    )
    if machine.peers and machine.is_gpu and name == "max":
        by_key = cub.call("max_by_key", values, out, len(values), rows.row_ids().int())
        row.peers["CUB by key"] = machine.time(by_key)
    return row.with_share(0.7) if machine.is_gpu else row


def _dense_peer(machine: Machine, name: str, values: torch.Tensor) -> dict[str, float]:
    """No library has these for ragged rows, or only through atomics, which are far slower."""
    matrix = values.view(-1, DENSE_ROW)
    function = getattr(matrix, {"max": "amax"}.get(name, name))
    return machine.time_peers({DENSE_PEER: lambda: function(dim=1)})


def reducers(machine: Machine) -> Iterator[Row]:
    cases = [(name, torch.float32) for name in ("max", "argmax", "mean", "var", "norm")]
    for name, dtype in [*cases, ("sum", torch.bfloat16), ("sum", torch.float64)]:
        values = machine.random(machine.values, dtype=dtype)
        dense = _dense_peer(machine, name, values)
        for distribution in workloads.DISTRIBUTIONS:
            row = _reducer(machine, name, values, distribution)
            row.peers |= dense
            yield row


def logsumexps(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    dense = _dense_peer(machine, "logsumexp", values)
    for distribution in workloads.DISTRIBUTIONS:
        row = _reducer(machine, "logsumexp", values, distribution)
        if not machine.is_gpu:
            x = sr.Ragged(values, machine.offsets(distribution, len(values)))
            row.peers = machine.time_peers({"softmax": partial(sr.softmax, x, out=sr.softmax(x))})
        row.with_share_or_peer(0.7, is_gpu=machine.is_gpu).peers |= dense
        yield row


def _features(machine: Machine, values: torch.Tensor, distribution: str) -> Row:
    offsets = machine.offsets(distribution, len(values))
    rows = sr.Ragged(values, offsets)
    out = sr.sum(rows)
    check_row_sums(out, values, offsets)
    ids = rows.row_ids()
    peers: dict[str, Call] = {
        "segment_reduce": torch_row_reduce(values, offsets),
        "index_add_": lambda: torch.zeros_like(out).index_add_(0, ids, values),
    }
    if machine.is_gpu and machine.peers:
        links = sr.Links.from_keys(ids, len(rows))
        peers["cuSPARSE"], _ = cusparse.sums(machine, links, values.new_ones(len(ids)), values)
    return Row(
        f"row sum, {values.shape[1]} features, {distribution}",
        machine.time(lambda: sr.sum(rows, out=out)),
        machine.floor(values, offsets, out),
        machine.time_peers(peers),
    )


def features(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values // 64, 64)
    for distribution, share in (("tiny", 0.85), ("powerlaw", 0.75)):
        row = _features(machine, values, distribution)
        yield row.with_share(share) if machine.is_gpu else row


def _norms(machine: Machine, name: str) -> Row:
    tensors = [machine.random(*shape) for shape in getattr(workloads, name)()]
    batch = sr.Batch(tensors)
    out = sr.norm(batch)
    expected = torch.stack([tensor.double().norm() for tensor in tensors])
    torch.testing.assert_close(out.double(), expected, rtol=1e-6, atol=0)
    row = Row(
        f"norm of each tensor, {name}",
        machine.time(lambda: sr.norm(batch, out=out)),
        machine.floor(*tensors, out),
    )
    if machine.peers:
        row.peers["foreach"] = machine.time(machine.captured(lambda: torch._foreach_norm(tensors)))
    return row


def lists(machine: Machine) -> Iterator[Row]:
    for name, share in (("gpt2", 0.88), ("many", 0.75)):
        row = _norms(machine, name)
        yield row.with_share(share) if machine.is_gpu else row
