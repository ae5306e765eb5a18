"""torch.compile gives what eager calls give, in one graph that serves all sizes."""

import numpy as np
import pytest
import torch
from torch.autograd import grad

import serried as sr
from catalogue.cases import (
    LAYOUTS,
    LINEAR,
    NONLINEAR,
    WITHOUT_GRADIENT,
    axis_of,
    flattened,
    random_values,
)
from expect import raises
from serried.torch import AdamW, clip_grad_norm_

CASES = LINEAR | NONLINEAR | WITHOUT_GRADIENT


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def described(result):
    """All but the values."""
    if isinstance(result, torch.Tensor):
        return result.shape, result.dtype, result.device
    if isinstance(result, sr.Ragged):
        return described([result.buffer, result.values, result.offsets]), result.offsets.tolist()
    if isinstance(result, sr.Padded):
        return described([result.data, result.lengths]), result.lengths.tolist()
    return type(result), [described(part) for part in result]


def assert_same(actual, expected, values):
    assert described(actual) == described(expected)
    actual, expected = flattened(actual), flattened(expected)
    assert torch.equal(actual, expected)
    assert actual.requires_grad == expected.requires_grad
    if expected.requires_grad:
        weights = torch.arange(len(expected)).to(expected).cos()
        gradients = [grad(y, values, weights)[0] for y in (actual, expected)]
        torch.testing.assert_close(*gradients, rtol=1e-14, atol=1e-14)


def test_the_compiler_never_reads_the_list_of_modules():
    """It would walk through all of them, and fail if one were imported meanwhile."""

    def function(table, rows):
        scores = torch.tanh(rows) * sr.per_row(sr.sum(sr.Lookup(table, rows.to(torch.int64))))
        return sr.sum(scores.map(torch.exp)[:, :1])

    rows = sr.Ragged(torch.ones(3, requires_grad=True), [0, 2, 3])
    explained = torch._dynamo.explain(function)(torch.ones(2, requires_grad=True), rows)
    assert explained.graph_count == 1
    assert not [guard.name for guard in explained.out_guards if ".modules" in guard.name]


@pytest.mark.parametrize("name", CASES)
def test_each_operator_in_each_layout(backend, name):
    layouts, call = CASES[name]
    values = random_values(backend.torch_device)

    def in_all(values):
        return [call(LAYOUTS[layout](values)) for layout in layouts]

    compiled = torch.compile(in_all, fullgraph=True, backend="aot_eager")
    assert_same(compiled(values), in_all(values), values)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16, torch.bfloat16])
def test_dtypes(backend, dtype):
    names = ("sum", "prod", "mean", "min", "argmax", "any", "count_nonzero", "std", "norm")

    def promote(x):
        return sr.stats(x, names), sr.cumsum(x), sr.cumprod(x), sr.cummax(x), sr.cast(x, x)

    x = torch.ones(3, dtype=dtype, device=backend.torch_device)
    compiled = torch.compile(promote, fullgraph=True, backend="aot_eager")
    assert described(compiled(x)) == described(promote(x))


def compiling_only_if(is_first):
    return torch.compiler.set_stance("default" if is_first else "fail_on_recompile")


def attend(x, gain):
    shares = sr.softmax(x, **axis_of(x))
    best = sr.topk(shares, 3, **axis_of(x)).values
    spread = sr.expand(sr.mean(x, **axis_of(x), empty=0) * gain, x, **axis_of(x))
    return sr.std(best, **axis_of(x), empty=0), sr.cumsum(spread, **axis_of(x)), best


def changing(layout, rows, device):
    values = torch.randn(rows, rows + 9, rows - 2, dtype=torch.float64, device=device)
    lengths = torch.arange(rows, device=device) * 3 % (rows + 9)
    padded = sr.Padded(values.requires_grad_(), lengths)
    packed = sr.Ragged.from_lengths(values.flatten(0, 1), lengths)
    return values, {"dense": values, "padded": padded, "ragged": packed}[layout]


@pytest.mark.parametrize("layout", ["dense", "ragged", "padded"])
def test_inductor_compiles_once_for_changing_sizes(backend, layout):
    compiled = torch.compile(attend, fullgraph=True, dynamic=True)
    for rows in (7, 12, 300):
        values, x = changing(layout, rows, backend.torch_device)
        gain = values.new_tensor(0.5)
        with compiling_only_if(rows == 7):
            assert_same(compiled(x, gain), attend(x, gain), values)


def test_each_backward_pass_takes_changing_sizes(backend):
    def mix(x, chosen):
        joined = sr.concat([sr.concat([x, sr.sort(x)], 1), x])
        kept = sr.compress(x, x.values[:, 0] > 0)
        size = chosen.shape[0]
        return (
            sr.logsumexp(joined.to_padded(size, check=False).to_ragged(), empty=0),
            sr.max(sr.take_rows(kept, chosen, max_size=4 * size), empty=0),
            sr.take(x.values, chosen, 0),
            sr.concat(sr.split(x.values, [size, -1])[::-1]),
            sr.put(*sr.topk(x, size), x),
        )

    compiled = torch.compile(mix, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (7, 12, 30):
        values, x = changing("ragged", rows, backend.torch_device)
        chosen = torch.arange(rows + 3, device=values.device) // 2
        with compiling_only_if(rows == 7):
            assert_same(compiled(x, chosen), mix(x, chosen), values)


@pytest.mark.parametrize("compiler", ["eager", "inductor"])
def test_sizes_that_depend_on_the_values(backend, compiler):
    def filtered(x):
        long_rows = sr.take_rows(x, x.lengths > 2)
        kept = sr.compress(x, x.values > 0).values
        return long_rows.to_padded(), kept * 2, sr.take_rows(x, sr.argsort(x.lengths))

    compiled = torch.compile(filtered, fullgraph=True, backend=compiler)
    for seed, offsets in enumerate(([0, 3, 4, 60], [5, 5, 9, 20])):
        values = random_values(backend.torch_device, seed)
        x = sr.Ragged(values, offsets)
        assert_same(compiled(x), filtered(x), values)


def trimmed(x):
    best = sr.topk(x, 2).values
    return sr.softmax(best.with_values(best.values * 2)), sr.compress(best, best.values > 0).values


@pytest.mark.parametrize(
    "call",
    [
        trimmed,
        lambda x: sr.take_rows(x.to_padded(), x.offsets[:1]),
        lambda x: sr.compress(x := sr.topk(x, 2).values.values, x > 0),
        lambda x: sr.split(x.values, x.lengths.tolist()),
        lambda x: sr.norm(part for part in x.values.split(7)),
        lambda x: sr.norm({"all": x.values}.values()),
    ],
)
def test_arguments_that_the_compiler_sees_otherwise(backend, call):
    values = random_values(backend.torch_device)
    x = sr.Ragged(values, [0, 1, 1, 60])
    assert_same(torch.compile(call, fullgraph=True, backend="aot_eager")(x), call(x), values)


@pytest.mark.parametrize("layout", ["ragged", "padded"])
def test_slices_take_changing_sizes(backend, layout):
    def ends(x):
        return sr.sum(x[1:3]), sr.sum(x[-4:])

    compiled = torch.compile(ends, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (7, 12):
        values, x = changing(layout, rows, backend.torch_device)
        with compiling_only_if(rows == 7):
            assert_same(compiled(x), ends(x), values)


def test_a_batch_from_an_eager_call():
    parts = sr.split(torch.arange(4.0), 2)
    assert torch.compile(lambda x: sr.sum(x) * 2, backend="aot_eager")(parts).tolist() == [2, 10]


def test_an_axis_that_does_not_exist():
    with raises(RuntimeError, "topk: the arguments do not fit the shapes"):
        torch.compile(lambda x: sr.topk(x, 1, 3), fullgraph=True)(torch.ones(3))


def test_bad_input_is_refused_when_the_graph_runs(backend):
    values = torch.ones(4, device=backend.torch_device)
    compiled = torch.compile(
        lambda offsets: sr.sum(sr.Ragged(values, offsets)), fullgraph=True, backend="aot_eager"
    )
    assert compiled(values.new_tensor([0, 1, 4]).long()).tolist() == [1, 3]
    with raises(ValueError, "Ragged: offsets[2] is 1, but must not fall"):
        compiled(values.new_tensor([0, 3, 1]).long())


def test_out_ends_a_graph():
    def accumulate(x):
        return sr.cumsum(x, out=x) * 2

    with raises(RuntimeError, "out= cannot be part of a graph"):
        torch.compile(accumulate, fullgraph=True, backend="aot_eager")(torch.ones(3))
    torch.compiler.reset()
    assert torch.compile(accumulate, backend="aot_eager")(torch.ones(3)).tolist() == [2, 4, 6]


def test_a_numpy_number_ends_a_graph():
    def best(x, k):
        return sr.topk(x, k).values

    with raises(RuntimeError, "a NumPy number cannot be part of a graph"):
        torch.compile(best, fullgraph=True, backend="aot_eager")(torch.ones(2, 3), np.int64(2))
    torch.compiler.reset()
    assert torch.compile(best, backend="aot_eager")(torch.ones(2, 3), np.int64(2)).shape == (2, 2)


def test_a_whole_training_step(backend):
    def train(wrap):
        weights = random_values(backend.torch_device)
        optimizer = AdamW([weights], max_grad_norm=0.5)

        def step():
            optimizer.zero_grad()
            sr.norm(sr.max(sr.softmax(LAYOUTS["ragged"](weights)), empty=0)).backward()
            clip_grad_norm_(weights, 1)
            optimizer.step()

        for run in [wrap(step)] * 3:
            run()
        return weights

    assert torch.equal(train(torch.compile(backend="aot_eager")), train(lambda step: step))


def test_export():
    class Pool(torch.nn.Module):
        def forward(self, values, offsets):
            return sr.mean(sr.Ragged(values, offsets, check=False))

    free = {0: torch.export.Dim.DYNAMIC}
    example = torch.ones(5, requires_grad=True), torch.tensor([0, 2, 5])
    exported = torch.export.export(Pool(), example, dynamic_shapes=(free, free)).module()
    assert exported(torch.arange(7.0), torch.tensor([0, 1, 4, 7])).tolist() == [0, 2, 5]
    with raises(RuntimeError, "no autograd formula"):
        exported(*example).sum().backward()


OF_UNKNOWN_SIZE = {
    "indices": lambda x: sr.take_rows(x, x.offsets[:3] % 2 * 3),
    "a list": lambda x: sr.take_rows(x, [3, 0, 3]),
    "a mask": lambda x: sr.take_rows(x, x.lengths != 2),
    "compress": lambda x: sr.compress(x, x.values[:, 0, 0] > 0),
}


def use_in_every_way(x):
    uses = (
        sr.take(x, sr.argsort(x)),
        sr.index_select(x.values, [1, 1, 0]),
        sr.take_rows(x, x.lengths > 1),
        sr.concat([x, x], 1),
        sr.sum(x[1:].compact()),
    )
    return flattened(uses)


@pytest.mark.parametrize("name", OF_UNKNOWN_SIZE)
def test_sizes_that_depend_on_values(backend, name):
    class Module(torch.nn.Module):
        def forward(self, values, offsets):
            rows = sr.Ragged(values.view(15, 2, 2), offsets, check=False)
            return use_in_every_way(OF_UNKNOWN_SIZE[name](rows))

    values, module = random_values(backend.torch_device), Module()
    example, other = (
        torch.tensor(o, device=values.device) for o in ([1, 4, 4, 6, 13], [0, 3, 5, 5, 15])
    )
    compiled = torch.compile(module, fullgraph=True, backend="aot_eager")
    assert_same(compiled(values, example), module(values, example), values)
    exported = torch.export.export(module, (values.detach(), example)).module()
    assert torch.equal(exported(values.detach(), other), module(values, other))


def test_export_names_what_it_cannot_trace():
    class Lengths(torch.nn.Module):
        def forward(self, values):
            return sr.Batch([values]).lengths

    with raises(RuntimeError, "Batch.lengths: the tensors are being traced"):
        torch.export.export(Lengths(), (torch.ones(3),))
