"""Halves, features and dense rows of every size, and what a new result costs."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import torch

import serried as sr
from benchmarks import workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import GIVEN_ROW_IDS, Row
from benchmarks.scans import random_rows

_SHARES = {"sum": (0.75, 0.65), "max": (0.7, 0.6)}
"""For float32 and bfloat16."""
_OTHER_SHARES = (0.6, 0.5)
_DTYPES = (torch.float32, torch.bfloat16)

_SOFTMAX_ROWS = (2, 7, 16, 32, 77, 128, 256, 512, 1024, 2048, 4096, 10_000, 32_000, 50_257, 128_256)
_SWEPT_LENGTHS = (
    1,
    2,
    4,
    8,
    16,
    32,
    33,
    64,
    128,
    256,
    257,
    512,
    1024,
    1025,
    4096,
    10**4,
    10**5,
    10**6,
)
_SWEPT_WIDTHS = (1, 2, 3, 4, 5, 8, 12, 16, 24, 32, 33, 50, 64, 100, 128, 256, 300, 512, 1433, 2048)
_CLIFF = 1.5


def _name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def _with_features(machine: Machine, width: int, dtype: torch.dtype) -> sr.Ragged:
    places = machine.values // 2 // width
    shape = (places, width) if width > 1 else (places,)
    return sr.Ragged(machine.random(*shape, dtype=dtype), machine.offsets("powerlaw", places))


def _check_some_rows(name: str, x: sr.Ragged, result: torch.Tensor | sr.Ragged) -> None:
    lengths = x.lengths
    for row in {int(lengths.argmax()), int((lengths > 40).int().argmax()), len(x) - 1}:
        values = x[row].double()
        exact = values.amax(0) if name == "max" else getattr(values, name)(0)
        assert (result[row] - exact).norm() <= 0.01 * exact.norm(), name


def _pytorch_given_row_ids(name: str, x: sr.Ragged) -> dict[str, Call]:
    ids, values, shape = x.row_ids(), x.values, (len(x), *x.values.shape[1:])
    per_row = values.new_zeros(shape)

    def peaks() -> torch.Tensor:
        spread = ids.view(-1, *[1] * (values.ndim - 1)).expand_as(values)
        found: torch.Tensor = values.new_full(shape, -torch.inf)
        return found.scatter_reduce_(0, spread, values, "amax")

    def softmax() -> torch.Tensor:
        powers: torch.Tensor = (values - peaks().index_select(0, ids)).exp()
        totals: torch.Tensor = values.new_zeros(shape).index_add_(0, ids, powers)
        return powers / totals.index_select(0, ids)

    calls: dict[str, Call] = {
        "sum": lambda: values.new_zeros(shape).index_add_(0, ids, values),
        "max": peaks,
        "softmax": softmax,
        "expand": lambda: per_row.index_select(0, ids),
    }
    return {GIVEN_ROW_IDS: calls[name]} if name in calls else {}


def _operator_on(machine: Machine, name: str, x: sr.Ragged) -> tuple[Call, float]:
    """The checked call, and its floor."""
    if name == "expand":
        per_row = machine.random(len(x), *x.values.shape[1:], dtype=x.values.dtype)
        assert torch.equal(sr.expand(per_row, x).values, per_row[x.row_ids()])
        return partial(sr.expand, per_row, x), machine.floor(per_row, x.offsets, x.values)
    call = partial(getattr(sr, name), x)
    result = call()
    _check_some_rows(name, x, result)
    written = result if isinstance(result, torch.Tensor) else result.values
    return call, machine.floor(x.values, x.offsets, written)


def widths(machine: Machine, names: tuple[str, ...]) -> Iterator[Row]:
    for width, dtype in itertools.product(workloads.FEATURE_WIDTHS, _DTYPES):
        x = _with_features(machine, width, dtype)
        for name in names:
            call, floor = _operator_on(machine, name, x)
            row = Row(f"{name}, {width} features, {_name(dtype)}", machine.time(call), floor)
            row.peers = machine.time_peers(_pytorch_given_row_ids(name, x))
            share = _SHARES.get(name, _OTHER_SHARES)[_DTYPES.index(dtype)] - 0.1 * (width <= 3)
            yield row.with_share_or_peer(share, is_gpu=machine.is_gpu)


def dense_softmax(machine: Machine) -> Iterator[Row]:
    for length, dtype in itertools.product((*_SOFTMAX_ROWS, 10**6), _DTYPES):
        x = machine.random(max(machine.values // 2 // length, 1), length, dtype=dtype)
        torch.testing.assert_close(sr.softmax(x)[-9:], x[-9:].softmax(1))
        case = f"softmax, {list(x.shape)}, {_name(dtype)}"
        row = Row(case, machine.time(partial(sr.softmax, x)), machine.floor(x, x))
        row.peers = machine.time_peers({"PyTorch": partial(torch.softmax, x, 1)})
        yield row.with_best_peer()


def new_results(machine: Machine) -> Iterator[Row]:
    x = random_rows(machine, "short")
    operator: Callable[..., sr.Ragged]
    for operator in (sr.cumsum, sr.softmax, sr.sort):
        out = operator(x)
        peer = machine.time(partial(operator, x, out=out))
        row = Row(f"{operator.__name__}, short, a new result", machine.time(partial(operator, x)))
        row.peers = {"with out=": peer}
        if machine.is_gpu:
            row.target, row.limit = "4 µs more", peer + 4
        yield row

    table = machine.random(machine.values // 2048, 4096, dtype=torch.bfloat16)
    ids = torch.randperm(len(table), device=machine.device)
    assert torch.equal(sr.index_select(table, ids), table[ids])
    case = f"index_select of {len(ids)} vectors of 4096 bfloat16"
    row = Row(case, machine.time(partial(sr.index_select, table, ids)), machine.floor(table, table))
    row.peers = machine.time_peers({"PyTorch": partial(torch.index_select, table, 0, ids)})
    yield row.with_best_peer()


def _without_cliffs(
    machine: Machine, name: str, inputs: dict[str, Callable[[], sr.Ragged]]
) -> Iterator[Row]:
    """Each point is held against the slower of its neighbours, for their bytes."""
    rows = []
    for case, make in inputs.items():
        call, floor = _operator_on(machine, name, make())
        rows.append(Row(f"sweep: {name}, {case}", machine.time(call), floor))
    for before, row, after in zip(rows, rows[1:], rows[2:], strict=False):
        slower = min(before.share or 0, after.share or 0)
        row.target = "no cliff"
        row.limit = _CLIFF * (row.floor or 0) / slower
    yield from rows


def sweep(machine: Machine) -> Iterator[Row]:
    def of_length(length: int) -> sr.Ragged:
        offsets = torch.arange(0, machine.values // 2 + 1, length, device=machine.device)
        return sr.Ragged(machine.random(int(offsets[-1]), dtype=torch.bfloat16), offsets)

    for name in ("sum", "softmax", "cumsum", "expand"):
        lengths = [length for length in _SWEPT_LENGTHS if length <= machine.values // 2]
        yield from _without_cliffs(
            machine, name, {f"rows of {n}": partial(of_length, n) for n in lengths}
        )
        by_width = partial(_with_features, machine, dtype=torch.bfloat16)
        yield from _without_cliffs(
            machine, name, {f"{n} features": partial(by_width, n) for n in _SWEPT_WIDTHS}
        )
