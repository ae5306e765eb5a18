"""Time and scratch at ten times the size, against ten times those at the usual size."""

from collections.abc import Callable, Iterator
from functools import partial

import serried as sr
from benchmarks.machine import Call, Machine
from benchmarks.report import Row

FACTOR = 10
SLACK = 1.25

_SCALE = sr.Update("x *= -1; total = x;", writes="x", reduces={"total": "sum"})


def _into_its_result(operator: Callable[..., object], *arguments: object) -> Call:
    return partial(operator, *arguments, out=operator(*arguments))


CALLS: dict[str, Callable[[sr.Ragged], Call]] = {
    "sum": lambda x: _into_its_result(sr.sum, x),
    "cast": lambda x: _into_its_result(sr.cast, x, "bfloat16"),
    "join row with row": lambda x: _into_its_result(sr.concat, [x, x], 1),
    "top-16": lambda x: _into_its_result(sr.topk, x, 16),
    "sort": lambda x: _into_its_result(sr.sort, x),
    "cumsum": lambda x: _into_its_result(sr.cumsum, x),
    "softmax": lambda x: _into_its_result(sr.softmax, x),
    "expand": lambda x: _into_its_result(sr.expand, sr.sum(x), x),
    "compress": lambda x: _into_its_result(sr.compress, x, x.values > 0),
    "update and sum each row": lambda x: _SCALE.bind(x=x, total=sr.per_row(sr.sum(x))),
}
"""The other suites check these results."""


def run(machine: Machine) -> Iterator[Row]:
    lengths = machine.offsets("powerlaw", machine.values).diff()
    inputs = [
        sr.Ragged.from_lengths(machine.random(times * machine.values), lengths.repeat(times))
        for times in (1, FACTOR)
    ]
    for name, prepare in CALLS.items():
        (time, scratch), (long_time, large_scratch) = (
            (machine.time(prepare(x)), sr.debug.last_scratch_bytes()) for x in inputs
        )
        assert large_scratch <= SLACK * FACTOR * scratch, name
        case = f"{name}, powerlaw, {FACTOR} times the size"
        if scratch:
            case += f": {large_scratch / scratch:.1f} times the scratch"
        peers = {f"{FACTOR} usual calls": FACTOR * time}
        yield Row(case, long_time, None, peers, f"{SLACK}x those", SLACK * FACTOR * time)
