"""What scans, softmax and the filters refuse, and what bad offsets cannot do."""

import itertools

import numpy as np
import pytest

import serried as sr
from backends import to_numpy
from expect import assert_identical, raises
from samples import offsets_of
from views import GuardedOutput


def test_scans_and_softmax(ones, zeros):
    rows, room = sr.Ragged(ones(4), [0, 1, 4]), zeros(5)
    for call, kind, text in (
        (
            lambda: sr.softmax(ones(3, dtype="i4")),
            TypeError,
            "softmax: x has dtype int32, but must be float16",
        ),
        (
            lambda: sr.cumsum(ones(3, dtype="c8")),
            TypeError,
            "cumsum: x has dtype complex64, which cannot be scanned",
        ),
        (lambda: sr.cumprod(ones(3), dtype="complex64"), TypeError, "cumprod: dtype is complex64"),
        (lambda: sr.cumsum([ones(2), ones(2, dtype="f8")]), TypeError, "x[1] has dtype float64"),
        (lambda: sr.cummin(ones(3), 1), ValueError, "cummin: axis is 1, but x has 1 axis"),
        (
            lambda: sr.log_softmax(rows, 0),
            ValueError,
            "log_softmax: axis is 0, but only a dense tensor",
        ),
        (
            lambda: sr.cummax(ones(3), reverse="yes"),
            TypeError,
            "reverse is 'yes', but must be True or False",
        ),
        (
            lambda: sr.cumsum(ones(3), out=zeros(4)),
            ValueError,
            "out has shape (4,), but must have (3,)",
        ),
        (
            lambda: sr.cumsum(ones(3), out=zeros(3, dtype="f8")),
            TypeError,
            "out has dtype float64, but the result has float32",
        ),
        (
            lambda: sr.softmax(rows, out=zeros(4)),
            TypeError,
            "out is a dense tensor, but x is a Ragged",
        ),
        (lambda: sr.cumsum(room[:4], out=room[1:]), ValueError, "cumsum: out overlaps x"),
        (
            lambda: sr.softmax([room[:2], room[2:4]], out=[room[2:4], room[:2]]),
            ValueError,
            "overlaps x[",
        ),
    ):
        with raises(kind, text):
            call()


def test_filters(ones, zeros):
    rows, mask = sr.Ragged(ones(4, 2), [0, 1, 4]), ones(4, dtype="?")
    short = sr.Ragged(zeros(3, 2), zeros(3, dtype="i8"))
    for call, kind, text in (
        (
            lambda: sr.compress(rows, mask[:3]),
            ValueError,
            "compress: mask has shape (3,), but must have (4,)",
        ),
        (
            lambda: sr.compress(rows, ones(4, 2, dtype="?")),
            ValueError,
            "mask has shape (4, 2), but must have (4,)",
        ),
        (
            lambda: sr.compress(ones(2, 4), mask),
            ValueError,
            "mask has shape (4,), but must have (2, 4)",
        ),
        (lambda: sr.compress(rows, ones(4)), TypeError, "mask has dtype float32, but must be bool"),
        (
            lambda: sr.compress(rows, sr.Ragged(mask, [0, 4])),
            ValueError,
            "mask has 1 rows, but x has 2",
        ),
        (
            lambda: sr.compress([ones(3)], [mask]),
            ValueError,
            "mask[0] has shape (4,), but x[0] has (3,)",
        ),
        (
            lambda: sr.compress(rows, mask, out=short),
            ValueError,
            "out has shape (3, 2), but the result has (4, 2)",
        ),
        (lambda: sr.compress(rows, mask, out=rows), ValueError, "out overlaps values"),
        (
            lambda: sr.expand(ones(3), rows),
            ValueError,
            "expand: per_row has shape (3,), but the rows need (2,)",
        ),
        (lambda: sr.expand(ones(), rows), ValueError, "per_row has shape ()"),
        (
            lambda: sr.expand(ones(4), ones(3, 4)),
            ValueError,
            "per_row has shape (4,), but needs one entry for each row along axis 1",
        ),
        (
            lambda: sr.expand(ones(1, 2), [ones(3)]),
            ValueError,
            "per_row has shape (1, 2), but the rows need (1,)",
        ),
        (
            lambda: sr.take_rows(rows, mask),
            ValueError,
            "take_rows: the mask has 4 entries, but x has 2 rows",
        ),
        (lambda: sr.take_rows(rows, [0, 2]), ValueError, "indices[1] is 2, but x has 2 rows"),
        (
            lambda: sr.take_rows(rows, [0.5]),
            TypeError,
            "has dtype float64, but must be bool, int32 or int64",
        ),
        (lambda: sr.take_rows(rows, [[0]]), ValueError, "has shape (1, 1), but must have one axis"),
        (lambda: sr.take_rows(rows, 1), TypeError, "take_rows: mask_or_indices is 1"),
        (lambda: sr.take_rows(rows, [0], max_size=-1), ValueError, "max_size is -1"),
    ):
        with raises(kind, text):
            call()


def bad_offsets(rng, size):
    yield rng.integers(-2000, size + 2000, 300)
    yield rng.integers(0, size, 5)
    for _ in range(4):
        # Nearly right, so that tiles do wait for each other.
        offsets = offsets_of(rng.integers(0, 3000, 30) * rng.choice([1, 1, 1, 15], 30)) * 2 // 3
        offsets[rng.integers(0, 31, 2)] = rng.integers(0, size, 2)
        yield offsets


@pytest.mark.sanitize
@pytest.mark.parametrize("features", [(), (8,)], ids=str)
def test_bad_offsets_neither_hang_nor_touch_anything_else(backend, ones, features):
    size, rng = 130_000, np.random.default_rng(0)
    values, mask = ones(size, *features), ones(size, dtype="?")
    huge = backend.put(np.full((size, *features), 3e38, "f4"))
    for offsets, reverse in zip(bad_offsets(rng, size), itertools.cycle([False, True])):
        x = sr.Ragged(values, backend.put(offsets), check=False)
        guarded = GuardedOutput(backend.put, np.zeros((size, *features), "f4"), "shifted")
        out = sr.Ragged(guarded.array, backend.put(np.zeros_like(offsets)))
        sr.cumsum(x, reverse=reverse, out=out)
        sr.cumsum(sr.Ragged(huge, x.offsets, check=False), reverse=reverse, out=out)
        sr.softmax(x, out=out)
        sr.expand(ones(len(x), *features), x, out=out)
        sr.compress(x, mask, out=out)
        sr.take_rows(x, mask[: len(x)], out=out)
        assert_identical(to_numpy(guarded.room)[[0, -1]], guarded.expected_room[[0, -1]])


@pytest.mark.sanitize
def test_a_tiles_last_row_that_starts_before_it_does_not_hang(backend, ones):
    x = sr.Ragged(ones(4000, 16), [0, 4000])
    bad = sr.Ragged(
        x.values, backend.put(np.array([0, 1000, 1600, 0, 0] + [4000] * 30)), check=False
    )
    sr.cumsum(bad)
    sr.softmax(bad)
    assert (to_numpy(sr.cumsum(x).values)[-1] == 4000).all()
