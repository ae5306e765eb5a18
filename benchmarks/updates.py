"""Custom updates: optimizer steps, a transpose, a batch sum, and code over rows."""

from collections.abc import Callable, Iterator

import torch

import serried as sr
from benchmarks import workloads
from benchmarks.machine import Call, Machine
from benchmarks.report import GIVEN_ROW_IDS, Row

Tensors = list[torch.Tensor]

VIEWS, INFERENCE = ", in one buffer each", ", made in inference mode"

STEP = """
    w *= 1.0 - lr * decay;
    m = b1 * m + (1.0 - b1) * grad;
    v = b2 * v + (1.0 - b2) * grad * grad;
    w -= lr / c1 * m / (sqrt(v) / c2 + eps);
"""
FIRST_STEP = {
    "lr": 1e-3,
    "decay": 0.01,
    "b1": 0.9,
    "b2": 0.999,
    "eps": 1e-8,
    "c1": 0.1,
    "c2": 0.001**0.5,
}
ADAMW = sr.Update(
    "float grad = g;" + STEP, reads="g", writes=["w", "m", "v"], params=list(FIRST_STEP)
)
SQUARES = sr.Update("squares = g * g;", reads="g", reduces={"squares": "sum"})
CLIPPED = sr.Update(
    "float grad = g * fmin(1.0 / (sqrt(squares) + 1e-6), 1.0);" + STEP + "ema += 0.01 * (w - ema);",
    reads="g",
    writes=["w", "m", "v", "ema"],
    params=[*FIRST_STEP, "squares"],
)


def parameter_lists(machine: Machine, name: str, count: int, *, views: bool) -> list[Tensors]:
    """Weights, gradients, and then zeros. Views lie in one buffer for each list."""
    shapes = getattr(workloads, name)()
    lists = [[machine.random(*shape) * (i < 2) for shape in shapes] for i in range(count)]
    return [list(sr.cast(each, "float32")) for each in lists] if views else lists


def pytorch_step(
    machine: Machine, w: Tensors, g: Tensors, *, clipped: bool
) -> tuple[Tensors, Call]:
    """On copies of the tensors."""
    weights, ema = [x.clone() for x in w], [torch.zeros_like(x) for x in w]
    for weight, gradient in zip(weights, g, strict=True):
        weight.grad = gradient.clone()
    optimizer = torch.optim.AdamW(weights, fused=True, capturable=machine.is_gpu)

    def step() -> None:
        if clipped:
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
        optimizer.step()
        if clipped:
            torch._foreach_lerp_(ema, weights, 0.01)

    return weights, step


def _our_step(w: Tensors, g: Tensors, m: Tensors, v: Tensors, ema: Tensors | None = None) -> Call:
    if ema is None:
        return ADAMW.bind(w=w, g=g, m=m, v=v, **FIRST_STEP)
    squares = w[0].new_zeros(())
    norm = SQUARES.bind(g=g, squares=squares)
    step = CLIPPED.bind(w=w, g=g, m=m, v=v, ema=ema, squares=squares, **FIRST_STEP)

    def both() -> None:
        norm()
        step()

    return both


def _optimizer(machine: Machine, name: str, share: float, *, clipped: bool) -> Iterator[Row]:
    case = f"{'clip, AdamW and EMA' if clipped else 'AdamW'}, {name}"
    peers: dict[str, float] = {}
    for form in ("", VIEWS, INFERENCE) if name == "many" and machine.is_gpu else ("",):
        with torch.inference_mode(form == INFERENCE):
            w, g, *states = parameter_lists(machine, name, 5 if clipped else 4, views=form == VIEWS)
        ours = _our_step(w, g, *states)
        expected, theirs = pytorch_step(machine, w, g, clipped=clipped)
        ours()
        theirs()
        torch.testing.assert_close(sr.concat(w, None), sr.concat(expected, None))
        if machine.peers and not peers:
            peers = {"PyTorch": machine.time(machine.captured(theirs))}
        floor = machine.floor(*w) * (10 if clipped else 7)
        ways = {form: ours}
        if name == "many" and machine.is_gpu and not form:
            ways[", replayed"] = machine.captured(ours)
        for remark, call in ways.items():
            row = Row(case + remark, machine.time(call), floor, peers)
            if machine.is_gpu:
                row.with_share(share)
            elif peers and (name, clipped) == ("many", False):
                row.target, row.limit = "1.5x", peers["PyTorch"] / 1.5
            yield row


def optimizers(machine: Machine) -> Iterator[Row]:
    yield from _optimizer(machine, "many", 0.85, clipped=False)
    if machine.is_gpu:
        yield from _optimizer(machine, "gpt2", 0.9, clipped=False)
        yield from _optimizer(machine, "many", 0.8, clipped=True)
        yield from _optimizer(machine, "gpt2", 0.88, clipped=True)


def _row(
    machine: Machine,
    case: str,
    job: sr.Job,
    moved: Tensors,
    check: Callable[[], bool],
    peer: Call | None = None,
    share: float = 0,
) -> Row:
    job()
    assert check(), case
    row = Row(case, machine.time(job), machine.floor(*moved))
    if peer is not None:
        row.peers = machine.time_peers({"PyTorch": peer})
    return row.with_share_or_peer(share, is_gpu=machine.is_gpu)


DOUBLE = sr.Update("y = 2 * x;", reads="x", writes="y")
SCALE = sr.Update("y = s * x;", reads=["x", "s"], writes="y")
SCALE_AND_SUM = sr.Update("y = 2 * x; t = y;", reads="x", writes="y", reduces={"t": "sum"})
SCALE_BY_ROW_AND_SUM = sr.Update(
    "y = s * x; t = y;", reads=["x", "s"], writes="y", reduces={"t": "sum"}
)
COLLECT = sr.Update("total = g; g = 0;", writes="g", reduces={"total": "sum"})


def _transposing(machine: Machine, rows: int, dtype: torch.dtype) -> Row:
    x = machine.random(rows, machine.values // rows, dtype=dtype)
    y = torch.empty_like(x.T, memory_format=torch.contiguous_format)
    case = f"transposing update, {list(x.shape)}, {str(dtype).removeprefix('torch.')}"
    return _row(
        machine,
        case,
        DOUBLE.bind(x=x, y=y.T),
        [x, y],
        lambda: torch.equal(y.T, 2 * x),
        lambda: torch.mul(x.T, 2, out=y),
        0.75,
    )


def _batch_sum(machine: Machine, batch: int, share: float = 0) -> Row:
    g = machine.random(batch, machine.values // batch)
    expected, total = sr.sum(g, 0), torch.empty_like(g[0])
    return _row(
        machine,
        f"batch sum that clears, {list(g.shape)}",
        COLLECT.bind(g=g, total=total),
        [g, g, total],
        lambda: torch.equal(total, expected),
        lambda: (torch.sum(g, 0, out=total), g.zero_()),
        share if machine.is_gpu else 1,
    )


def matrices(machine: Machine) -> Iterator[Row]:
    for rows, dtype in ((8192, torch.float32), (8192, torch.float64), (10_001, torch.float32)):
        yield _transposing(machine, rows, dtype)
    yield _batch_sum(machine, 64, 0.75)
    for batch in (8, 50, 4096):
        yield _batch_sum(machine, batch)


def _dense(machine: Machine, case: str, x: torch.Tensor, s: torch.Tensor) -> Row:
    y = torch.empty_like(x)
    return _row(machine, case, SCALE.bind(x=x, s=s, y=y), [x, s, y], lambda: torch.equal(y, x * s))


@torch.compile(dynamic=True)
def _compiled_scale(values: torch.Tensor, scales: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    scaled: torch.Tensor = values * scales[ids]
    return scaled


def _ragged(machine: Machine, distribution: str) -> Iterator[Row]:
    offsets = machine.offsets(distribution, machine.values)
    x = sr.Ragged(machine.random(machine.values), offsets)
    y, ids = x.with_values(torch.empty_like(x.values)), x.row_ids()
    s, t = machine.random(len(x)), machine.random(len(x))
    peer_name = "torch.compile, given row ids" if machine.is_gpu else GIVEN_ROW_IDS

    def row(case: str, job: sr.Job, share: float, peer: Call | None, *per_row: torch.Tensor) -> Row:
        floor = machine.floor(x.values, y.values, offsets, *per_row)
        timed = Row(f"{case}, {distribution}", machine.time(job), floor)
        timed.peers = machine.time_peers({peer_name: peer} if peer else {})
        return timed.with_share_or_peer(share * (distribution != "single"), is_gpu=machine.is_gpu)

    def scale() -> torch.Tensor:
        if machine.is_gpu:
            return torch.as_tensor(_compiled_scale(x.values, s, ids))
        return torch.index_select(s, 0, ids, out=y.values).mul_(x.values)

    def on_cpu_with_sums(values: Callable[[], torch.Tensor]) -> Call | None:
        return None if machine.is_gpu else lambda: t.zero_().index_add_(0, ids, values())

    job = SCALE.bind(x=x, s=sr.per_row(s), y=y)
    job()
    assert torch.equal(y.values, x.values * s[ids])
    yield row("scale each row", job, 0.8, scale, s)

    job = SCALE_AND_SUM.bind(x=x, y=y, t=sr.per_row(t))
    job()
    assert torch.equal(t, sr.sum(y))
    peer = on_cpu_with_sums(lambda: torch.mul(x.values, 2, out=y.values))
    yield row("scale and sum each row", job, 0.75, peer, t)

    job = SCALE_BY_ROW_AND_SUM.bind(x=x, s=sr.per_row(s), y=y, t=sr.per_row(t))
    job()
    assert torch.equal(t, sr.sum(x.with_values(x.values * s[ids])))
    yield row("scale by row and sum each row", job, 0.75, on_cpu_with_sums(scale), s, t)


def others(machine: Machine) -> Iterator[Row]:
    n = machine.values
    yield _dense(
        machine,
        "scale, bfloat16",
        machine.random(n, dtype=torch.bfloat16),
        machine.random(1, dtype=torch.bfloat16),
    )
    yield _dense(machine, "scale, from an odd address", machine.random(n)[1:], machine.random(1))
    for width in (3, 100, 1001):
        yield _dense(
            machine,
            f"scale each of {width} columns",
            machine.random(n // width, width),
            machine.random(width),
        )
    for distribution in ("tiny", "short", "powerlaw", "single"):
        yield from _ragged(machine, distribution)
