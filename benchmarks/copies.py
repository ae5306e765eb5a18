"""Cast, concat and split, and the other copies."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

import serried as sr
from benchmarks import workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import GIVEN_ROW_IDS, Row

Tensors = Sequence[torch.Tensor]


def _tensors(machine: Machine, name: str, dtype: torch.dtype) -> list[torch.Tensor]:
    shapes = getattr(workloads, name)()
    if dtype == torch.uint8:
        return [torch.randint(256, shape, dtype=dtype, device=machine.device) for shape in shapes]
    return [machine.random(*shape, dtype=dtype) for shape in shapes]


def _check(actual: Tensors, expected: Tensors) -> None:
    assert all(torch.equal(a, e) for a, e in zip(actual, expected, strict=True))


def _row(
    machine: Machine, case: str, ours: Call, moved: Tensors, peers: dict[str, Call], share: float
) -> Row:
    """On a GPU the target is `share`, if any; on the CPU, the best peer."""
    row = Row(case, machine.time(ours), machine.floor(*moved))
    if machine.peers:
        row.peers = {name: machine.time(machine.captured(peer)) for name, peer in peers.items()}
    return row.with_share_or_peer(share, is_gpu=machine.is_gpu)


def _into_batches(
    machine: Machine, result: sr.Batch, expected: Tensors, write: Callable[[sr.Batch], object]
) -> Iterator[tuple[str, Call]]:
    """The ways to time `write`. PyTorch must be told of each write to a tensor that is no view."""
    _check(result, expected)
    yield "", lambda: write(result)
    if len(result) > 1000:
        separate = sr.Batch(torch.empty_like(tensor) for tensor in result)
        write(separate)
        _check(separate, expected)
        yield ", into separate tensors", lambda: write(separate)
        if machine.is_gpu:
            yield ", into separate tensors, replayed", machine.captured(lambda: write(separate))


def _cast(machine: Machine, name: str, xs: Tensors, to: torch.dtype, share: float) -> Iterator[Row]:
    batch = sr.Batch(xs)
    expected = [x.to(to) for x in xs]
    peers: dict[str, Call] = {"foreach": lambda: torch._foreach_copy_(expected, list(xs))}
    if not machine.is_gpu and to == torch.float32:
        pairs = [(out.numpy(), x.numpy()) for out, x in zip(expected, xs, strict=True)]

        def numpy_casts() -> None:
            for out, x in pairs:
                np.copyto(out, x)

        peers["NumPy"] = numpy_casts
    for remark, ours in _into_batches(
        machine, sr.cast(batch, to), expected, lambda out: sr.cast(batch, out=out)
    ):
        yield _row(machine, f"cast, {name}{remark}", ours, [*xs, *expected], peers, share)


def casts(machine: Machine) -> Iterator[Row]:
    for name, source, to, share in (
        ("images", torch.uint8, torch.float32, 0.9),
        ("gpt2", torch.float32, torch.bfloat16, 0.9 * machine.is_gpu),
        ("many", torch.float32, torch.bfloat16, 0.8),
    ):
        yield from _cast(machine, name, _tensors(machine, name, source), to, share)


def _join(machine: Machine, case: str, xs: list[torch.Tensor], share: float) -> Iterator[Row]:
    batch, sizes = sr.Batch(xs), [x.shape[-1] for x in xs]
    whole = sr.concat(batch, -1)
    _check([whole], [torch.cat(xs, -1)])
    moved = [whole, whole]
    peers: dict[str, Call] = {"PyTorch": lambda: torch.cat(xs, -1, out=whole)}
    if not machine.is_gpu and whole.dtype == torch.float32:
        arrays = [x.numpy() for x in xs]
        peers["NumPy"] = lambda: np.concatenate(arrays, -1, out=whole.numpy())
    yield _row(
        machine, f"concat, {case}", lambda: sr.concat(batch, -1, out=whole), moved, peers, share
    )

    peers = {"PyTorch": lambda: torch.split_with_sizes_copy(whole, sizes, -1, out=xs)}
    parts, expected = sr.split(whole, sizes, -1), whole.split(sizes, -1)
    for remark, ours in _into_batches(
        machine, parts, expected, lambda out: sr.split(whole, sizes, -1, out=out)
    ):
        yield _row(machine, f"split, {case}{remark}", ours, moved, peers, share * machine.is_gpu)


def joins(machine: Machine) -> Iterator[Row]:
    for case, name, dtype, share in (
        ("many", "many", torch.float32, 0.85),
        ("columns, float32", "columns", torch.float32, 0.8),
        ("columns, float16", "columns", torch.float16, 0.7 * machine.is_gpu),
    ):
        yield from _join(machine, case, _tensors(machine, name, dtype), share)


def _dense_cast(machine: Machine, case: str, x: torch.Tensor, to: torch.dtype) -> Row:
    out = sr.cast(x, to)
    _check([out], [x.to(to)])
    peers: dict[str, Call] = {"PyTorch": lambda: out.copy_(x)}
    return _row(machine, case, lambda: sr.cast(x, out=out), [x, out], peers, 0)


def _ragged(machine: Machine, distribution: str) -> Iterator[Row]:
    values = machine.random(machine.values // 2)
    offsets = machine.offsets(distribution, len(values))
    rows = sr.Ragged(values, offsets)
    ids = torch.repeat_interleave(offsets.diff())
    places = torch.arange(len(values), device=values.device)
    share = 0.6 if distribution == "tiny" or not machine.is_gpu else 0

    def row(case: str, ours: Call, theirs: Call, *moved: torch.Tensor) -> Row:
        peers = {GIVEN_ROW_IDS: theirs}
        name = f"{case}, {distribution}"
        return _row(machine, name, ours, [values, offsets, *moved], peers, share)

    scales = machine.random(len(rows))
    scaled = sr.cast(rows, "float32", scale=scales)
    _check([scaled.values], [values * scales[ids]])
    yield row(
        "a scale for each row",
        lambda: sr.cast(rows, scale=scales, out=scaled),
        lambda: torch.index_select(scales, 0, ids, out=scaled.values).mul_(values),
        values,
        scales,
    )

    joined = sr.concat([rows, scaled], 1)
    _check([joined.values[places + offsets[ids]]], [values])
    yield row(
        "join row with row",
        lambda: sr.concat([rows, scaled], 1, out=joined),
        lambda: [
            joined.buffer.index_copy_(0, ends.index_select(0, ids).add_(places), values)
            for ends in (offsets, offsets[1:])
        ],
        *(values, offsets, joined.buffer, offsets),
    )
    if distribution == "powerlaw":
        return

    padded = rows.to_padded()
    packed, flat = padded.to_ragged(), padded.data.view(-1)
    _check([packed.values], [values])

    def padded_places() -> torch.Tensor:
        shifts = torch.arange(0, len(flat), padded.data.shape[1], device=ids.device) - offsets[:-1]
        found: torch.Tensor = shifts.index_select(0, ids).add_(places)
        return found

    yield row(
        "to_padded",
        lambda: rows.to_padded(check=False, out=padded),
        lambda: flat.zero_().index_copy_(0, padded_places(), values),
        padded.data,
        offsets,
    )
    yield row(
        "to_ragged",
        lambda: padded.to_ragged(out=packed),
        lambda: torch.index_select(flat, 0, padded_places(), out=packed.buffer[: len(values)]),
        values,
        offsets,
    )


def others(machine: Machine) -> Iterator[Row]:
    values = machine.random(machine.values)
    side = int(machine.values**0.5) | 1
    pixels = values.to(torch.uint8)[: len(values) // 3 * 3].view(-1, 3)
    for case, x, to in (
        ("cast of one tensor", values, torch.bfloat16),
        ("transpose", values.view(-1, 8192).T, torch.float32),
        ("transpose, odd sides", values[: (side - 2) ** 2].view(side - 2, -1).T, torch.float32),
        ("pixels to planes, uint8 to float16", pixels.T, torch.float16),
    ):
        yield _dense_cast(machine, case, x, to)
    for distribution in ("tiny", "short", "powerlaw"):
        yield from _ragged(machine, distribution)
