"""What has no gradient, and how gradients fit in with the rest of autograd."""

import gc
import weakref

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad, grad
from torch.utils.checkpoint import checkpoint

import serried as sr
from backends import BFLOAT16
from catalogue.cases import LAYOUTS, WITHOUT_GRADIENT, each_layout, flattened, random_values
from expect import raises


@pytest.fixture
def rows(backend):
    values = torch.tensor([1.0, 2, 4], device=backend.torch_device, requires_grad=True)
    return sr.Ragged(values, [0, 2, 3])


@pytest.mark.parametrize(("name", "layout"), each_layout(WITHOUT_GRADIENT))
def test_indices_and_masks_need_none(backend, name, layout):
    call, values = WITHOUT_GRADIENT[name][1], random_values(backend.torch_device)
    result = flattened(call(LAYOUTS[layout](values)))
    assert not result.requires_grad
    assert torch.equal(result, flattened(call(LAYOUTS[layout](values.detach()))))


@pytest.mark.parametrize("name", ["cummin", "cummax"])
def test_a_scan_without_a_gradient_says_so(rows, name):
    with raises(RuntimeError, f"{name}: x[1] requires grad, but {name} has no gradient"):
        getattr(sr, name)([rows.values.detach(), rows.values])
    with torch.no_grad():
        assert getattr(sr, name)(rows).tolist()[1] == [4]


def test_a_scale_has_no_gradient(rows):
    with raises(RuntimeError, "cast: scale requires grad, but has no gradient"):
        sr.cast(rows.values.detach(), "float64", scale=rows.values[0])


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_a_numpy_out_loses_no_gradient(dtype):
    x = torch.ones(2, requires_grad=True)
    with raises(RuntimeError, "cast: x requires grad, but a call with out= records no"):
        sr.cast(x, out=np.zeros(2, dtype))
    assert sr.cast(x, out=np.zeros(2, np.int8)).tolist() == [1, 1]


def test_a_gradient_passes_beside_numpy_bfloat16():
    x = torch.ones(2, requires_grad=True)
    joined = sr.concat([x, np.array([3], BFLOAT16)], dtype="float32")
    assert joined.tolist() == [1, 1, 3]
    assert grad(joined @ torch.arange(3.0), x)[0].tolist() == [0, 1]


def test_out_takes_only_what_has_no_gradient(rows):
    out = rows.values.new_zeros(2)
    for call, culprit in (
        (lambda: sr.sum(rows, out=out), "sum: x"),
        (lambda: sr.stats(rows, ["argmax", "max"], out=[None, out]), "stats: x"),
        (lambda: sr.concat([out[:0], rows[0]], out=out), "concat: xs[1]"),
        (lambda: sr.sort(rows[0], out=out), "sort: x"),
        (lambda: sr.topk(rows[0], 2, out=(None, out.long())), "topk: x"),
        (lambda: sr.cast(out + 1, scale=rows.values[0], out=out), "cast: scale"),
        (lambda: sr.topk_mask(out, 1, out=rows[0]), "topk_mask: out"),
    ):
        with raises(RuntimeError, f"{culprit} requires grad, but a call with out= records no"):
            call()
    assert not out.any()
    assert sr.argmax(rows, out=out.long()).tolist() == [1, 0]
    assert sr.expand(out + 1, rows, out=rows.with_values(out.new_zeros(3))).tolist()[1] == [1]


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "norm", "var", "prod", "logsumexp"])
def test_a_missing_second_derivative_is_never_taken_for_zero(rows, name):
    x = rows.values
    (first,) = grad(flattened(getattr(sr, name)(rows))[0], x, create_graph=True)
    with raises(RuntimeError, f"{name}: there is no second derivative"):
        grad((first + x).sum(), x)


def test_other_kinds_of_derivative_are_refused(rows):
    x = rows.values.detach()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x)
        assert sr.sum([x, x]).tolist() == [7, 7]
        for given, label in ((dual, "x"), (rows.with_values(dual), "values"), ([x, dual], "x[1]")):
            with raises(RuntimeError, f"sum: {label} has a tangent, but there are no forward-mode"):
                sr.sum(given)
    for transform in (torch.func.grad, torch.func.vmap):
        with raises(TypeError, "sum: x is inside a torch.func transform"):
            transform(sr.sum)(x)


def test_an_update_loses_no_tangent(rows):
    copy = sr.Update("y = x;", reads="x", writes="y")
    x, y = rows.values.detach(), torch.zeros_like(rows.values)
    bound = copy.bind(x=[None, x], y=[None, y])
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x.clone(), x)
        for given, out, label in (
            (dual, y, "x"),
            (x, dual, "y"),
            ([None, dual], [None, y], "x[1]"),
            (sr.Batch([dual]), [y], "x[0]"),
            ([None, rows.with_values(dual)], [None, rows.with_values(y)], "x[1]"),
        ):
            with raises(RuntimeError, f"Update: {label} has a tangent, but there are no forward"):
                copy(x=given, y=out)
        x.copy_(dual)
        with raises(RuntimeError, "Group: x[1] has a tangent"):
            sr.Group([bound])()
    assert not y.any()
    bound()
    assert y.tolist() == [1, 2, 4]


def test_a_tangent_is_found_behind_a_numpy_array():
    with forward_ad.dual_level(), raises(RuntimeError, "sum: x[1] has a tangent"):
        sr.sum([np.ones(2, "f4"), forward_ad.make_dual(torch.ones(2), torch.ones(2))])


@pytest.mark.parametrize(
    "bounded",
    [
        lambda x: sr.compress(x, x.values > 1),
        lambda x: sr.topk(x, 2).values,
        lambda x: sr.take_rows(x, [0], max_size=9),
        lambda x: sr.take_rows(x, x.lengths > 0),
        lambda x: sr.concat([x, x]),
        lambda x: x.to_padded().to_ragged(),
    ],
)
def test_what_lies_past_the_rows_spoils_no_gradient(rows, bounded):
    weight = rows.values.new_ones(()).requires_grad_()
    torch.use_deterministic_algorithms(True)  # fills new tensors with NaN
    try:
        x = bounded(sr.Ragged(rows.values, [0, 2, 2]))
    finally:
        torch.use_deterministic_algorithms(False)
    assert len(x.buffer) > len(x.values)
    assert grad(sr.sum(x.with_values(x.buffer * weight)).sum(), weight)[0] == x.values.sum()


def test_errors_name_the_operator_as_without_gradients(rows):
    with raises(ValueError, "sort: axis is 3"):
        sr.sort(rows.values, 3)
    with raises(TypeError, "concat: the first array is NumPy's"):
        sr.concat([np.ones(1, "f4"), rows.values.cpu()])


def test_any_collection_of_parameters():
    model = torch.nn.ParameterList([torch.tensor([3.0]), torch.tensor([0, 4.0])])
    named = dict(model.named_parameters())
    keyed = dict.fromkeys(model)  # as in an optimizer's state
    for tensors in (model, model.parameters(), named.values(), keyed.keys(), sr.Batch(model)):
        assert flattened(grad(sr.norm(sr.norm(tensors)), list(model))).tolist() == pytest.approx(
            [0.6, 0, 0.8]
        )
    batch = sr.Batch(model)
    model.requires_grad_(False)
    assert not sr.norm(batch).requires_grad


def test_indices_from_numpy():
    x = torch.tensor([1.0, 2, 4], requires_grad=True)
    rows = sr.Ragged(x, np.array([0, 2, 3]))
    kept = sr.compress(sr.take_rows(rows, np.array([0, 1, 0])), np.array([1, 0, 1, 1, 1], bool))
    assert grad(sr.mean(kept).sum(), x)[0].tolist() == [1.5, 0.5, 1]


def test_only_what_the_backward_pass_reads_is_guarded(rows):
    x = rows.values * 1
    total, peak = sr.stats(rows.with_values(x), ("sum", "max"))
    x += 1
    assert grad(total.sum(), rows.values, retain_graph=True)[0].tolist() == [1, 1, 1]
    with raises(RuntimeError, "modified by an inplace operation"):
        peak.sum().backward()
    total = sr.sum(rows)
    rows.offsets[1] = 1
    with raises(RuntimeError, "modified by an inplace operation"):
        total.sum().backward()


def test_a_result_can_be_changed_in_place(rows):
    first, second = sr.split(rows.values, [1, 2])
    first.mul_(3).relu_()
    second.relu_()
    assert grad(sr.sum(second).mul_(2) + first, rows.values)[0].tolist() == [3, 2, 2]


def test_nothing_outlives_its_graph(rows):
    gc.disable()
    try:
        x = rows.values * 1
        results = [sr.softmax(rows.with_values(x)).values, sr.max(x), sr.sort(x), *sr.split(x, 3)]
        alive = [weakref.ref(tensor) for tensor in (x, *results)]
        del x, results
        assert not any(tensor() is not None for tensor in alive)
    finally:
        gc.enable()


def test_checkpointing_and_lazy_gradients(rows):
    def loss(values):
        shares = sr.softmax(rows.with_values(values))
        return sr.sum(shares).sgn().sum() + sr.norm(shares)[0]

    expected = grad(rows[0].softmax(0).norm(), rows.values)[0]
    actual = grad(checkpoint(loss, rows.values, use_reentrant=False), rows.values)[0]
    torch.testing.assert_close(actual, expected)
