"""Arrow list arrays, in and out."""

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16, DTYPES
from expect import assert_all_identical, raises
from processes import run_python
from samples import random_rows

pa = pytest.importorskip("pyarrow")

ROWS = [[1, 2], [], [3], [4, 5, 6], []]
KINDS = [pa.list_, pa.large_list]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("chosen", [slice(None), slice(2, 4), slice(1, 2), slice(3, 3)])
def test_a_list_array_is_viewed(kind, chosen):
    array = pa.array(ROWS, kind(pa.int16()))[chosen]
    for given in (array, pa.chunked_array([array[:0], array])):
        rows = sr.Ragged.from_arrow(given)
        assert rows.tolist() == ROWS[chosen]
        assert rows.values.dtype == np.int16
        assert len(rows.values) == sum(map(len, ROWS[chosen]))
        assert rows.to_arrow().equals(array)
        if any(ROWS[chosen]):
            assert np.shares_memory(rows.values, array.values.to_numpy())
            assert np.shares_memory(rows.offsets, array.offsets.to_numpy()) == (not array.offset)
            assert not rows.values.flags.writeable


@pytest.mark.parametrize("kind", KINDS)
def test_chunks_are_joined(kind):
    array = pa.array(ROWS, kind(pa.float32()))
    rows = sr.Ragged.from_arrow(pa.chunked_array([array[2:], array[:0], array[1:2], array[:3]]))
    assert rows.tolist() == ROWS[2:] + ROWS[1:2] + ROWS[:3]
    assert len(rows.buffer) == 7
    assert len(sr.Ragged.from_arrow(pa.chunked_array([], array.type))) == 0


def test_other_producers():
    pytest.importorskip("pyarrow", "16")
    assert sr.Ragged.from_arrow(pytest.importorskip("polars").Series(ROWS)).tolist() == ROWS


def test_fixed_sizes():
    pairs = pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.int8(), 2))[1:]
    assert sr.Ragged.from_arrow(pairs).tolist() == [[3, 4], [5, 6]]
    nested = pa.ListArray.from_arrays([0, 0, 1, 2], pairs)
    assert sr.Ragged.from_arrow(nested).tolist() == [[], [[3, 4]], [[5, 6]]]


@pytest.mark.parametrize("features", [(), (2, 3)])
@pytest.mark.parametrize("dtype", [dtype for dtype in DTYPES if dtype != BFLOAT16], ids=str)
def test_there_and_back(backend, dtype, features):
    rows = random_rows([3, 0, 11], dtype, 0, features)
    array = backend.rows("ragged", rows).to_arrow()
    array.validate(full=True)
    assert array.to_pylist() == [row.tolist() for row in rows]
    assert_all_identical(sr.Ragged.from_arrow(array[1:]), rows[1:])


def test_to_arrow_shares_what_it_can():
    values = np.float32([1, np.nan, 3, 4])
    array = sr.Ragged(values, [0, 1, 4]).to_arrow()
    assert np.shares_memory(array.values.to_numpy(), values)
    assert array.values.null_count == 0
    strided = sr.Ragged(values[::-2], np.int32([0, 9, 1])[::2]).to_arrow()
    assert (strided.type, strided.to_pylist()) == (pa.list_(pa.float32()), [[4]])


@pytest.mark.parametrize(
    ("rows", "text"),
    [
        ([[1], [], None, [2]], "row 2 is null"),
        ([[1], [], [], [2, None], [None]], "row 3 holds a null"),
        ([[], [], [None]], "row 2 holds a null"),
    ],
)
def test_a_null_is_refused_by_its_row(rows, text):
    array = pa.array([[None], None, *rows], pa.list_(pa.int8()))[2:]
    for given in (array, pa.chunked_array([array[:1], array[1:]])):
        with raises(ValueError, f"Ragged.from_arrow: {text}"):
            sr.Ragged.from_arrow(given)
    assert sr.Ragged.from_arrow(array[:2]).tolist() == rows[:2]


@pytest.mark.parametrize("pair", [None, [3, None]])
def test_a_null_among_features(pair):
    array = pa.array([[[1, 2]], [], [[1, 2], pair]], pa.list_(pa.list_(pa.int8(), 2)))
    with raises(ValueError, "row 1 holds a null"):
        sr.Ragged.from_arrow(array[1:])


@pytest.mark.parametrize("kind", KINDS)
def test_nulls_are_dropped_or_filled(kind):
    array = pa.array([[None], [100, 100], [100, None, 100], None, [None]], kind(pa.int8()))[1:]
    for given in (array, pa.chunked_array([array[:2], array[2:]])):
        dropped = sr.Ragged.from_arrow(given, nulls="drop")
        assert (dropped.values.dtype, sr.sum(dropped).tolist()) == (np.int8, [200, 200, 0, 0])
        assert sr.Ragged.from_arrow(given, -1).tolist() == [[100, 100], [100, -1, 100], [], [-1]]
    for nulls in (0.5, 128, np.nan):
        with raises(ValueError, f"nulls is {nulls}, which int8 cannot hold"):
            sr.Ragged.from_arrow(array, nulls)
    with raises(ValueError, "nulls is 'skip', but must be 'raise', 'drop' or a number"):
        sr.Ragged.from_arrow(array, "skip")


def test_nulls_in_other_types():
    def read(array, nulls):
        return sr.Ragged.from_arrow(array, nulls).tolist()

    assert read(pa.array([[2**62 + 1, None]]), 2**62 + 3) == [[2**62 + 1, 2**62 + 3]]
    assert read(pa.array([[False, None]]), True) == [[False, True]]
    assert read(pa.array([[], [None]]), 0.5) == [[], [0.5]]
    over_values = pa.ListArray.from_arrays([0, 2, 3], [1, 2, 3], mask=pa.array([True, False]))
    assert read(over_values, 0) == [[], [3]]
    assert read(pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), "drop") == [[1, 2], []]
    pairs = pa.array([[[1, 2], None], [[3, None]]], pa.list_(pa.list_(pa.int8(), 2)))
    assert read(pairs, 9) == [[[1, 2], [9, 9]], [[3, 9]]]
    assert read(pairs[:1], "drop") == [[[1, 2]]]
    with raises(ValueError, "row 1 holds a null; one feature cannot be dropped"):
        read(pairs, "drop")


def test_awkwards_extension_types():
    ak = pytest.importorskip("awkward")
    pytest.importorskip("pyarrow", "17")  # for Awkward's sake
    assert sr.Ragged.from_arrow(ak.to_arrow(ak.Array(ROWS))[1:]).tolist() == ROWS[1:]
    assert sr.Ragged.from_arrow(ak.to_arrow(ak.Array([[1, None], None])), "drop").tolist() == [
        [1],
        [],
    ]
    pairs = ak.unflatten(np.arange(6).reshape(3, 2), [1, 2])
    assert sr.Ragged.from_arrow(ak.to_arrow(pairs)).tolist() == pairs.to_list()


def test_what_has_no_counterpart():
    for array in (pa.array([1]), pa.array([["a"]]), pa.array([[[1]]])):
        with raises(TypeError, f"Ragged.from_arrow: list_array has type {array.type}, but must"):
            sr.Ragged.from_arrow(array)
    with raises(TypeError, "Ragged.from_arrow: list_array has type list, not an Arrow array"):
        sr.Ragged.from_arrow(ROWS)
    with raises(TypeError, "Ragged.to_arrow: values has dtype bfloat16, which Arrow lacks"):
        sr.Ragged(np.ones(1, BFLOAT16), [0, 1]).to_arrow()
    with raises(ValueError, "offsets[1] is 9, but values has length 1"):
        sr.Ragged(np.ones(1), [0, 9, 1], check=False).to_arrow()


def test_pyarrow_is_optional():
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import serried as sr
        rows = sr.Ragged.from_list([[1]]).to_padded().to_ragged()
        try:
            rows.to_arrow()
        except ImportError as error:
            print(rows.tolist(), error.name)
    """
    assert run_python(code) == "[[1]] pyarrow"
