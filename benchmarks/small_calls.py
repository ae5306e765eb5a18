"""Calls of everyday sizes, whose time goes to the host and to launches."""

import functools
from collections.abc import Callable, Iterator

import torch

import serried as sr
from benchmarks.machine import Call, Machine
from benchmarks.report import Row

RAGGED_VALUES = 10_000

_REDUCED = ((64, 256), (64, 32000), (2048, 2048), (7, 100_000), (1000, 77))
_SCANNED = ((64, 256), (4096, 64), (32, 5000), (1000, 77))


def _dense(machine: Machine, name: str, shape: tuple[int, int], slack: float) -> Iterator[Row]:
    x = machine.random(*shape)
    ours, theirs = (functools.partial(getattr(library, name), x, 1) for library in (sr, torch))
    torch.testing.assert_close(ours(), theirs(), atol=1e-2, rtol=1e-3)
    case, peer = f"{name} of {list(shape)}", machine.time(theirs)
    row = Row(case, machine.time(ours), peers={"PyTorch": peer})
    if not machine.is_gpu:
        yield row
        return
    row.target, row.limit = f"within {slack:.0%}", peer * (1 + slack)
    yield row
    peer = machine.time_replayed(theirs)
    own = machine.time_replayed(ours)
    yield Row(f"{case}, replayed", own, None, {"PyTorch": peer}, "within 1 µs", peer + 1)


def _ragged(machine: Machine, distribution: str) -> Iterator[Row]:
    x = sr.Ragged(machine.random(RAGGED_VALUES), machine.offsets(distribution, RAGGED_VALUES))
    calls: dict[str, tuple[Call, int]] = {
        "sum": (lambda: sr.sum(x), 11),
        "softmax": (lambda: sr.softmax(x), 13),
        "topk(8)": (lambda: sr.topk(x, 8), 22),
    }
    for name, (call, limit) in calls.items():
        row = Row(f"{name} of {RAGGED_VALUES} values, {distribution}", machine.time(call))
        if machine.is_gpu:
            row.target, row.limit = f"{limit} µs", limit
        yield row


def _sum_both_ways(machine: Machine) -> Row:
    values = machine.random(RAGGED_VALUES).requires_grad_()
    x = sr.Ragged(values, machine.offsets("short", RAGGED_VALUES))
    row_ids, rows = x.row_ids(), len(x)
    g = machine.random(rows)

    def timed(forward: Callable[[], torch.Tensor]) -> float:
        assert torch.equal(torch.autograd.grad(forward(), values, g)[0], g[row_ids])
        return machine.time(lambda: torch.autograd.grad(forward(), values, g))

    peer = timed(lambda: values.new_zeros(rows).index_add(0, row_ids, values))
    case = f"sum of {RAGGED_VALUES} values, forward and backward"
    row = Row(case, timed(lambda: sr.sum(x)), peers={"index_add": peer})
    if machine.is_gpu:
        row.target, row.limit = "index_add", peer
    return row


def run(machine: Machine) -> Iterator[Row]:
    for name in ("sum", "argmax"):
        for shape in _REDUCED:
            yield from _dense(machine, name, shape, 0.1)
    for name in ("softmax", "cumsum"):
        for shape in _SCANNED:
            yield from _dense(machine, name, shape, 0.25)
    for distribution in ("short", "powerlaw"):
        yield from _ragged(machine, distribution)
    yield _sum_both_ways(machine)
