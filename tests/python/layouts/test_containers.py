"""Columns work as their NumPy arrays do, and no container's labels are taken for data."""

from collections import Counter

import numpy as np
import pytest
import torch

import serried as sr
from expect import raises

pd = pytest.importorskip("pandas")
VALUES = np.arange(6.0)


@pytest.fixture(params=["pandas", "polars"])
def tables(request):
    return pytest.importorskip(request.param)


@pytest.mark.parametrize(
    "build",
    [
        lambda given: sr.Ragged(VALUES, given),
        lambda given: sr.Ragged.from_lengths(VALUES, given),
        lambda given: sr.Ragged.from_row_ids(VALUES[:2], given, 3),
        lambda given: sr.Padded(VALUES.reshape(2, 3), given),
        sr.Ragged.from_list,
        lambda given: sr.take_rows(VALUES.reshape(3, 2), given),
        lambda given: sr.index_select(VALUES, given),
        lambda given: sr.topk(VALUES.reshape(2, 3), given),
        lambda given: sr.split(VALUES[:2], given),
        sr.sum,
    ],
)
def test_labels_are_no_data(build, tables):
    frame = (
        pd.DataFrame({0: [1, 1], 2: [1, 1]}) if tables is pd else tables.DataFrame({"a": [0, 2]})
    )
    for given in (Counter([0, 0, 2, 2, 2, 2]), {0, 2}, frame):
        with pytest.raises(TypeError):
            build(given)


def test_mappings_and_frames_as_rows(tables):
    frame = tables.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]})
    rows = sr.Ragged.from_list([frame, frame[:0], frame[:1]])
    assert rows.tolist() == [[[1, 4], [2, 5], [3, 6]], [], [[1, 4]]]
    assert sr.Ragged.from_list([frame["a"], [7]]).tolist() == [[1, 2, 3], [7]]
    with raises(TypeError, "Ragged.from_list: nested[1] is a dict, which would give its keys"):
        sr.Ragged.from_list([[1], {2: 3}])
    with raises(TypeError, "Batch: tensors is a dict, which would give its keys"):
        sr.Batch({torch.ones(1): 2})
    with raises(TypeError, "Batch: tensors is a DataFrame; pass a column of it"):
        sr.Batch(frame)
    assert sr.Ragged.from_lengths(
        VALUES, Counter([0, 0, 2, 2, 2, 2]).values()
    ).lengths.tolist() == [2, 4]


def test_a_mask_at_any_depth_is_noticed():
    with raises(TypeError, "nested holds a masked array"):
        sr.Ragged.from_list([[[np.ma.masked_array([1, 2], [0, 1])]]])


def test_columns_are_read_by_position():
    values, lengths = pd.Series([1.0, 2.0, 4.0], [7, 2, 0]), pd.Series([2, 1], [1, 0])
    rows = sr.Ragged.from_lengths(values, lengths)
    assert (rows.tolist(), rows[1].tolist()) == ([[1, 2], [4]], [4])
    assert sr.Batch([values]).tolist() == [[1, 2, 4]]
    assert sr.split(values, lengths).tolist() == [[1, 2], [4]]
    assert sr.take_rows(rows, lengths < 2).tolist() == [[4]]


def test_nulls_are_no_numbers():
    pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")
    for column in (pl.Series([1, None]), pa.array([1, None]), pd.Series([1, None], dtype="Int64")):
        for call in (sr.sum, lambda x: sr.Ragged(x, [0, 2]), lambda x: sr.Ragged.from_list([x])):
            with raises(TypeError, "a column holds nulls"):
                call(column)
    with raises(TypeError, "a column holds nulls"):
        sr.Ragged.from_list(pl.Series([[1, None], [3]]), "int64")
    assert sr.sum(pd.Series([1, np.nan]), skip_nan=True) == 1


def test_an_awkward_array_is_no_column_whatever_its_sizes():
    ak, pa = pytest.importorskip("awkward"), pytest.importorskip("pyarrow")
    for nested in ([[1, 2], [3, 4]], [[1, 2], [3]]):
        assert sr.Ragged.from_list(ak.Array(nested)).tolist() == nested
        with pytest.raises(TypeError):
            sr.sum(ak.Array(nested))
    for sizes in (ak.Array([2, 1]), pa.array([2, 1])):
        assert sr.split(VALUES[:3], sizes).tolist() == [[0, 1], [2]]


def test_the_lengths_that_polars_counts():
    lists = pytest.importorskip("polars").Series([[1, 2], [3]])
    assert sr.sum(sr.Ragged.from_lengths(lists.explode(), lists.list.len())).tolist() == [3, 3]


def test_columns_of_indices_have_gradients_too(tables):
    x = torch.ones(3, requires_grad=True)
    (sr.index_select(x, tables.Series([2, 2])) + sr.take(x, tables.Series([0, 2]))).sum().backward()
    assert x.grad.tolist() == [1, 0, 3]


class Wrapper(torch.Tensor):
    """As PyG's EdgeIndex and DTensor are, it is a tensor without memory."""

    @staticmethod
    def __new__(cls, inner):
        options = {"dtype": inner.dtype, "device": inner.device, "strides": inner.stride()}
        made = torch.Tensor._make_wrapper_subclass(
            cls, inner.shape, storage_offset=inner.storage_offset(), **options
        )
        made.inner = inner
        return made

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        return function(*(getattr(each, "inner", each) for each in arguments), **keywords or {})


class Index(Wrapper):
    def as_tensor(self):
        return self.inner


def test_tensor_subclasses_work_or_are_named(backend):
    edges = torch.tensor([[0, 0, 1], [2, 0, 3]], device=backend.torch_device)
    x = torch.arange(4.0, device=edges.device)
    assert sr.take(x, Index(edges[1])).tolist() == [2, 0, 3]
    assert sr.Ragged.from_row_ids(x[:3], Index(edges[0]), 2).tolist() == [[0, 1], [2]]
    assert sr.sum(sr.Batch([Index(edges[1])])).tolist() == [5]
    for call in (
        sr.sum,
        lambda t: sr.take(x, t),
        lambda t: sr.Ragged(x, t),
        lambda t: sr.Batch([t]),
    ):
        with raises(TypeError, "is a Wrapper, a subclass without memory of its own"):
            call(Wrapper(edges[1]))


@pytest.mark.gpu
def test_pygs_edge_index():
    edges = pytest.importorskip("torch_geometric").EdgeIndex([[0, 0, 1], [2, 0, 2]], device="cuda")
    x = torch.arange(3.0, device="cuda", requires_grad=True)
    sums = sr.sum(sr.Ragged.from_row_ids(sr.index_select(x, edges[1]), edges[0], 2))
    sums.sum().backward()
    assert (sums.tolist(), x.grad.tolist()) == ([2, 2], [1, 0, 2])
