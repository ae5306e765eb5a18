"""What a call costs apart from its data."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import torch

import serried as sr
from benchmarks.machine import Machine
from benchmarks.report import Row

FIRST_USE = """
import time, torch, serried as sr
rows = sr.Ragged(torch.ones({size}, device="cuda"), torch.tensor([0, {size}]).cuda(), check=False)
torch.cuda.synchronize()
began = time.perf_counter()
sr.{call}
torch.cuda.synchronize()
print((time.perf_counter() - began) * 1e6)
"""
FIRST_CALLS = {
    "sum(rows)": 1,
    "topk(rows, 16)": 3,
    "sort(rows)": 3,
    "cumsum(rows)": 1,
    "softmax(rows)": 1,
    "Update('x *= 2;', writes='x')(x=rows)": 1,
}
"""With their targets in seconds."""
PROCESSES_AT_ONCE = 4


def _small_calls(machine: Machine, size: int) -> Iterator[Row]:
    values = machine.random(size)
    rows = sr.Ragged(values, range(0, size + 1, size // 10))
    out, matrix = sr.sum(rows), values.view(10, -1)
    torch.testing.assert_close(out, matrix.sum(1), atol=1e-3, rtol=1e-3)
    for case, ours, theirs in (
        (
            "dense values, out=",
            lambda: sr.sum(matrix, 1, out=out),
            lambda: torch.sum(matrix, 1, out=out),
        ),
        (
            "ragged values, out=",
            lambda: sr.sum(rows, out=out),
            lambda: torch.sum(matrix, 1, out=out),
        ),
        ("ragged values, new result", lambda: sr.sum(rows), lambda: torch.sum(matrix, 1)),
    ):
        row = Row(f"call on {size} {case}", machine.time(ours))
        row.peers = {"torch.sum": machine.time(theirs)}
        if machine.is_gpu and case.endswith("out="):
            row.target, row.limit = "torch.sum", row.peers["torch.sum"]
        yield row


def _plain_list(machine: Machine) -> Row:
    tensors = [machine.random(8) for _ in range(10_000)]
    out = sr.sum(tensors)
    torch.testing.assert_close(out, torch.stack(tensors).sum(1))
    each = machine.time(lambda: sr.sum(tensors, out=out)) / len(tensors)
    return Row("a plain list of 10,000, per tensor", each, target="0.3 µs", limit=0.3)


def _small_copies(machine: Machine) -> Iterator[Row]:
    xs = [machine.random(1000) for _ in range(3)]
    joined, narrow = sr.concat(xs), sr.cast(xs[0], "bfloat16")
    assert torch.equal(joined, torch.cat(xs))
    assert torch.equal(narrow, xs[0].bfloat16())
    row = Row("cast of 1000 values, out=", machine.time(lambda: sr.cast(xs[0], out=narrow)))
    row.peers = {"copy_": machine.time(lambda: narrow.copy_(xs[0]))}
    yield row
    row = Row("concat of a list of 3, out=", machine.time(lambda: sr.concat(xs, out=joined)))
    row.peers = {"torch.cat": machine.time(lambda: torch.cat(xs, out=joined))}
    yield row


def _plain_list_concat(machine: Machine) -> Row:
    tensors = [machine.random(8) for _ in range(10_000)]
    out = sr.concat(tensors)
    assert torch.equal(out, torch.cat(tensors))
    each = machine.time(lambda: sr.concat(tensors, out=out)) / len(tensors)
    return Row("concat of a plain list of 10,000, per tensor", each, target="0.3 µs", limit=0.3)


def _updates(machine: Machine) -> Iterator[Row]:
    add = sr.Update("y += a * x;", reads="x", writes="y", params="a")
    x, y = machine.random(1000), machine.random(1000)
    expected, job = y + 2 * x, add.bind(x=x, y=y, a=2)
    job()
    assert torch.equal(y, expected)
    peers = {"add_": machine.time(lambda: y.add_(x, alpha=2))}
    yield Row("job on 1000 values, with a new param", machine.time(lambda: job(a=3)), peers=peers)
    xs, *others = ([machine.random(8) for _ in range(10_000)] for _ in range(3))
    each = machine.time(lambda: add(x=xs, y=others[0], a=2)) / 20_000
    yield Row("update of plain lists of 10,000, per tensor", each, target="0.3 µs", limit=0.3)
    job = add.bind(x=xs, y=others[0], a=2)
    turns = itertools.cycle(others)
    each = machine.time(lambda: job(y=next(turns))) / 10_000
    yield Row("rebinding a list of 10,000, per member", each)


def _first_use(call: str, seconds: int, size: int) -> list[Row]:
    """A new process's first call, which also opens the driver and NVRTC."""
    command = [sys.executable, "-c", FIRST_USE.format(call=call, size=size)]
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"SERRIED_CACHE_DIR": cache, "CUDA_CACHE_DISABLE": "1"}
        cold, warm = (float(subprocess.check_output(command, env=environment)) for _ in range(2))
    case = f"first use of {call} on {size} values"
    return [
        Row(case, cold, target=f"{seconds} s", limit=seconds * 1e6),
        Row(f"{case}, from the disk cache", warm, target="20 ms", limit=2e4),
    ]


def run(machine: Machine) -> Iterator[Row]:
    for size in (1000, 100_000):
        yield from _small_calls(machine, size)
    yield from _small_copies(machine)
    yield _plain_list(machine)
    yield _plain_list_concat(machine)
    yield from _updates(machine)
    if machine.is_gpu:
        sizes = 1 << 16, 1 << 24  # a small call has kernels of its own
        cases = [(*case, size) for case in FIRST_CALLS.items() for size in sizes]
        with ThreadPoolExecutor(PROCESSES_AT_ONCE) as pool:
            yield from itertools.chain.from_iterable(pool.map(lambda c: _first_use(*c), cases))
