"""Sampling. On a GPU every call is replayed from a graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import serried as sr
from benchmarks import flashinfer, workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import Row

TOP_P = 0.9
MICROSECONDS = {50: {1: 20, 32: 27, 256: 75}, None: {1: 24, 32: 36, 256: 130}}
"""By top_k and rows."""
CHECKED_ROWS = 4


def _check(row: torch.Tensor, token: int, logprob: float, top_k: int | None, top_p: float) -> None:
    values, order = row.double().sort(descending=True, stable=True)
    running = values[:top_k].softmax(0).cumsum(0)
    kept = int((running < top_p).sum()) + 1
    assert token in order[:kept]
    assert abs(row[token].double() - values[:kept].logsumexp(0) - logprob) < 1e-3


def _time(machine: Machine, logits: Any, top_k: int | None, top_p: float) -> float:
    def call() -> sr.Sampled:
        return sr.sample(logits, seed=0, counter=0, top_k=top_k, top_p=top_p)

    tokens, logprobs = call()
    for i in range(min(len(logits), CHECKED_ROWS)):
        if len(logits[i]) > 0:
            _check(logits[i], int(tokens[i]), float(logprobs[i]), top_k, top_p)
    return machine.time(machine.captured(call))


def _in_pytorch(logits: torch.Tensor, top_k: int | None, top_p: float) -> torch.Tensor:
    order = None
    if top_k is not None or top_p < 1:
        logits, order = logits.topk(top_k) if top_k else logits.sort(descending=True)
    running = logits.softmax(1).cumsum(1)
    last = (running[:, :-1] < top_p).sum(1, keepdim=True) if top_p < 1 else None
    total = running[:, -1:] if last is None else running.gather(1, last)
    places = torch.searchsorted(running, torch.rand_like(total) * total)
    return places if order is None else order.gather(1, places)


def _in_numpy(logits: np.ndarray, top_k: int | None, top_p: float) -> np.ndarray:
    """It sorts only the values, and finds the token's index afterwards."""
    values = logits if top_k is None else np.partition(logits, -top_k)[:, -top_k:]
    if top_p < 1:
        values = np.sort(values)[:, ::-1]
    running = np.exp(values - values.max(1, keepdims=True)).cumsum(1)
    total = running[:, -1:]
    if top_p < 1:
        total = np.take_along_axis(running, (running < top_p * total).sum(1, keepdims=True), 1)
    drawn = np.random.default_rng(0).random(total.shape, np.float32) * total
    places: np.ndarray = (running < drawn).sum(1, keepdims=True)
    if values is not logits:
        places = (logits == np.take_along_axis(values, places, 1)).argmax(1)
    return places


def _peers(
    machine: Machine, logits: torch.Tensor, top_k: int | None, top_p: float
) -> dict[str, float]:
    if not machine.is_gpu:
        peers: dict[str, Call] = {
            "PyTorch": lambda: _in_pytorch(logits, top_k, top_p),
            "NumPy": lambda: _in_numpy(logits.numpy(), top_k, top_p),
        }
        return machine.time_peers(peers)
    is_vocabulary = logits.dtype == torch.float32 and logits.shape[1] in flashinfer.VOCABULARIES
    is_comparable = machine.peers and is_vocabulary and top_p < 1
    ways = flashinfer.samplers(logits, top_k, top_p) if is_comparable else []
    if ways:
        return {"FlashInfer": min(machine.time(machine.captured(way)) for way in ways)}
    return machine.time_peers({"PyTorch": lambda: _in_pytorch(logits.float(), top_k, top_p)})


def _title(top_k: int | None, top_p: float) -> str:
    options = [f"top-k {top_k}"] * (top_k is not None) + [f"top-p {top_p}"] * (top_p < 1)
    return "sample, " + (" and ".join(options) or "keeping all")


def _dense(
    machine: Machine, logits: torch.Tensor, top_k: int | None, top_p: float, note: str = ""
) -> Row:
    case = f"{_title(top_k, top_p)}, {logits.shape[0]} x {logits.shape[1]}{note}"
    time, peers = _time(machine, logits, top_k, top_p), _peers(machine, logits, top_k, top_p)
    row = Row(case, time, machine.floor(logits), peers)
    return row if machine.is_gpu else row.with_best_peer()


def vocabulary(machine: Machine) -> Iterator[Row]:
    for top_k, limits in MICROSECONDS.items():
        for spread in (5,) if top_k else (5, 1):
            for rows, limit in list(limits.items())[: None if machine.is_gpu else 2]:
                logits = torch.from_numpy(workloads.logits(rows, spread)).to(machine.device)
                row = _dense(machine, logits, top_k, TOP_P, f", spread {spread}")
                if machine.is_gpu:
                    row.target, row.limit = f"{limit} µs", limit
                yield row


def other_shapes(machine: Machine) -> Iterator[Row]:
    values = 2 * machine.random(machine.values // 4)
    for length in (50_257, 4096, 256, 16, len(values)):
        logits = values[: len(values) // length * length].view(-1, length)
        for top_k, top_p in (None, 1), (None, TOP_P), (min(200, length // 4), TOP_P):
            yield _dense(machine, logits, top_k, top_p)
    halves = torch.from_numpy(workloads.logits(32, 2)).to(machine.device, torch.bfloat16)
    if machine.is_gpu:
        yield _dense(machine, halves, None, TOP_P, ", bfloat16")
        yield _dense(machine, halves.float() * 0, None, TOP_P, ", all equal")
    for distribution in ("tiny", "short", "medium", "powerlaw"):
        rows = sr.Ragged(values, machine.offsets(distribution, len(values)))
        floor = machine.floor(values, rows.offsets, *sr.sample(rows, seed=0, counter=0))
        for top_p in (1, TOP_P):
            case = f"{_title(None, top_p)}, {distribution}"
            yield Row(case, _time(machine, rows, None, top_p), floor)
