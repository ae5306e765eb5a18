"""A library that is too old for a feature is named, with the version that is needed."""

import importlib
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import serried as sr
import serried.torch
from expect import raises
from serried._libraries import PyTorch
from serried._versions import is_older


@pytest.mark.parametrize(
    ("found", "wanted", "expected"),
    [
        ("2.9.1+cu128", "2.10", True),
        ("2.10.0", "2.4", False),
        ("2.4.0a0+gitf70bd71", "2.4", False),
        ("0.4.23.dev20240101", "0.4.24", True),
        ("0.4.24", "0.4.24", False),
        ("13.0.0rc1", "13", False),
    ],
)
def test_comparing_versions(found, wanted, expected):
    assert is_older(SimpleNamespace(__version__=found), wanted) == expected


@pytest.mark.parametrize(
    ("name", "type_name", "found", "message"),
    [
        ("torch", "Tensor", "2.2.2", "PyTorch arrays needs torch 2.4"),
        ("cupy", "ndarray", "12.3.0", "CuPy arrays needs cupy 13"),
        ("jax", "Array", "0.4.23", "JAX arrays needs jax 0.4.24"),
    ],
)
def test_arrays_of_an_old_library(monkeypatch, name, type_name, found, message):
    array_type = type(type_name, (), {"shape": (1,), "dtype": "float32"})
    library = SimpleNamespace(__name__=name, __version__=found, **{type_name: array_type})
    monkeypatch.setitem(sys.modules, name, library)
    with raises(RuntimeError, f"{message} or later, but {found} is installed"):
        sr.sum(array_type())


def test_an_old_pytorch_does_not_stop_calls_on_numpy(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(__version__="2.0.1"))
    assert sr.index_select(np.arange(3), [2, 0]).tolist() == [2, 0]


def test_importing_serried_torch(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.3.1")
    with raises(ImportError, "serried.torch needs torch 2.4 or later, but 2.3.1 is installed"):
        importlib.reload(serried.torch)


def test_calls_end_the_graphs_of_an_old_pytorch(monkeypatch):
    monkeypatch.setattr("serried.torch._dynamo._CAN_ADD_NODES", False)
    torch.compiler.reset()
    with raises(RuntimeError, "needs_pytorch_2_8_to_be_in_a_graph"):
        torch.compile(lambda x: sr.sum(x) + 1, fullgraph=True, backend="eager")(torch.ones(3))
    assert torch.compile(lambda x: sr.sum(x) + 1, backend="eager")(torch.ones(3)) == 4
    torch.compiler.reset()


def test_writes_are_marked_one_by_one_where_pytorch_takes_no_list(monkeypatch):
    marked, tensors = [], [torch.ones(1), torch.ones(2)]
    monkeypatch.setattr(torch, "__version__", "2.4.1")
    monkeypatch.setattr(torch._C, "_increment_version", marked.append)
    with torch.inference_mode():
        without_counter = torch.ones(3)
    PyTorch(torch).mark_written([*tensors, without_counter])
    assert list(map(id, marked)) == list(map(id, tensors))


def test_float8_tensors(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1")
    why = PyTorch(torch).why_unreadable(torch.empty(1, dtype=torch.float8_e5m2))
    assert why == "has dtype torch.float8_e5m2, which needs torch 2.10 or later"


def test_arrow_streams(monkeypatch):
    pa = pytest.importorskip("pyarrow")
    monkeypatch.setattr(pa, "__version__", "15.0.2")
    column = type("Column", (), {"__arrow_c_stream__": None})()
    with raises(RuntimeError, "a Column as an Arrow stream needs pyarrow 16 or later, but 15.0.2"):
        sr.Ragged.from_arrow(column)
    assert sr.Ragged.from_arrow(pa.chunked_array([[[1]], [[2, 3]]])).tolist() == [[1], [2, 3]]
