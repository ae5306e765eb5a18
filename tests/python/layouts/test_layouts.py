"""The layout classes' constructors and accessors."""

import copy
import gc
import pickle
from collections.abc import Sequence

import numpy as np
import pytest
import torch

import serried as sr
from backends import BFLOAT16, LAYOUTS, to_numpy
from samples import offsets_of

ROWS = [[1.5, 2.0], [], [3.0, 4.0, 5.0], []]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_is_a_sequence_of_rows(backend, layout):
    x = backend.rows(layout, [np.float32(row) for row in ROWS])
    assert len(x) == 4
    assert x.tolist() == [row.tolist() for row in x] == ROWS
    assert x.lengths.tolist() == [2, 0, 3, 0]
    assert type(x.lengths) is type(x[0])
    assert x[2].tolist() == x[-2].tolist() == x[np.int64(2)].tolist() == ROWS[2]
    assert (x[1:3].tolist(), x[3:1].tolist()) == (ROWS[1:3], [])
    assert sr.sum(x[2:]).tolist() == [12, 0]
    for row in (4, -5):
        with pytest.raises(IndexError, match=f"no row {row} among 4"):
            x[row]
    assert repr(x).startswith(f"{type(x).__name__}([[1.5, 2], [], [3, 4, 5], []], rows=4, ")
    assert repr(x).endswith(f"dtype=float32, device={'cuda:0' if backend.is_gpu else 'cpu'})")


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_has_its_own_values(backend, layout, duplicate):
    x = backend.rows(layout, [np.float32(row) for row in ROWS])
    other = duplicate(x)
    x[0][:] = 0
    assert (sr.sum(x).tolist(), sr.sum(other).tolist()) == ([0, 0, 12, 0], [3.5, 0, 12, 0])


def test_a_long_repr_is_cut():
    text = repr(sr.Ragged.from_lengths(np.arange(1_000_000), [1000] * 1000))
    assert text.startswith("Ragged([[0, 1, 2, 3, 4, 5, ...], [1000, ")
    assert text.endswith("...], ...], rows=1000, dtype=int64, device=cpu)")


@pytest.mark.sanitize
@pytest.mark.parametrize("count", [0, 1, 255, 2048, 2049, 70_000, 2_200_000])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_offsets_lengths_and_row_ids_agree(backend, count, dtype):
    rng = np.random.default_rng(count)
    lengths = (rng.integers(0, 9, count) * (rng.random(count) < 0.1)).astype(dtype)
    lengths[count // 2 :][:1] = 5000
    offsets, ids = offsets_of(lengths), np.repeat(np.arange(count, dtype=dtype), lengths)
    values = backend.put(np.zeros(offsets[-1], np.int8))
    for rows in (
        sr.Ragged.from_lengths(values, backend.put(lengths)),
        sr.Ragged.from_lengths(values, lengths),
        sr.Ragged.from_row_ids(values, backend.put(ids), count),
        sr.Ragged.from_row_ids(values, ids, count),
    ):
        np.testing.assert_array_equal(to_numpy(rows.offsets), offsets, strict=True)
    np.testing.assert_array_equal(to_numpy(rows.lengths), lengths)
    np.testing.assert_array_equal(to_numpy(rows.row_ids()), ids)


def test_values_outside_the_rows_have_no_row_id(backend):
    assert backend.ragged(np.ones(7), [2, 2, 4, 5, 5]).row_ids().tolist() == [
        -1,
        -1,
        1,
        1,
        2,
        -1,
        -1,
    ]
    assert sr.Ragged.from_lengths(backend.put(np.ones(3)), [2]).row_ids().tolist() == [0, 0, -1]


def test_from_list():
    rows = sr.Ragged.from_list(ROWS)
    assert (rows.tolist(), rows.values.dtype, rows.offsets.tolist()) == (
        ROWS,
        float,
        [0, 2, 2, 5, 5],
    )
    assert sr.Ragged.from_list([[], [1]]).values.dtype == np.int64
    assert sr.Ragged.from_list(ROWS, dtype=torch.bfloat16).values.dtype == BFLOAT16
    assert sr.sum(sr.Ragged.from_list([[[1, 2], [3, 4]], []])).tolist() == [[4, 6], [0, 0]]
    assert len(sr.Ragged.from_list([])) == 0
    arrays = sr.Ragged.from_list([np.zeros((0, 3), "f4")]).values
    assert (arrays.shape, arrays.dtype) == ((0, 3), np.float32)
    assert sr.Ragged.from_list([np.array([2**53 + 1]), np.array([])]).tolist() == [[2**53 + 1], []]
    assert sr.Ragged.from_list([np.ones((1, 2)).view(np.matrix), []]).tolist() == [[[1, 1]], []]


def test_with_values_shares_the_rows(backend):
    ragged = backend.ragged(np.ones(3), [0, 1, 3])
    other = ragged.with_values(backend.put(np.int8([[1, 2], [3, 4], [5, 6]])))
    assert other.offsets is ragged.offsets
    assert other.tolist() == [[[1, 2]], [[3, 4], [5, 6]]]
    padded = sr.Padded(backend.put(np.ones((2, 2))), [1, 2])
    assert padded.with_values(padded.data * 2).tolist() == [[2], [2, 2]]


def test_a_batch_is_a_sequence_of_its_own_tensors():
    tensors = [np.ones((2, 3)), np.ones(()), np.ones(4)]
    batch = sr.Batch(iter(tensors))
    assert isinstance(batch, Sequence)
    assert batch[0] is tensors[0]
    assert tensors[2] in batch
    assert np.ones(4) not in batch
    for x in (batch, tensors, tuple(tensors), iter(tensors)):
        assert sr.sum(x).tolist() == batch.lengths.tolist() == [6, 1, 4]
    assert sr.Batch([]).lengths.shape == (0,)


def test_a_batch_holds_its_storage(backend):
    tensor = torch.ones(100_000, device=backend.torch_device)
    batch = sr.Batch([tensor])
    tensor.data = torch.zeros(1, device=backend.torch_device)
    gc.collect()
    others = [torch.zeros(100_000, device=backend.torch_device) for _ in range(4)]
    assert sr.sum(batch).tolist() == [100_000]
    assert not sr.any(others).any()


@pytest.mark.parametrize("move", [torch.Tensor.share_memory_, lambda t: t.resize_(1_000_000)])
def test_a_batch_notices_that_host_memory_has_moved(move):
    tensors = [torch.ones(3), torch.ones(1000)]
    batch = sr.Batch(tensors)
    move(tensors[1])
    with pytest.raises(ValueError, match=r"sum: the memory of x\[1\] has moved"):
        sr.sum(batch)
