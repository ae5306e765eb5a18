"""A row's result depends on its values alone, in the order that docs/numerics.md fixes."""

import numpy as np
import pytest
import torch
from hypothesis import example, given

import serried as sr
from backends import FLOATS, LAYOUTS, to_numpy
from reference import assert_same_bits, ordered
from samples import GROUP_LENGTHS, THRESHOLD_LENGTHS, offsets_of, random_values, row_lengths, seeds

MOMENTS_AND_NORMS = [
    ("mean", {}),
    ("var", {}),
    ("var", {"correction": 1}),
    ("std", {}),
    ("norm", {"ord": 1}),
    ("norm", {"ord": 2}),
]


@pytest.fixture
def _restore_subnormals():
    yield
    torch.set_flush_denormal(False)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", ["sum", "prod"])
@given(row_lengths, seeds)
@example(THRESHOLD_LENGTHS, 0)
def test_matches_the_reference_order(backend, name, dtype, lengths, seed):
    offsets = offsets_of(lengths)
    values = random_values(offsets[-1], dtype, seed, around_one=name == "prod")
    assert_same_bits(backend.reduce(name, values, offsets), ordered(name, values, offsets))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("name", "options"), MOMENTS_AND_NORMS, ids=str)
def test_moments_and_norms_match_the_reference_order(backend, name, options, dtype):
    offsets = offsets_of([*THRESHOLD_LENGTHS, *range(3, 70, 5)])
    for center in (0, 100):
        values = (random_values(offsets[-1], "float64") + center).astype(dtype)
        with np.errstate(over="ignore"):  # a long row's norm does not fit in float16
            expected = ordered(name, values, offsets, **options)
        assert_same_bits(backend.reduce(name, values, offsets, **options), expected)


@pytest.mark.parametrize("name", ["mean", "var", "norm"])
def test_moments_and_norms_of_a_row_of_several_groups(backend, name):
    offsets = offsets_of([3, GROUP_LENGTHS[-1]])
    values = random_values(offsets[-1], "float32")
    assert_same_bits(backend.reduce(name, values, offsets), ordered(name, values, offsets))


@pytest.mark.parametrize(
    ("name", "plain"),
    [("mean", np.mean), ("var", np.var), ("std", np.std), ("norm", np.linalg.norm)],
)
def test_the_reference_differs_from_numpy_in_its_last_bits_alone(name, plain):
    rows = random_values((20, 1500), "float64") + 3
    found = ordered(name, rows.ravel(), offsets_of([1500] * 20))
    np.testing.assert_allclose(found, plain(rows, axis=1), rtol=1e-14)
    assert (found != plain(rows, axis=1)).any()


@pytest.mark.sanitize
def test_rows_of_several_groups(backend):
    offsets = offsets_of([3, *GROUP_LENGTHS, 2000])
    values = random_values(offsets[-1], "float32")
    assert_same_bits(backend.reduce("sum", values, offsets), ordered("sum", values, offsets))


def test_the_reference_notices_another_order():
    values = random_values(5000, "float32")
    assert ordered("sum", values, [0, 5000]) != np.cumsum(values)[-1]


@pytest.mark.parametrize("length", [20, 200, 1000, 50_000])
def test_alone_in_a_batch_and_shifted(backend, length):
    row = random_values(length, "float32")
    expected = ordered("sum", row, [0, length])
    for shift in range(8):
        memory = np.concatenate([random_values(shift, "float32", 1), row, row[:9]])
        assert_same_bits(backend.reduce("sum", memory[shift:-9], [0, length]), expected)
        in_a_batch = backend.reduce("sum", memory, offsets_of([0, shift, 0, length, 9]))
        assert_same_bits(in_a_batch[3:4], expected)


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_any_thread_count_and_vector_unit(threads, vector_unit):
    sr.set_num_threads(threads)
    assert (sr.get_num_threads(), sr.debug.vector_units()[0]) == (threads, vector_unit)
    offsets = offsets_of(THRESHOLD_LENGTHS)
    for dtype in FLOATS:
        values = random_values(offsets[-1], dtype)
        assert_same_bits(sr.sum(sr.Ragged(values, offsets)), ordered("sum", values, offsets))
    matrix = random_values((2100, 40), "float32")
    names = ("mean", "var", "norm")
    expected = np.array([ordered(name, matrix, [0, len(matrix)])[0] for name in names])
    assert_same_bits(np.array(sr.stats(matrix, names, 0)), expected)
    assert_same_bits(np.array(sr.stats(matrix.T.copy(), names, 1)), expected)


@pytest.mark.usefixtures("_restore_subnormals")
def test_subnormals_survive_flush_to_zero(backend):
    rows = backend.ragged(np.ones(200_000, np.uint32).view(np.float32), [0, 3, 200_000])
    torch.set_flush_denormal(True)
    assert torch.as_tensor(sr.sum(rows)).view(torch.int32).tolist() == [3, 199_997]


@pytest.mark.parametrize("length", [7, 32, 200, 1000, 1030, 40_000])
@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "norm", "logsumexp"])
def test_every_layout_and_device(backend, name, length):
    matrix = random_values((20, length), "float32") + 100
    reducer, put = getattr(sr, name), backend.put
    columns = matrix.T.copy()
    results = [reducer(backend.rows(layout, list(matrix))) for layout in [*LAYOUTS, "strided list"]]
    results += [
        reducer(put(matrix), 1),
        reducer(put(columns), 0),
        reducer(backend.ragged(columns, [0, length]))[0],
        reducer(put(np.repeat(columns, 2, axis=1)[:, ::2]), 0),
        sr.stats(put(matrix), ("max", name), 1)[1],
    ]
    if length % 2 == 0:
        results.append(reducer(put(matrix.reshape(20, 2, -1).swapaxes(0, 1).copy()), (0, 2)))
    expected = (
        sr.logsumexp(matrix, 1) if name == "logsumexp" else ordered(name, columns, [0, length])[0]
    )
    for result in results:
        assert_same_bits(to_numpy(result), expected)
    assert_same_bits(to_numpy(reducer(put(columns[:, :3].copy()), 0)), expected[:3])


@pytest.mark.parametrize("features", [3, 16])
def test_columns_of_several_groups(backend, features):
    offsets = offsets_of([1, GROUP_LENGTHS[-1], 5000])
    values = random_values((offsets[-1], features), "float32")
    assert_same_bits(backend.reduce("sum", values, offsets), ordered("sum", values, offsets))


def test_a_call_large_enough_for_long_cpu_tiles():
    lengths = np.random.default_rng(0).integers(0, 3000, 12_000)
    offsets = offsets_of(lengths)
    values = random_values(offsets[-1], "float32")
    streamed = sr.sum(sr.Ragged(values, offsets))
    assert_same_bits(streamed[-300:], ordered("sum", values, offsets[-301:]))
    assert_same_bits(streamed, sr.stats(sr.Ragged(values, offsets), ("sum", "any"))[0])
