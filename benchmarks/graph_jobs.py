"""Whole jobs on a graph with hubs, and on bags of embeddings, with their peak memory on a GPU."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import serried as sr
from benchmarks import cusparse
from benchmarks.links import edges_of, scaled
from benchmarks.machine import Call, Machine
from benchmarks.report import Row

NODES, EDGES, WIDTH, _HEADS = 10**6, 2 * 10**7, 64, 4
_ENTRIES, _BAGS, _BAG_LENGTH, _BAG_WIDTH = 10**7, 4096, 32, 128


def _peak_gigabytes(call: Call) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return float(torch.cuda.max_memory_allocated() - before) / 1e9


def _row(
    machine: Machine, case: str, ours: Call, peers: dict[str, Call], limit: float | None = None
) -> Row:
    """The first peer gives the expected result. `limit` is in milliseconds, for a GPU."""
    if machine.peers:
        results: list[Any] = [ours(), next(iter(peers.values()))()]
        for found, expected in zip(
            *(r if isinstance(r, tuple) else (r,) for r in results), strict=True
        ):
            assert (found - expected).abs().sum() <= 1e-3 * expected.abs().sum(), case
        del results, found, expected
    row = Row(case, machine.time(ours), None, machine.time_peers(peers))
    if not machine.is_gpu:
        return row
    row.gigabytes = {"serried": _peak_gigabytes(ours)}
    if machine.peers:
        row.gigabytes |= {name: _peak_gigabytes(call) for name, call in peers.items()}
    if limit is None:
        return row.with_best_peer()
    row.target, row.limit = f"{limit} ms", limit * 1e3
    return row


def _gradients(forward: Callable[[], Tensor], inputs: list[Tensor], g: Tensor) -> Call:
    return lambda: torch.autograd.grad(forward(), inputs, g)


class _Graph:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.nodes = machine, scaled(machine, NODES)
        self.sources, self.targets = edges_of(machine, "hubs", self.nodes, scaled(machine, EDGES))
        self.links = sr.Links.from_edges(self.sources, self.targets, self.nodes)
        self.x = machine.random(self.nodes, WIDTH).requires_grad_()
        self.g = machine.random(self.nodes, WIDTH)

    def scattered(self, messages: Tensor) -> Tensor:
        return messages.new_zeros(self.nodes, *messages.shape[1:]).index_add_(
            0, self.targets, messages
        )

    def greatest(self, messages: Tensor) -> Tensor:
        spread = self.targets[:, None].expand_as(messages)
        peaks = messages.new_zeros(self.nodes, messages.shape[1])
        return peaks.scatter_reduce(0, spread, messages, "amax", include_self=False)

    def weighted_sum(self) -> Row:
        machine, links, x = self.machine, self.links, self.x
        given = machine.random(len(self.sources))
        weights = links.arrange(given)
        ours = _gradients(lambda: sr.sum(sr.Lookup(x, links, weights)), [x], self.g)
        peers = {
            "index_add_": _gradients(
                lambda: self.scattered(given[:, None] * x.index_select(0, self.sources)),
                [x],
                self.g,
            )
        }
        if machine.is_gpu and machine.peers:
            forward, _ = cusparse.sums(machine, links, weights.values, x)
            backward, _ = cusparse.sums(machine, links.T, links.T.arrange(given).values, self.g)
            peers["cuSPARSE, with its outputs and transposed weights kept"] = lambda: (
                forward(),
                backward(),
            )
        return _row(machine, "weighted sum of neighbours, forward and backward", ours, peers, 4.0)

    def maximum(self) -> Row:
        x = self.x
        ours = _gradients(lambda: sr.max(sr.Lookup(x, self.links), empty=0), [x], self.g)
        peer = _gradients(lambda: self.greatest(x.index_select(0, self.sources)), [x], self.g)
        case = "max of neighbours, forward and backward"
        return _row(self.machine, case, ours, {"scatter_reduce": peer}, 9)

    def attention(self) -> Row:
        links, x = self.links, self.x.view(self.nodes, _HEADS, -1)
        sent, drawn = (self.machine.random(self.nodes, _HEADS).requires_grad_() for _ in range(2))

        def ours() -> Tensor:
            scores = sr.Lookup(sent, links).to_ragged().values + sr.expand(drawn, links.ids).values
            shares = sr.softmax(links.ids.with_values(functional.leaky_relu(scores, 0.2)))
            total: Tensor = sr.sum(sr.Lookup(x, links, shares))
            return total

        def theirs() -> Tensor:
            at_targets = partial(torch.index_select, dim=0, index=self.targets)
            scores = functional.leaky_relu(
                sent.index_select(0, self.sources) + at_targets(drawn), 0.2
            )
            powers = (scores - at_targets(self.greatest(scores.detach()))).exp()
            shares = powers / at_targets(self.scattered(powers))
            return self.scattered(shares[..., None] * x.index_select(0, self.sources))

        inputs, g = [x, sent, drawn], self.g.view_as(x)
        case = f"graph attention, {_HEADS} heads of {WIDTH // _HEADS}, forward and backward"
        peers = {"PyG's way": _gradients(theirs, inputs, g)}
        return _row(self.machine, case, _gradients(ours, inputs, g), peers, 13)

    def scatters(self) -> Iterator[Row]:
        def by_new_keys(values: Tensor) -> Any:
            return sr.sum(sr.Lookup(values, sr.Links.from_keys(self.targets, self.nodes)))

        for features, limit in ((WIDTH,), 3), ((), 1.1):
            values = self.machine.random(len(self.targets), *features)
            peers: dict[str, Call] = {"index_add_": partial(self.scattered, values)}
            case = f"scatter sum of {features[0] if features else 'no'} features"
            yield _row(
                self.machine, f"{case}, new keys", partial(by_new_keys, values), peers, limit
            )
        rows = sr.Lookup(values, sr.Links.from_keys(self.targets, self.nodes))
        yield _row(self.machine, f"{case}, Links reused", partial(sr.sum, rows), peers, 0.45)


def _bags(machine: Machine) -> Iterator[Row]:
    entries = scaled(machine, _ENTRIES)
    table = machine.random(entries, _BAG_WIDTH).requires_grad_()
    ids = torch.randint(entries, (_BAGS, _BAG_LENGTH), device=machine.device)
    g = machine.random(_BAGS, _BAG_WIDTH)

    def gradient(bags: Tensor) -> Tensor:
        return torch.autograd.grad(bags, table, g)[0]._values()

    def ours() -> Tensor:
        return gradient(sr.sum(sr.Lookup(table, ids, sparse_grad=True)))

    def peer() -> Tensor:
        return gradient(functional.embedding_bag(ids, table, mode="sum", sparse=True))

    case = f"{_BAGS} bags of {_BAG_LENGTH} in a table of {entries} x {_BAG_WIDTH}, sparse gradient"
    yield _row(machine, case, ours, {"embedding_bag": peer})
    if machine.is_gpu:
        with torch.autograd.set_multithreading_enabled(False):
            times = machine.time(ours), None, machine.time_peers({"embedding_bag": peer})
        yield Row("the same bags, with autograd on the calling thread", *times)


def run(machine: Machine) -> Iterator[Row]:
    graph = _Graph(machine)
    yield graph.weighted_sum()
    yield graph.maximum()
    yield graph.attention()
    yield from graph.scatters()
    yield from _bags(machine)
