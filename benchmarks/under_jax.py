"""A segment sum and its gradient under jax.jit."""

import os
import statistics
import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import serried as sr
from benchmarks import workloads
from benchmarks.machine import MOST_CALLS, ROUND_MICROSECONDS, ROUNDS, Call, Machine
from benchmarks.report import Row

_PEER = "segment_sum, given row ids"
_SMALL = 10_000


def _time(jax: Any, call: Call) -> float:
    """By the wall clock, since XLA has a stream of its own."""

    def one_round(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            result = call()
        jax.block_until_ready(result)
        return (time.perf_counter() - began) * 1e6 / calls

    one_round(1)
    calls = int(min(2 * ROUND_MICROSECONDS // one_round(1) + 1, MOST_CALLS))
    return statistics.median(one_round(calls) for _ in range(ROUNDS))


def _rows(jax: Any, machine: Machine, case: str, offsets: Any, *features: int) -> Iterator[Row]:
    count, device = len(offsets) - 1, jax.devices(machine.device.type)[0]
    values, g = (
        jax.device_put(machine.random(n, *features).cpu().numpy(), device)
        for n in (offsets[-1], count)
    )
    row_ids = np.repeat(np.arange(count, dtype=np.int32), np.diff(offsets))
    bounds, ids = jax.device_put((offsets.astype(np.int32), row_ids), device)

    def ours(values: Any, bounds: Any) -> Any:
        return sr.sum(sr.Ragged(values, bounds))

    def theirs(values: Any, ids: Any) -> Any:
        return jax.ops.segment_sum(values, ids, count, indices_are_sorted=True)

    def both_ways(forward: Any, values: Any, indices: Any, g: Any) -> Any:
        result, backward = jax.vjp(lambda own: forward(own, indices), values)
        return result, backward(g)[0]

    floor = float(values.nbytes + bounds.nbytes + g.nbytes) / machine.bandwidth
    forms = (ours, bounds), (theirs, ids)
    forward = [partial(jax.jit(function), values, indices) for function, indices in forms]
    both = [partial(jax.jit(partial(both_ways, f)), values, indices, g) for f, indices in forms]
    (total, gradient), (expected, their_gradient) = (call() for call in both)
    assert jax.numpy.linalg.norm(total - expected) <= 0.01 * jax.numpy.linalg.norm(expected), case
    assert (gradient == their_gradient).all(), case
    del total, gradient, expected, their_gradient
    for name, (own, peer), passes in ("sum", forward, 1), ("sum and its gradient", both, 2):
        peers = {_PEER: _time(jax, peer)} if machine.peers else {}
        yield Row(f"{name} under jit, {case}", _time(jax, own), passes * floor, peers)


def run(machine: Machine) -> Iterator[Row]:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax  # noqa: PLC0415

    rows = partial(_rows, jax, machine)
    for distribution in ("tiny", "short", "medium", "powerlaw", "one_giant"):
        yield from rows(distribution, workloads.offsets(distribution, machine.values))
    yield from rows("64 features", workloads.offsets("powerlaw", machine.values // 64), 64)
    yield from rows(f"{_SMALL} values", workloads.offsets("short", _SMALL))
