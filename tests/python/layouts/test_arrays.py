"""Arrays go in without a copy, and results come back in the same library."""

import numpy as np
import pytest
import torch

import serried as sr
from backends import DTYPES, to_numpy, to_torch
from reference import assert_same_bits
from samples import random_values


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_torch_tensors_give_what_numpy_arrays_give(dtype):
    values = random_values(100, dtype)
    result = sr.max(sr.Ragged(to_torch(values), [0, 40, 100]))
    assert isinstance(result, torch.Tensor)
    assert_same_bits(to_numpy(result), sr.max(sr.Ragged(values, [0, 40, 100])))


def test_values_and_offsets_are_not_copied(backend):
    values, offsets = backend.put(np.ones(8)), backend.put([0, 3, 8])
    rows = sr.Ragged(values, offsets)
    assert rows.values is values
    assert rows.offsets is offsets
    values[0], offsets[1] = 10, 4
    assert sr.sum(rows).tolist() == [13, 4]


@pytest.mark.parametrize(
    "offsets",
    [[0, 3, 8], (0, np.int8(3), 8), np.int32([8, 3, 0])[::-1], torch.tensor([0, 3, 8])],
    ids=["list", "tuple", "reversed", "tensor"],
)
def test_host_offsets(backend, offsets):
    rows = sr.Ragged(torch.ones(8, device=backend.torch_device), offsets)
    assert len(rows) == 2
    assert sr.sum(rows).tolist() == [3, 5]


@pytest.mark.parametrize("dtype", ["float64", np.float64, np.dtype("f8"), torch.float64, float])
def test_dtype_by_name_or_object(dtype):
    assert sr.sum(sr.Ragged(np.ones(2, "f4"), [0, 2]), dtype=dtype).dtype == np.float64


def test_read_only_and_memory_mapped_values(tmp_path):
    np.save(tmp_path / "values.npy", np.arange(5.0))
    values = np.load(tmp_path / "values.npy", mmap_mode="r")
    assert sr.sum(sr.Ragged(values, [0, 2, 5])).tolist() == [1, 9]


@pytest.mark.parametrize(
    ("make", "kind", "text"),
    [
        (lambda: np.ones(4, ">f4"), TypeError, "byte-swapped"),
        (lambda: np.ma.masked_equal([1, 2, 3, 4], 2), TypeError, "MaskedArray"),
        (lambda: np.ones(4, object), TypeError, "dtype object"),
        (lambda: np.ones(4, "M8[s]"), TypeError, "dtype datetime64"),
        (lambda: np.ones((4,) + (1,) * 16), ValueError, "17 axes, but the limit is 16"),
        (lambda: [1.0, 2.0, 3.0, 4.0], TypeError, "has type list"),
        (lambda: torch.ones(4, dtype=torch.complex64).conj().imag, ValueError, "negated"),
        (lambda: torch.ones(4).to_sparse(), TypeError, "sparse_coo tensor; pass to_dense"),
        (lambda: torch.ones(4, device="meta"), (TypeError, ValueError), "meta"),
    ],
)
def test_arrays_that_would_be_misread_are_refused(make, kind, text):
    with pytest.raises(kind, match=f"Ragged: values .*{text}"):
        sr.Ragged(make(), [0, 4])


def test_autograd_sees_a_write_to_out(backend):
    weight = torch.ones(1, device=backend.torch_device, requires_grad=True)
    saved = torch.ones_like(weight)
    loss = (weight * saved).sum()
    sr.sum(sr.Ragged(torch.ones(4, device=backend.torch_device), [0, 4]), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_inference_mode(backend):
    with torch.inference_mode():
        values = torch.ones(4, device=backend.torch_device)
        assert sr.sum(sr.Ragged(values, [0, 4]), out=values.new_empty(1)).tolist() == [4]
    usual = torch.ones(4, device=backend.torch_device)
    both = sr.Batch([values, usual])
    assert sr.cast(both, scale=2, out=both).tolist() == [[2] * 4] * 2
    assert usual._version == 1
