"""Updates of a few rows, beside the update of them all."""

from collections.abc import Iterator

import torch

import serried as sr
from benchmarks.machine import Machine
from benchmarks.report import Row

DESCEND = sr.Update("w -= 0.5 * g;", reads="g", writes="w")
CHOSEN = 0.01
TIMES_AS_FAST = 20


def _ragged(machine: Machine, distribution: str) -> Iterator[Row]:
    w = sr.Ragged(machine.random(machine.values), machine.offsets(distribution, machine.values))
    g = w.with_values(machine.random(machine.values))
    indices = torch.randperm(len(w), device=machine.device)[: max(round(CHOSEN * len(w)), 1)]
    mask = torch.zeros(len(w), dtype=torch.bool, device=machine.device).index_fill_(0, indices, 1)
    whole = machine.time(DESCEND.bind(w=w, g=g))
    is_chosen = sr.expand(mask, w).values
    for name, rows in (("indices", indices), ("a mask", mask)):
        job = DESCEND.bind(w=sr.only(w, rows), g=sr.only(g, rows))
        expected = torch.where(is_chosen, w.values - 0.5 * g.values, w.values)
        job()
        assert torch.equal(w.values, expected)
        floor = machine.floor(rows) + 3 * machine.floor(w.values[is_chosen])
        row = Row(f"1% of the rows by {name}, {distribution}", machine.time(job), floor)
        row.peers = {"all rows": whole}
        if machine.is_gpu:
            row.target, row.limit = f"{TIMES_AS_FAST}x", whole / TIMES_AS_FAST
        yield row


def _table(machine: Machine, width: int) -> Row:
    table = machine.random(machine.values // width, width)
    rows = torch.randperm(len(table), device=machine.device)[: len(table) // 16]
    g = machine.random(len(rows), width)
    job = DESCEND.bind(w=sr.only(table, rows), g=g)
    expected = table.index_add(0, rows, g, alpha=-0.5)
    job()
    assert torch.equal(table, expected)
    peers = machine.time_peers({"index_add_": lambda: table.index_add_(0, rows, g, alpha=-0.5)})
    case = f"{len(rows)} rows of a table of {len(table)} x {width}"
    return Row(case, machine.time(job), machine.floor(rows, g, g, g), peers)


def run(machine: Machine) -> Iterator[Row]:
    for distribution in ("tiny", "short", "medium", "long", "powerlaw", "mostly_empty"):
        yield from _ragged(machine, distribution)
    for width in (16, 128, 4096):
        yield _table(machine, width)
