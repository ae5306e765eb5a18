"""What users stored with a release still opens, and what they wrote against it still binds."""

import inspect
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest
import torch

import serried as sr
import serried.torch

RELEASE = Path(__file__).parents[1] / "released" / "856dd82"
ROWS = [[1], [], [2, 3, 4, 5, 6]]
BATCH = [[1, 2], [3, 4, 5, 6]]
LAYOUTS = {
    "ragged": (sr.Ragged, "float32", ROWS),
    "slice": (sr.Ragged, "float32", ROWS[1:]),
    "bounded": (sr.Ragged, "float32", [[1], [], [6, 5]]),
    "masked_rows": (sr.Ragged, "float32", ROWS[::2]),
    "padded": (sr.Padded, "float32", ROWS),
    "batch": (sr.Batch, "float32", BATCH),
    "result_batch": (sr.Batch, "float16", BATCH),
}


def unpickled(name):
    return pickle.loads((RELEASE / name).read_bytes())


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_stored_layout_opens_and_works(name):
    kind, dtype, rows = LAYOUTS[name]
    stored = unpickled("layouts.pkl")[name]
    assert type(stored) is kind
    assert stored.tolist() == rows
    assert {row.dtype.name for row in stored} == {dtype}
    assert stored.lengths.tolist() == list(map(len, rows))
    assert stored[1:].tolist() == rows[1:]
    assert f"dtype={dtype}" in repr(stored)
    assert sr.sum(stored).tolist() == list(map(sum, rows))
    assert sr.cumsum(stored).tolist() == [np.cumsum(row).tolist() for row in rows]
    assert sr.topk(stored, 1).values.tolist() == [sorted(row)[-1:] for row in rows]
    assert pickle.loads(pickle.dumps(stored)).tolist() == rows


@pytest.mark.parametrize(
    ("name", "values", "offsets"),
    [
        ("ragged", [1, 2, 3, 4, 5, 6], [0, 1, 1, 6]),
        ("slice", [1, 2, 3, 4, 5, 6], [1, 1, 6]),
        ("bounded", [1, 6, 5], [0, 1, 1, 3]),
        ("masked_rows", [1, 2, 3, 4, 5, 6], [0, 1, 6]),
    ],
)
def test_a_stored_ragged_keeps_its_arrays(name, values, offsets):
    stored = unpickled("layouts.pkl")[name]
    assert (stored.values.tolist(), stored.buffer.shape) == (values, (6,))
    assert (stored.offsets.tolist(), stored.offsets.dtype) == (offsets, np.int64)


def test_a_stored_padded_keeps_its_padding():
    stored = unpickled("layouts.pkl")["padded"]
    assert stored.data.tolist() == [[1, 0, 0, 0, 0], [0, 0, 0, 0, 0], [2, 3, 4, 5, 6]]


def test_a_stored_topk_still_indexes_its_rows():
    stored = unpickled("layouts.pkl")
    assert stored.keys() == {*LAYOUTS, "topk"}
    assert type(stored["topk"]) is sr.TopK
    values, indices = stored["topk"]
    assert (values.tolist(), values.values.dtype) == ([[1], [], [6, 5]], np.float32)
    assert (indices.tolist(), indices.values.dtype) == ([[0], [], [4, 3]], np.int64)
    assert sr.take(stored["ragged"], indices).tolist() == [[1], [], [6, 5]]


def test_a_stored_update_runs():
    update, rows = unpickled("update.pkl"), unpickled("layouts.pkl")["ragged"]
    update(x=rows, n=10)
    update.bind(x=rows[2:], n=0.5)()
    assert rows.tolist() == [[11], [], [12.5, 13.5, 14.5, 15.5, 16.5]]


OPTIONS = {
    "AdamW": {"lr": 0.125, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.01},
    "Lion": {"lr": 0.125, "betas": (0.9, 0.99), "weight_decay": 0},
}


def adamw_step(weight, gradient, state, lr, betas, eps, weight_decay):
    step = state["step"] + 1
    mean = betas[0] * state["exp_avg"] + (1 - betas[0]) * gradient
    square = betas[1] * state["exp_avg_sq"] + (1 - betas[1]) * gradient**2
    change = mean / (1 - betas[0] ** step) / ((square / (1 - betas[1] ** step)).sqrt() + eps)
    return weight - lr * (change + weight_decay * weight), {"exp_avg": mean, "exp_avg_sq": square}


def lion_step(weight, gradient, state, lr, betas, weight_decay):
    change = (betas[0] * state["exp_avg"] + (1 - betas[0]) * gradient).sign()
    mean = betas[1] * state["exp_avg"] + (1 - betas[1]) * gradient
    return weight - lr * (change + weight_decay * weight), {"exp_avg": mean}


def stepped(name, before, gradient):
    """The weight and the state after one more step, in float64."""
    before = {key: tensor.double() for key, tensor in before.items()}
    rule = {"AdamW": adamw_step, "Lion": lion_step}[name]
    weight, moments = rule(
        before["weight"], torch.tensor(gradient).double(), before, **OPTIONS[name]
    )
    average = (before["ema"] + weight) / 2
    return {"weight": weight, "step": before["step"] + 1, "ema": average, **moments}


def assert_near(actual, expected, epsilons):
    for key, tensor in expected.items():
        found = actual[key].detach().cpu().double()
        torch.testing.assert_close(found, tensor.double(), rtol=epsilons, atol=0, msg=key)


@pytest.mark.parametrize("dtype_name", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("name", OPTIONS)
def test_a_stored_optimizer_goes_on(backend, name, dtype_name):
    dtype = getattr(torch, dtype_name)
    tolerance = 2 * torch.finfo(dtype).eps
    stored = torch.load(RELEASE / "optimizers.pt", weights_only=True)[f"{name} {dtype_name}"]
    saved = {"weight": stored["weight"], **stored["state_dict"]["state"][0]}
    saved = {key: tensor.clone() for key, tensor in saved.items()}

    first, zeros = torch.tensor([1, -2, 0.5]), torch.zeros(3)
    history = {
        "weight": first,
        "ema": first,
        "step": zeros[0],
        "exp_avg": zeros,
        "exp_avg_sq": zeros,
    }
    for _ in range(2):
        history = stepped(name, history, [1, 0.5, -2])
    assert saved.keys() == history.keys()
    assert_near(saved, history, tolerance)

    weight = torch.nn.Parameter(stored["weight"].to(backend.torch_device))
    other_options = {"lr": 1, "betas": (0.5, 0.5), "weight_decay": 0.5, "maximize": True}
    optimizer = getattr(serried.torch, name)([weight], **other_options)
    optimizer.load_state_dict(stored["state_dict"])
    options = OPTIONS[name] | {"maximize": False, "ema_decay": 0.5}
    assert {key: optimizer.param_groups[0][key] for key in options} == options
    assert_near({"weight": weight, **optimizer.state[weight]}, saved, 0)

    # Small enough that the stored momentum outweighs its first element.
    gradient = [-0.0625, 1, 0.5]
    weight.grad = torch.tensor(gradient).to(weight)
    optimizer.step()
    assert weight.dtype == dtype
    after = {"weight": weight, **optimizer.state[weight]}
    assert_near(after, stepped(name, saved, gradient), tolerance)


def signature_from(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


def broken_calls(released, current):
    """The parameters for which a call that suited `released` now fails or means something else."""
    now = list(current.parameters.values())
    broken, matched = [], []
    for place, old in enumerate(released.parameters.values()):
        if old.kind in (old.VAR_POSITIONAL, old.VAR_KEYWORD):
            fits = [new for new in now if new.kind == old.kind]
        elif old.kind == old.KEYWORD_ONLY:
            kinds = (old.KEYWORD_ONLY, old.POSITIONAL_OR_KEYWORD)
            fits = [new for new in now if new.name == old.name and new.kind in kinds]
        elif old.kind == old.POSITIONAL_ONLY:
            # Beside **keywords, its name must stay free for the caller.
            is_free = any(new.kind == new.VAR_KEYWORD for new in now)
            kinds = (old.kind,) if is_free else (old.kind, old.POSITIONAL_OR_KEYWORD)
            fits = [new for new in now[place : place + 1] if new.kind in kinds]
        else:
            fits = [
                new
                for new in now[place : place + 1]
                if (new.name, new.kind) == (old.name, old.kind)
            ]
        matched += [new.name for new in fits]
        if not fits or (old.default is not old.empty and fits[0].default != old.default):
            broken.append(old.name)
    for new in now:
        is_required = new.default is new.empty and new.kind not in (
            new.VAR_POSITIONAL,
            new.VAR_KEYWORD,
        )
        if is_required and new.name not in matched:
            broken.append(new.name)
    return broken


@pytest.mark.parametrize(
    ("current", "broken"),
    [
        ("x, axis=-1, more=0, *, also=None, out=None", []),
        ("x, axis=-1, out=None", []),
        ("x, more=0, axis=-1, *, out=None", ["axis"]),
        ("x, axis=0, *, out=None", ["axis"]),
        ("x, *, axis=-1, out=None", ["axis"]),
        ("x, /, axis=-1, *, out=None", ["x", "x"]),
        ("y, axis=-1, *, out=None", ["x", "y"]),
        ("x, axis=-1", ["out"]),
        ("x, axis=-1, *, out", ["out"]),
        ("x, axis=-1, *, more, out=None", ["more"]),
    ],
)
def test_a_changed_signature_is_noticed(current, broken):
    assert (
        broken_calls(signature_from("x, axis=-1, *, out=None"), signature_from(current)) == broken
    )


@pytest.mark.parametrize(
    "line",
    (RELEASE / "signatures.txt").read_text().splitlines(),
    ids=lambda line: line.split("(")[0],
)
def test_a_released_name_is_used_as_before(line):
    """A line without parameters names a property or a constant."""
    name, is_called, parameters = line.removesuffix(")").partition("(")
    found = pkgutil.resolve_name(name)
    if not is_called:
        assert not callable(found)
    elif hasattr(found, "__nb_signature__"):  # inspect cannot read a binding
        declared = found.__nb_signature__[0][0]
        scope = {}
        exec(f"from __future__ import annotations\n{declared}: ...", scope)
        assert (
            broken_calls(signature_from(parameters), inspect.signature(scope[found.__name__])) == []
        )
    else:
        assert broken_calls(signature_from(parameters), inspect.signature(found)) == []
