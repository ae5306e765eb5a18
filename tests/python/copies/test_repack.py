"""From one layout of rows to another, and joins of Ragged inputs."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cast_oracle
import serried as sr
from backends import COMPLEXES, FLOAT8S, to_numpy
from expect import assert_all_identical, assert_identical
from samples import offsets_of, random_rows, row_lengths, seeds
from views import VIEWS, GuardedOutput, random_bits, viewed

features = st.sampled_from([(), (1,), (3,), (2, 4), (0,)])
views = st.sampled_from(VIEWS)
index_dtypes = st.sampled_from([np.int32, np.int64])
short_lengths = st.lists(st.integers(0, 20), max_size=600)
any_lengths = st.one_of(row_lengths, short_lengths)


def ragged_view(backend, lengths, shape, dtype, view, seed, index_dtype=np.int64):
    """A Ragged with values before and after its rows, and those rows."""
    offsets = offsets_of(lengths, 2, index_dtype)
    values = random_bits((offsets[-1] + 3, *shape), dtype, seed)
    x = sr.Ragged(viewed(backend.put, values, view), backend.put(offsets))
    return x, np.split(values, offsets)[1:-1]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@given(any_lengths, features, views, views, index_dtypes)
def test_to_padded_and_back(backend, dtype, lengths, shape, view, out_view, index_dtype):
    x, rows = ragged_view(backend, lengths, shape, dtype, view, 0, index_dtype)
    expected = np.full((len(rows), max(lengths, default=0), *shape), 7, dtype)
    for place, row in zip(expected, rows, strict=True):
        place[: len(row)] = row
    padded = x.to_padded(fill=7)
    assert_identical(padded.data, expected)
    assert_identical(padded.lengths, np.int64(lengths))

    guarded = GuardedOutput(backend.put, expected, out_view)
    out = sr.Padded(guarded.array, backend.put(np.zeros(len(rows), index_dtype)))
    assert x.to_padded(fill=7, out=out) is out
    assert_identical(guarded.room, guarded.expected_room)

    back = out.to_ragged()
    assert_identical(back.offsets, offsets_of(lengths))
    assert_identical(back.values, np.concatenate([np.empty((0, *shape), dtype), *rows]))
    assert len(back.buffer) == len(rows) * expected.shape[1]


def test_a_capacity_pads_or_cuts(backend):
    x = backend.ragged(np.arange(1, 6, dtype="f4"), [0, 1, 1, 5])
    assert x.to_padded(5, -1).data.tolist()[2] == [2, 3, 4, 5, -1]
    cut = x.to_padded(2, check=False)
    assert (cut.data.tolist(), cut.lengths.tolist()) == ([[1, 0], [0, 0], [2, 3]], [1, 0, 2])
    assert x.to_padded(0, check=False).lengths.tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", [np.dtype(bool), *FLOAT8S, *COMPLEXES], ids=str)
def test_the_fill_has_the_dtype(backend, dtype):
    padded = backend.ragged(np.zeros(1, dtype), [0, 1]).to_padded(40, fill=1)
    assert_identical(padded.data, np.array([[0] + [1] * 39]).astype(dtype))


def test_a_bounded_result(backend):
    padded = sr.Padded(backend.put(np.arange(6, dtype="f4").reshape(2, 3)), [1, 2])
    rows = padded.to_ragged()
    assert (len(rows.buffer), rows.values.tolist()) == (6, [0, 3, 4])
    assert rows.row_ids().tolist() == [0, 1, 1, -1, -1, -1]
    for other in (rows.values, rows.buffer):
        assert rows.with_values(other).values.tolist() == [0, 3, 4]
    assert sr.cast(rows, "int16").values.tolist() == [0, 3, 4]

    out = backend.ragged(np.zeros(9, "i2"), np.zeros(3, "i4"))
    assert out.buffer is out.values
    assert padded.to_ragged(out=out) is out
    assert (out.values.tolist(), out.offsets.tolist()) == ([0, 3, 4], [0, 1, 3])


def test_a_batch_becomes_ragged(backend):
    xs = [np.float32([[1, 2], [3, 4]]).T, np.float32([]), np.array(5, "f4")]
    rows = sr.Batch(map(backend.put, xs)).to_ragged()
    assert (rows.values.tolist(), rows.offsets.tolist()) == ([1, 3, 2, 4, 5], [0, 4, 4, 5])
    mixed = sr.Batch([backend.put(xs[0]), backend.put(np.uint8([9]))])
    assert mixed.to_ragged(dtype="float32").tolist() == [[1, 3, 2, 4], [9]]
    assert sr.Batch([]).to_ragged().offsets.tolist() == [0]


@given(st.lists(st.tuples(any_lengths, views, index_dtypes), min_size=1, max_size=4), features)
def test_appending_rows(backend, inputs, shape):
    built = [
        ragged_view(backend, lengths, shape, "float32", view, seed, index_dtype)
        for seed, (lengths, view, index_dtype) in enumerate(inputs)
    ]
    result = sr.concat([x for x, _ in built])
    assert_all_identical(result, [row for _, rows in built for row in rows])
    assert_identical(result.offsets, offsets_of([n for one in inputs for n in one[0]]))
    assert len(result.buffer) == sum(len(x.values) for x, _ in built)


@given(any_lengths, st.lists(views, min_size=1, max_size=4), features, seeds)
def test_joining_row_with_row(backend, lengths, part_views, shape, seed):
    rng = np.random.default_rng(seed)
    built = [
        ragged_view(backend, rng.permutation(np.int64(lengths)), shape, "float32", view, i)
        for i, view in enumerate(part_views)
    ]
    expected = list(map(np.concatenate, zip(*(rows for _, rows in built), strict=True)))
    assert_all_identical(sr.concat([x for x, _ in built], axis=1), expected)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_join_converts_and_takes_out(backend, axis):
    first, second = random_rows([2, 0, 300], "float32"), random_rows([1, 50, 0], "uint8")
    xs = [backend.rows("ragged", first), backend.rows("ragged", second)]
    first, second = ([cast_oracle.cast(row, "f2") for row in rows] for rows in (first, second))
    expected = first + second if axis == 0 else list(map(np.append, first, second))
    assert_all_identical(sr.concat(iter(xs), axis, dtype="float16"), expected)
    out = backend.ragged(np.zeros(400, "f2"), np.zeros(len(expected) + 1, "i4"))
    assert sr.concat(xs, axis, out=out) is out
    assert_identical(out.values, np.concatenate(expected))


def test_a_join_of_many(backend):
    values = backend.put(np.arange(3000, dtype="f4"))
    offsets = backend.put(np.arange(3001))
    xs = [sr.Ragged(values, offsets[i : i + 2], check=False) for i in range(0, 3000, 3)]
    assert sr.concat(xs).tolist() == [[i] for i in range(0, 3000, 3)]
    assert sr.concat(xs, 1).tolist() == [list(range(0, 3000, 3))]


@pytest.mark.sanitize
@pytest.mark.parametrize("seed", range(3))
def test_unchecked_indices_stay_in_their_buffers(backend, seed):
    rng = np.random.default_rng(seed)
    wild = [0, 1, -1, 70_000, 70_001, 2**31, -(2**63), 2**63 - 1]
    indices = np.where(rng.random(700) < 0.2, rng.choice(wild, 700), rng.integers(0, 70_000, 700))
    ones = backend.put(np.ones(70_000, "f4"))
    x = sr.Ragged(ones, backend.put(indices), check=False)
    padded = sr.Padded(ones.reshape(700, 100), x.offsets, check=False)
    for shape, write in (
        (70_000, lambda to: sr.cast(x, scale=[1] * 699, out=x.with_values(to))),
        ((700, 100), lambda to: sr.cast(padded, out=padded.with_values(to))),
        ((699, 9), lambda to: x.to_padded(check=False, out=sr.Padded(to, [0] * 699))),
        (70_000, lambda to: padded.to_ragged(out=sr.Ragged(to, [0] * 701))),
        (140_000, lambda to: sr.concat([x, x], 1, out=sr.Ragged(to, [0] * 700))),
        (140_000, lambda to: sr.concat([x, x], 0, out=sr.Ragged(to, [0] * 1399))),
    ):
        room = backend.put(np.zeros(np.prod(shape) + 2000, "f4"))
        write(room[1000:-1000].reshape(shape))
        written = to_numpy(room)
        assert not written[:1000].any()
        assert not written[-1000:].any()
        assert np.isin(written, [0, 1]).all()
