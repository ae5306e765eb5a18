"""The paths that a small GPU takes give the bits of a large one's."""

import numpy as np
import pytest
import torch

import serried as sr
from backends import Backend, to_numpy
from samples import offsets_of

pytestmark = pytest.mark.gpu
GPU = Backend("gpu")
CHUNK, HELD = sr.debug.tuning()["chunk"], sr.debug.tuning()["softmax_held_row"]


@pytest.fixture
def on_both(request):
    """Checks that a call gives one result both ways, and gives that."""

    def run(call):
        results = []
        for small in (True, False):
            sr.debug.act_as_small_gpu(small)
            results.append(to_numpy(call()))
        assert results[0].tobytes() == results[1].tobytes()
        return results[0]

    yield run
    sr.debug.act_as_small_gpu(request.config.getoption("--small-gpu"))


@pytest.mark.sanitize
@pytest.mark.parametrize("operator", [sr.softmax, sr.log_softmax])
@pytest.mark.parametrize(("dtype", "features"), [("f4", 1), ("f4", 2), ("f2", 3), ("f8", 4)])
def test_softmax_without_waits_for_later_tiles(on_both, operator, dtype, features):
    lengths = [5, HELD, 0, CHUNK + 1, 9 * CHUNK, 3, HELD + 1, HELD - 1, 2 * CHUNK, 7]
    offsets = offsets_of(lengths) + 11
    values = np.random.default_rng(0).standard_normal((offsets[-1], features)).astype(dtype)
    parts = torch.from_numpy(values[11:]).double().split(lengths)
    expected = torch.cat([getattr(part, operator.__name__)(0) for part in parts])

    def in_place():
        rows = sr.Ragged(GPU.put(values), offsets)
        return operator(rows, out=rows).values[11:]

    np.testing.assert_allclose(on_both(in_place), expected, rtol=1e-3, atol=1e-7)


@pytest.mark.parametrize("shape", [(3000, 2 * CHUNK), (700, 5000), (150, HELD), (3, HELD)])
def test_softmax_of_rows_that_the_chip_could_all_hold(on_both, shape):
    x = np.random.default_rng(0).standard_normal(shape, "f4")
    expected = torch.from_numpy(x).double().softmax(1)
    np.testing.assert_allclose(on_both(lambda: sr.softmax(GPU.put(x))), expected, rtol=1e-5)

    lengths = np.random.default_rng(1).integers(1, shape[1], shape[0])
    outside = torch.from_numpy(np.arange(shape[1]) >= lengths[:, None])
    expected = torch.from_numpy(x).double().masked_fill(outside, -np.inf).softmax(1)
    padded = on_both(lambda: sr.softmax(sr.Padded(GPU.put(x), lengths)).data)
    np.testing.assert_allclose(padded, expected, rtol=1e-5)


@pytest.mark.parametrize("k", [257, 4096])
@pytest.mark.parametrize("length", [4096, 150_000])
def test_large_top_k_fits(on_both, k, length):
    x = np.random.default_rng(0).integers(0, 5000, (3, length)).astype("f4")
    expected = np.argsort(-x, kind="stable")[:, :k]
    np.testing.assert_array_equal(on_both(lambda: sr.topk(GPU.put(x), k)[1]), expected)


def test_scratch_without_a_memory_pool(on_both):
    """CuPy's allocator is not used inside a capture."""
    cupy = pytest.importorskip("cupy")
    x = cupy.arange(300_000, dtype="i8")

    def replayed():
        out, stream = cupy.zeros_like(x), cupy.cuda.Stream()
        with stream:
            sr.cumsum(x, out=out)
            stream.begin_capture()
            sr.cumsum(x, reverse=True, out=out)
            stream.end_capture().launch()
        stream.synchronize()
        return torch.from_dlpack(out)

    np.testing.assert_array_equal(on_both(replayed), np.arange(300_000)[::-1].cumsum()[::-1])
