"""Cumsum, softmax and compress on the eight distributions, and their relatives."""

from collections.abc import Callable, Iterator
from functools import partial

import torch

import serried as sr
from benchmarks import cub, workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import DENSE_PEER, DENSE_ROW, GIVEN_ROW_IDS, Row

TWO_READS = ("long", "powerlaw", "one_giant", "single")
DECAY = 0.99


def random_rows(machine: Machine, distribution: str, *features: int) -> sr.Ragged:
    places = machine.values // (features[0] if features else 1)
    return sr.Ragged(machine.random(places, *features), machine.offsets(distribution, places))


def _exact_cumsum(x: sr.Ragged) -> torch.Tensor:
    through: torch.Tensor = x.values.double().cumsum(0)
    before = torch.cat([through.new_zeros(1), through])[x.offsets[:-1]]
    return through - before[x.row_ids()]


def exact_softmax(x: sr.Ragged) -> torch.Tensor:
    powers: torch.Tensor = x.values.double().exp()
    through = torch.cat(
        [powers[:1] * 0, powers.movedim(0, -1).contiguous().cumsum(-1).movedim(-1, 0)]
    )
    return powers / through[x.offsets].diff(dim=0)[x.row_ids()]


def _measure(
    machine: Machine, name: str, x: sr.Ragged, case: str, peers: dict[str, float], share: float
) -> Row:
    operator = getattr(sr, name)
    out = operator(x)
    exact, atol = (_exact_cumsum, 0.05) if name == "cumsum" else (exact_softmax, 0)
    assert torch.allclose(out.values.double(), exact(x), rtol=1e-3, atol=atol), case
    row = Row(
        f"{name}, {case}",
        machine.time(lambda: operator(x, out=out)),
        machine.floor(x.values, x.offsets, out.values),
        peers,
    )
    if machine.is_gpu:
        return row.with_share(share)
    if peers:
        row.target, row.limit = "1.5x the peer's time", 1.5 * min(peers.values())
    return row


def _dense_peer(machine: Machine, function: Callable[..., object]) -> dict[str, float]:
    x = machine.random(machine.values // DENSE_ROW, DENSE_ROW)
    return machine.time_peers({DENSE_PEER: partial(function, x, 1, out=torch.empty_like(x))})


def cumsums(machine: Machine) -> Iterator[Row]:
    peers = _dense_peer(machine, torch.cumsum)
    for distribution in workloads.DISTRIBUTIONS:
        x = random_rows(machine, distribution)
        row = _measure(machine, "cumsum", x, distribution, peers, 0.7)
        if machine.is_gpu and machine.peers:
            given = x.values, torch.empty_like(x.values), len(x.values), x.row_ids().int()
            row.peers = peers | {"CUB by key": machine.time(cub.call("cumsum_by_key", *given))}
        yield row


def _check_recurrence(x: sr.Ragged, decay: float | torch.Tensor, y: sr.Ragged) -> None:
    before = y.values.roll(1)
    before[x.offsets[:-1][x.lengths > 0]] = 0
    assert torch.allclose(y.values, x.values + decay * before, rtol=0, atol=1e-3)


def decays(machine: Machine) -> Iterator[Row]:
    for distribution in workloads.DISTRIBUTIONS:
        x = random_rows(machine, distribution)
        out = sr.cumsum(x, decay=DECAY)
        _check_recurrence(x, DECAY, out)
        floor = machine.floor(x.values, x.offsets, out.values)
        plain = machine.time(partial(sr.cumsum, x, out=out))
        ours = machine.time(partial(sr.cumsum, x, decay=DECAY, out=out))
        row = Row(f"cumsum, decay {DECAY}, {distribution}", ours, floor, {"no decay": plain})
        row.target, row.limit = "within 10 points", floor / (floor / plain - 0.1)
        yield row
    for distribution in ("tiny", "powerlaw", "single"):
        x = random_rows(machine, distribution)
        each = x.with_values(torch.rand_like(x.values))
        out = sr.cumsum(x, decay=each)
        _check_recurrence(x, each.values, out)
        floor = machine.floor(x.values, x.offsets, out.values)
        ours = machine.time(partial(sr.cumsum, x, decay=each, out=out))
        yield Row(
            f"cumsum, a decay for each, {distribution}", ours, floor + machine.floor(each.values)
        )
        yield Row(
            f"cumprod, {distribution}", machine.time(partial(sr.cumprod, each, out=out)), floor
        )


def softmaxes(machine: Machine) -> Iterator[Row]:
    peers = _dense_peer(machine, torch.softmax)
    for distribution in workloads.DISTRIBUTIONS:
        share = 0.55 if distribution in TWO_READS else 0.7
        yield _measure(
            machine, "softmax", random_rows(machine, distribution), distribution, peers, share
        )
    yield _measure(
        machine, "softmax", random_rows(machine, "powerlaw", 8), "powerlaw, 8 features", {}, 0.5
    )


def compresses(machine: Machine) -> Iterator[Row]:
    for distribution in workloads.DISTRIBUTIONS:
        x = random_rows(machine, distribution)
        mask = x.values > 0
        out = sr.compress(x, mask)
        assert torch.equal(out.values, x.values[mask])
        assert torch.equal(out.lengths, sr.sum(x.with_values(mask)))
        floor = machine.floor(x.values, x.offsets, mask, out.values, out.offsets)
        row = Row(
            f"compress, {distribution}", machine.time(partial(sr.compress, x, mask, out=out)), floor
        )
        peers: dict[str, Call] = {
            "PyTorch, values only": partial(torch.masked_select, x.values, mask)
        }
        if machine.is_gpu and machine.peers:
            given = x.values, out.buffer, len(mask), mask, x.offsets.new_empty(1)
            peers["CUB, values only"] = cub.call("compress", *given)
        row.peers = machine.time_peers(peers)
        yield row.with_share(0.6) if machine.is_gpu else row


def _dense(machine: Machine, name: str, x: torch.Tensor, axis: int) -> Row:
    out = torch.empty_like(x)
    ours: Call = partial(getattr(sr, name), x, axis, out=out)
    ours()
    exact = getattr(torch, name)(x.double(), axis)
    assert torch.allclose(out.double(), exact, rtol=0.01, atol=0.01 if name == "cumsum" else 0)
    case = f"{name}, {list(x.shape)}, axis {axis}, {str(x.dtype).removeprefix('torch.')}"
    peers = machine.time_peers({"PyTorch": partial(getattr(torch, name), x, axis, out=out)})
    return Row(case, machine.time(ours), machine.floor(x, out), peers)


def _expand(machine: Machine, distribution: str, *features: int) -> Row:
    x = random_rows(machine, distribution, *features)
    sums = sr.sum(x)
    out = sr.expand(sums, x)
    ids = x.row_ids()
    assert torch.equal(out.values, sums[ids])
    theirs = partial(torch.index_select, sums, 0, ids, out=out.values)
    return Row(
        ", ".join(["expand", distribution, *(f"{count} features" for count in features)]),
        machine.time(partial(sr.expand, sums, x, out=out)),
        machine.floor(sums, x.offsets, x.values),
        machine.time_peers({GIVEN_ROW_IDS: theirs}),
    )


def _take_vectors(machine: Machine, width: int) -> Row:
    x = machine.random(machine.values // width, width)
    order = torch.randperm(len(x), device=machine.device)
    out = sr.index_select(x, order)
    assert torch.equal(out, x[order])
    return Row(
        f"index_select, shuffled vectors of {width}",
        machine.time(partial(sr.index_select, x, order, out=out)),
        machine.floor(x, order, out),
        machine.time_peers({"PyTorch": partial(torch.index_select, x, 0, order, out=out)}),
    )


def _take_rows(machine: Machine, distribution: str) -> Row:
    x = random_rows(machine, distribution)
    rows = torch.randperm(len(x), device=machine.device)
    taken = sr.take_rows(x, rows)
    assert torch.equal(sr.sum(taken), sr.sum(x)[rows])
    floor = 2 * machine.floor(x.values, x.offsets) + machine.floor(rows)
    ours = machine.time(partial(sr.take_rows, x, rows, out=taken))
    row = Row(f"take_rows, shuffled, {distribution}", ours, floor)
    ids, places = taken.row_ids(), torch.arange(len(x.values), device=machine.device)

    def theirs() -> None:
        lengths = x.offsets.diff().index_select(0, rows)
        shifts = x.offsets.index_select(0, rows) - (lengths.cumsum(0) - lengths)
        torch.index_select(x.values, 0, shifts.index_select(0, ids).add_(places), out=taken.values)

    row.peers = machine.time_peers({GIVEN_ROW_IDS: theirs})
    return row.with_share_or_peer(0.55, is_gpu=machine.is_gpu)


def others(machine: Machine) -> Iterator[Row]:
    matrix = machine.random(machine.values // DENSE_ROW, DENSE_ROW)
    yield _dense(machine, "cumsum", matrix, 0)
    yield _dense(machine, "cumsum", matrix.double(), 1)
    yield _dense(machine, "softmax", matrix.bfloat16(), 1)
    yield _dense(machine, "log_softmax", matrix, 1)
    for distribution in ("tiny", "powerlaw", "single"):
        yield _expand(machine, distribution)
    yield _expand(machine, "powerlaw", 32)
    yield _take_vectors(machine, 32)
    for distribution in ("tiny", "short", "powerlaw"):
        yield _take_rows(machine, distribution)
