"""To and from PyTorch's jagged tensors."""

import numpy as np
import pytest
import torch
from torch.autograd import grad

import serried as sr
from expect import raises


def jagged(rows):
    return torch.nested.as_nested_tensor(rows, layout=torch.jagged)


def test_there_and_back_with_gradients(backend):
    values = torch.randn(5, 2, device=backend.torch_device, requires_grad=True)
    rows = values.split([2, 0, 3])
    nested = jagged(rows)
    packed = sr.Ragged.from_nested(nested)
    assert packed.tolist() == [row.tolist() for row in rows]
    assert packed.values.data_ptr() == nested.values().data_ptr()

    weighted = (sr.softmax(packed).to_nested() * nested).values()
    expected = torch.cat([row.softmax(0) * row for row in rows])
    torch.testing.assert_close(weighted, expected)
    gradients = [grad(y.sum(), values, retain_graph=True)[0] for y in (weighted, expected)]
    torch.testing.assert_close(*gradients)


def test_values_outside_the_rows_are_cut_off(backend):
    rows = sr.Ragged(torch.arange(7.0, device=backend.torch_device), [1, 3, 3, 6])
    for x in (rows, rows[1:], sr.topk(rows, 2).values):
        assert [row.tolist() for row in x.to_nested().unbind()] == x.tolist()


@pytest.mark.parametrize("check", [True, False])
def test_compiled(backend, check):
    def normalise(nested):
        return sr.softmax(sr.Ragged.from_nested(nested)).to_nested(check=check)

    torch.compiler.reset()
    compiled = torch.compile(normalise, fullgraph=True, backend="aot_eager")
    nested = jagged(torch.ones(6, 3, device=backend.torch_device).split([2, 4]))
    assert compiled(nested).values()[:, 0].tolist() == [0.5] * 2 + [0.25] * 4


def test_what_does_not_convert():
    nested = jagged([torch.ones(2, 3), torch.ones(1, 3)])
    gaps = torch.nested.narrow(torch.ones(2, 4), 1, 0, torch.tensor([1, 2]), layout=torch.jagged)
    for given, kind, text in (
        (torch.ones(2), TypeError, "nested has layout torch.strided, but must be a jagged"),
        ([1], TypeError, "nested has type list"),
        (nested.transpose(1, 2), ValueError, "the ragged axis is 2, but must be 1"),
        (gaps, ValueError, "nested has gaps between its rows"),
    ):
        with raises(kind, f"Ragged.from_nested: {text}"):
            sr.Ragged.from_nested(given)
    with raises(TypeError, "Ragged.to_nested: values has type ndarray"):
        sr.Ragged(np.ones(2), [0, 2]).to_nested()
    with raises(TypeError, "sum: x is a nested tensor; pass Ragged.from_nested of it"):
        sr.sum(nested)
