"""Sums and dot products through an index, on graphs of each skew, with Links built beforehand."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.nn import functional

import serried as sr
from benchmarks import cusparse, workloads
from benchmarks.machine import Machine
from benchmarks.report import Row

_NODES, _EDGES = 1 << 21, 1 << 25
_GAINS = {(): 1.0, (16,): 1.3}
"""How many times as fast as cuSPARSE. Wider rows have 1.15, and 90% of the floor."""
_TABLES = (
    ((), torch.float32),
    ((16,), torch.float32),
    ((64,), torch.float32),
    ((128,), torch.bfloat16),
    ((256,), torch.float32),
)


def edges_of(machine: Machine, kind: str, nodes: int, edges: int) -> tuple[torch.Tensor, ...]:
    return tuple(
        torch.from_numpy(x).to(machine.device) for x in workloads.graph(kind, nodes, edges)
    )


def scaled(machine: Machine, count: int) -> int:
    """A tenth on the CPU."""
    if machine.is_gpu:
        return count * machine.values // workloads.GPU_VALUES
    return count * machine.values // workloads.CPU_VALUES // 10


def floor_of(machine: Machine, rows: sr.Lookup, *others: torch.Tensor | None) -> float:
    """Each link's entry counts once."""
    ids, given = rows.links.ids, [x for x in (rows.weights, *others) if x is not None]
    arrays = (x.values if isinstance(x, sr.Ragged) else x for x in (ids, ids.offsets, *given))
    gathered = len(ids.values) * rows.table[0].nbytes
    return machine.floor(*arrays) + float(gathered) / machine.bandwidth


def _check(name: str, rows: sr.Lookup, result: torch.Tensor) -> None:
    lengths = rows.lengths
    for row in {int(lengths.argmax()), int((lengths > 8).int().argmax())}:
        values = rows.table[rows.links.ids[row]].double()
        if rows.weights is not None:
            values = (values.movedim(0, -1) * rows.weights[row]).movedim(-1, 0)
        exact = values.amax(0) if name == "max" else getattr(values, name)(0)
        assert (result[row] - exact).norm() <= 0.01 * exact.norm(), name


def _peer(machine: Machine, rows: sr.Lookup, expected: torch.Tensor) -> dict[str, float]:
    if not machine.peers:
        return {}
    ids, table = rows.links.ids, rows.table
    weights = None if rows.weights is None else rows.weights.values
    if machine.is_gpu:
        ones = table.new_ones(len(ids.values))
        call, found = cusparse.sums(
            machine, rows.links, ones if weights is None else weights, table
        )
    else:
        call = partial(
            functional.embedding_bag,
            ids.values,
            table.view(len(table), -1),
            ids.offsets[:-1].int(),
            mode="sum",
            per_sample_weights=weights,
        )
        found = call().view_as(expected)
    if table.itemsize > 2:  # the peers may add halves as halves
        assert (found - expected).norm() <= 1e-3 * expected.norm()
    return {"cuSPARSE" if machine.is_gpu else "embedding_bag": machine.time(call)}


def _reduced(machine: Machine, name: str, rows: sr.Lookup, case: str) -> tuple[Row, torch.Tensor]:
    call = partial(getattr(sr, name), rows)
    result = call()
    _check(name, rows, result)
    return Row(f"{name}, {case}", machine.time(call), floor_of(machine, rows, result)), result


def _sums(machine: Machine, kind: str, links: sr.Links, table: torch.Tensor) -> Iterator[Row]:
    features = tuple(table.shape[1:])
    dtype = ", bfloat16" * (table.itemsize == 2)
    weights = links.ids.with_values(machine.random(len(links.ids.values), dtype=table.dtype))
    for label, own in (", weighted", weights), ("", None):
        rows = sr.Lookup(table, links, own)
        case = f"{features[0] if features else 'no'} features{dtype}{label}, {kind}"
        row, result = _reduced(machine, "sum", rows, case)
        row.peers = _peer(machine, rows, result)
        row.with_best_peer()
        if machine.is_gpu and row.limit and row.floor:
            gain = _GAINS.get(features, 1.15)
            row.target, row.limit = f"{gain}x", row.limit / gain
            if features not in _GAINS:
                row.target, row.limit = "1.15x, 90%", min(row.limit, row.floor / 0.9)
        yield row
    for name in ("mean", "max") if features == (64,) else ():
        other, _ = _reduced(machine, name, rows, case)
        if machine.is_gpu:
            other.target, other.limit = "sum + 15%", 1.15 * row.serried
        yield other


def _dots(machine: Machine, kind: str, links: sr.Links, table: torch.Tensor) -> Row:
    rows, per_row = sr.Lookup(table, links), machine.random(*table.shape, dtype=table.dtype)
    result, some = sr.dot(rows, per_row).values, slice(None, None, 997)
    products = table[links.ids.values[some]].double() * per_row[links.ids.row_ids()[some]]
    assert (result[some] - products.sum(1)).norm() <= 0.01 * result[some].double().norm()
    case = f"dot, {table.shape[1]} features{', bfloat16' * (table.itemsize == 2)}, {kind}"
    floor = floor_of(machine, rows, per_row, result)
    row = Row(case, machine.time(partial(sr.dot, rows, per_row)), floor)
    if machine.is_gpu and machine.peers and table.itemsize > 2:
        call, found = cusparse.dots(links, table, per_row)
        torch.testing.assert_close(found, result, atol=1e-3, rtol=1e-3)
        row.peers = {"cuSPARSE": machine.time(call)}
    return row.with_share(0.85) if machine.is_gpu else row


def run(machine: Machine) -> Iterator[Row]:
    nodes = scaled(machine, _NODES)
    for kind in workloads.GRAPHS:
        sources, targets = edges_of(machine, kind, nodes, scaled(machine, _EDGES))
        links = sr.Links.from_edges(sources, targets, nodes)
        for features, dtype in _TABLES:
            table = machine.random(nodes, *features, dtype=dtype)
            yield from _sums(machine, kind, links, table)
            if features in ((64,), (128,)):
                yield _dots(machine, kind, links, table)
