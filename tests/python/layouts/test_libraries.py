"""CuPy and JAX arrays, in and out."""

import os

import numpy as np
import pytest
import torch

import serried as sr
from backends import BFLOAT16, DTYPES, to_numpy
from expect import assert_all_identical, assert_identical
from reference import assert_same_bits
from samples import random_values
from views import GuardedOutput, viewed

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def to_jax(jax, backend):
    platform = "cuda" if backend.is_gpu else "cpu"
    if backend.is_gpu and jax.default_backend() == "cpu":
        pytest.skip("needs JAX with CUDA")
    return lambda array: jax.device_put(array, jax.devices(platform)[0])


def each_layout(put, matrix):
    flat, lengths = put(matrix.ravel()), [matrix.shape[1]] * len(matrix)
    yield put(matrix), 1
    yield sr.Ragged.from_lengths(flat, put(np.int32(lengths))), None
    yield sr.Ragged(flat, np.cumsum([0, *lengths])), None
    yield sr.Padded(put(matrix), lengths), None
    yield [put(row) for row in matrix], None


@pytest.mark.gpu
def test_cupy(cupy):
    for dtype in (dtype for dtype in DTYPES if dtype != BFLOAT16):
        matrix = random_values((3, 20_000), dtype)
        for x, axis in each_layout(cupy.asarray, matrix):
            result = sr.max(x, axis)
            assert isinstance(result, cupy.ndarray)
            assert_same_bits(to_numpy(result), matrix.max(1))
    assert sr.sum(cupy.ones(3), dtype=cupy.float32).dtype == cupy.float32


@pytest.mark.gpu
def test_cupy_negative_strides(cupy):
    matrix = random_values((3000, 40), "float32")
    for axis in (0, 1, None):
        result = sr.sum(cupy.asarray(matrix)[::-1, ::-1], axis)
        assert_same_bits(to_numpy(result), sr.sum(matrix[::-1, ::-1].copy(), axis))


@pytest.mark.gpu
def test_cupy_stream_and_capture(cupy):
    with cupy.cuda.Stream(non_blocking=True) as stream:
        values, out = cupy.ones(100_000, "f4"), cupy.zeros((), "f4")
        stream.begin_capture()
        sr.sum(values, out=out)
        graph = stream.end_capture()
        bystanders = [cupy.zeros(size, "u1") for size in range(256, 8192, 256)]
        values *= 2
        graph.launch()
        assert out.item() == 200_000
        assert not any(array.get().any() for array in bystanders)


@pytest.mark.gpu
def test_a_full_gpu_raises_memory_error(cupy):
    for x in (torch.ones(1).cuda().expand(2**40, 2), cupy.broadcast_to(cupy.ones(1), (2**40, 2))):
        with pytest.raises(MemoryError, match=r"^sum: "):
            sr.sum(x, 1)
        assert sr.sum(x[:2], 1).tolist() == [2, 2]


@pytest.mark.gpu
def test_two_libraries_on_a_gpu_are_refused(cupy):
    with pytest.raises(TypeError, match=r"x\[1\] is a CuPy array among PyTorch arrays"):
        sr.sum([torch.ones(1).cuda(), cupy.ones(1)])


def test_jax_scans_and_filters(to_jax):
    x = sr.Ragged(to_jax(np.arange(5, dtype="i4")), [0, 2, 5])
    assert sr.cumsum(x).tolist() == [[0, 1], [2, 5, 9]]
    assert sr.compress(x, x.values > 0).tolist() == [[1], [2, 3, 4]]
    assert repr(sr.take_rows(x, x.lengths > 2)).startswith("Ragged([[2, 3, 4]], rows=1")


def test_jax(jax, to_jax):
    for dtype in (BFLOAT16, "float32", "int32", "bool"):
        matrix = random_values((3, 20_000), dtype)
        for x, axis in each_layout(to_jax, matrix):
            result = sr.max(x, axis)
            assert isinstance(result, jax.Array)
            assert result.devices() == to_jax(matrix).devices()
            assert_same_bits(to_numpy(result), matrix.max(1))


def test_jax_results_are_32_bit_without_x64(jax, to_jax):
    x = to_jax(np.int32([1, 4, 2]))
    results = sr.stats(x, ("sum", "argmax", "mean"))
    assert [str(result.dtype) for result in results] == ["int32", "int32", "float32"]
    assert [result.item() for result in results] == [7, 1, np.float32(7 / 3)]
    assert sr.Ragged(x, [0, 1, 3]).row_ids().tolist() == [0, 1, 1]
    with (jax if hasattr(jax, "enable_x64") else jax.experimental).enable_x64(True):
        assert sr.sum(x).dtype == np.int64


def test_jax_results_share_no_buffer(jax, to_jax):
    for axis in (None, 0):
        results = [sr.sum(to_jax(np.full((1, 1), n, "f4")), axis) for n in (1, 2)]
        (device,) = results[0].devices()
        zeros = jax.numpy.zeros(results[0].shape, "f4", device=device)
        assert [result.item() for result in (*results, zeros)] == [1, 2, 0]


def test_jax_arrays_are_inputs_only(jax):
    with pytest.raises(ValueError, match="sum: out is read-only"):
        sr.sum(jax.numpy.ones(3), out=jax.numpy.ones(()))


def check_copies(put, array_type):
    matrix = random_values((40, 50), "float32")
    x = put(matrix)
    rows = sr.Ragged(x, [0, 10, 40])
    results = [
        sr.cast(x, "float32"),
        sr.concat(sr.split(x, [7, -1], 1), 1),
        sr.stack(list(sr.cast(sr.unstack(x), "float32", scale=[1] * 40))),
        rows.to_padded().to_ragged().values,
        sr.concat([rows[:1], rows[1:]]).values,
    ]
    for result in results:
        assert isinstance(result, array_type)
        assert_same_bits(to_numpy(result), matrix)


@pytest.mark.gpu
def test_cupy_copies(cupy):
    check_copies(cupy.asarray, cupy.ndarray)


def test_jax_copies(jax, to_jax):
    check_copies(to_jax, jax.Array)
    x = to_jax(np.float32([1.5, 3e10]))
    assert_same_bits(to_numpy(sr.cast(x, "int64")), np.int32([2, 2**31 - 1]))
    with pytest.raises(ValueError, match=r"out\[0\] is read-only"):
        sr.cast([x], out=[to_jax(np.float32([0, 0]))])


@pytest.mark.parametrize("shape", [(5000,), (300, 7), (40, 200), (3, 33, 35)])
def test_reversed_copies(backend, shape):
    put = pytest.importorskip("cupy").asarray if backend.is_gpu else np.asarray
    x = random_values(shape, "float32")
    for axis in range(len(shape)):
        out = GuardedOutput(put, np.concatenate([x, x], axis), "reversed")
        sr.concat([viewed(put, x, "reversed"), put(x)], axis, out=out.array)
        assert_identical(out.room, out.expected_room)
        assert_all_identical(sr.split(out.array, 2, axis), [x, x])
    assert_identical(sr.cast(put(x)[::-1], "float32"), x[::-1])


def check_selections(put, array_type):
    rows = sr.Ragged(put(np.float32([1, 3, 2, 5])), [0, 3, 4])
    values, indices = sr.topk(rows, [2, 1])
    assert isinstance(values.buffer, array_type)
    assert (values.tolist(), indices.tolist()) == ([[3, 2], [5]], [[1, 2], [0]])
    assert sr.put(values, indices, rows).tolist() == [[0, 3, 2], [5]]
    assert sr.topk_mask(list(rows), 1).tolist() == [[0, 1, 0], [1]]
    assert sr.take(rows, sr.argsort(rows)).tolist() == [[1, 2, 3], [5]]


@pytest.mark.gpu
def test_cupy_selections(cupy):
    check_selections(cupy.asarray, cupy.ndarray)
    assert sr.argsort(cupy.arange(20_000.0)[::-1]).tolist() == list(range(20_000))[::-1]


def test_jax_selections(jax, to_jax):
    check_selections(to_jax, jax.Array)
