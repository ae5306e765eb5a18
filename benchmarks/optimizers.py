"""The fused optimizer, replayed from a graph and as a training loop calls it."""

from collections.abc import Iterator

import torch

import serried as sr
from benchmarks.machine import Call, Machine
from benchmarks.report import Row
from benchmarks.updates import ADAMW, FIRST_STEP, Tensors, parameter_lists, pytorch_step
from serried.torch import AdamW, clip_grad_norm_

_LOOPS = (
    # The parameters, whether it clips and averages, and the share of the peer's time to beat.
    ("resnet50", False, False, 2 / 3),
    ("adapters", False, False, 1 / 3),
    ("adapters", True, False, 1 / 5),
    ("many", True, True, 1 / 6),
    ("gpt2", False, False, 1),
)
_GRADIENT_SETS = 3


def _step(machine: Machine, name: str, share: float) -> Iterator[Row]:
    weights, gradients = parameter_lists(machine, name, 2, views=False)
    expected, theirs = pytorch_step(machine, weights, gradients, clipped=True)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    optimizer = AdamW(weights, max_grad_norm=1.0, ema_decay=0.99)
    optimizer.step()
    theirs()
    torch.testing.assert_close(sr.concat(weights, None), sr.concat(expected, None))
    peers = {"PyTorch": machine.time(machine.captured(theirs))} if machine.peers else {}
    case, floor = f"AdamW.step() with clipping and EMA, {name}", 10 * machine.floor(*weights)
    direct = Row(case, machine.time(optimizer.step), floor, peers)
    yield direct.with_share(share) if machine.is_gpu and name == "gpt2" else direct
    if machine.is_gpu:
        replayed = machine.time(machine.captured(optimizer.step))
        yield Row(f"{case}, replayed", replayed, floor, peers).with_share(share)


def replayed_and_direct(machine: Machine) -> Iterator[Row]:
    yield from _step(machine, "gpt2", 0.88)
    yield from _step(machine, "many", 0.8)


def _time_in_a_loop(machine: Machine, weights: Tensors, gradients: Tensors, step: Call) -> float:
    """Each step meets new tensors, which lie elsewhere than those of the two steps before."""
    recent: list[Tensors] = []

    def give_gradients() -> None:
        recent[:] = [*recent[1 - _GRADIENT_SETS :], [gradient.clone() for gradient in gradients]]
        for weight, gradient in zip(weights, recent[-1], strict=True):
            weight.grad = gradient

    return machine.time_by_the_clock(step, give_gradients)


def _loop(machine: Machine, name: str, clips: bool, averages: bool, share: float) -> Iterator[Row]:
    weights, gradients = parameter_lists(machine, name, 2, views=False)
    expected, ema = ([weight.clone() for weight in weights] for _ in range(2))
    ours = AdamW(
        weights, max_grad_norm=1.0 if clips else None, ema_decay=0.99 if averages else None
    )
    theirs = torch.optim.AdamW(expected, fused=True)

    def their_step() -> None:
        if clips:
            torch.nn.utils.clip_grad_norm_(expected, 1.0, foreach=True)
        theirs.step()
        if averages:
            torch._foreach_lerp_(ema, expected, 0.01)

    def row(case: str, step: Call) -> Row:
        floor = machine.floor(*weights) * (7 + clips + 2 * averages)
        time = _time_in_a_loop(machine, weights, gradients, step)
        timed = Row(f"{case}, {name}", time, floor, {"PyTorch": peer})
        timed.limit = peer * (share if machine.is_gpu else 1)
        timed.target = f"{timed.limit:.0f} µs"
        return timed

    peer = _time_in_a_loop(machine, expected, gradients, their_step)
    first = row("AdamW" + " with clipping" * clips + " and EMA" * averages, ours.step)
    torch.testing.assert_close(sr.concat(weights, None), sr.concat(expected, None))
    yield first
    if clips and not averages:
        ours.max_grad_norm = None
        yield row("clip_grad_norm_, then AdamW", lambda: (clip_grad_norm_(weights, 1), ours.step()))
    if not clips:
        m, v = (sr.cast(gradients, "float32", scale=0) for _ in range(2))
        job = ADAMW.bind(w=weights, g=gradients, m=m, v=v, **FIRST_STEP)
        yield row("a user's Job", lambda: job(g=[weight.grad for weight in weights]))


def training_loops(machine: Machine) -> Iterator[Row]:
    for case in _LOOPS:
        yield from _loop(machine, *case)


def stochastic(machine: Machine) -> Iterator[Row]:
    weights, gradients = (
        [x.bfloat16() for x in own] for own in parameter_lists(machine, "gpt2", 2, views=False)
    )
    _, theirs = pytorch_step(machine, weights, gradients, clipped=False)
    peers = {"PyTorch, to nearest": machine.time(machine.captured(theirs))} if machine.peers else {}
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.grad = gradient
    for rounding in ("nearest", "stochastic"):
        optimizer, before = AdamW(weights, weight_decay=0, rounding=rounding), weights[0].float()
        optimizer.step()
        if rounding == "stochastic":
            moved = ((before - weights[0]) * gradients[0].sign()).mean().item()
            assert abs(moved - 1e-3) < 1e-5
        time = machine.time(machine.captured(optimizer.step))
        row = Row(f"AdamW, gpt2 in bfloat16, {rounding}", time, 7 * machine.floor(*weights), peers)
        yield row.with_share(0.8) if machine.is_gpu else row

    x = machine.random(machine.values)
    out = x.bfloat16()
    time = machine.time(lambda: sr.cast(x, out=out, rounding="stochastic", seed=0, counter=0))
    assert ((out - x).abs() <= x.abs() / 128).all()
    peers = machine.time_peers({"to nearest": lambda: sr.cast(x, out=out)})
    yield Row("cast to bfloat16, stochastic", time, machine.floor(x, out), peers)
