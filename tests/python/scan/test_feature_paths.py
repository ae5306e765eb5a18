"""A feature's scan or softmax has the bits that it has alone, however it is loaded."""

import numpy as np
import pytest

import serried as sr
from backends import BFLOAT16
from expect import assert_identical, outside_of, rows_in
from samples import CHUNK, LANES, TUNING, around, random_rows

# Rows just past a class of lengths fill a tile's lists, and the others meet every end of a tile.
LENGTHS = [
    *[TUNING["tiny_column"] + 1] * 1300,
    *[TUNING["lower_column"] + 1] * 560,
    *[LANES + 1] * 300,
    *around(TUNING["tiny_column"], TUNING["lower_column"]),
    *around(1, LANES, 9 * LANES, 10 * LANES, TUNING["column_tile"], CHUNK, 2 * CHUNK),
    *[0, 2] * 500,
    *[CHUNK + 1, 3] * 9,
    *[CHUNK, CHUNK - 40] * 3,
    TUNING["softmax_held_row"] + LANES - 1,
    *[LANES + 1] * 40,
    TUNING["softmax_held_row"] + LANES,
    *[LANES + 1] * 130,
]
OPERATORS = {
    "cumsum": sr.cumsum,
    "cummax": lambda x, **out: sr.cummax(x, exclusive=True, reverse=True, **out),
    "softmax": sr.softmax,
    "log_softmax": sr.log_softmax,
}


def check(backend, operator, layout, rows, *, in_place=False):
    alone = [
        np.concatenate(rows_in(operator(backend.rows("ragged", [row[:, f] for row in rows]))))
        for f in range(rows[0].shape[1])
    ]
    x = backend.rows(layout, rows)
    result = operator(x, out=x) if in_place else operator(x)
    assert_identical(np.concatenate(rows_in(result)), np.stack(alone, 1))
    outside = outside_of(result).astype("f8")
    assert np.isnan(outside).all() if in_place else not outside.any()


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("name", "dtype", "features"),
    [
        ("cumsum", BFLOAT16, 40),
        ("cumsum", BFLOAT16, 3),
        ("cumsum", "i1", 6),
        ("cummax", "f2", 4),
        ("cummax", "f8", 9),
        ("softmax", BFLOAT16, 4),
        ("softmax", BFLOAT16, 33),
        ("softmax", "f4", 12),
        ("log_softmax", "f8", 6),
    ],
    ids=str,
)
def test_widths_and_dtypes(backend, name, dtype, features):
    check(backend, OPERATORS[name], "ragged", random_rows(LENGTHS, dtype, 0, (features,)))


@pytest.mark.parametrize("name", ["cumsum", "softmax"])
@pytest.mark.parametrize("features", [2, 3, 20])
def test_in_place_and_padded(backend, name, features):
    rows = random_rows(LENGTHS, "f4", 0, (features,))
    check(backend, OPERATORS[name], "ragged", rows, in_place=True)
    rows = random_rows([5, 0, 2100, CHUNK, 40, 1], "f4", 0, (features,))
    check(backend, OPERATORS[name], "padded", rows, in_place=True)


@pytest.mark.parametrize("name", ["cumsum", "softmax"])
def test_rows_of_several_levels(backend, name):
    rows = random_rows([7, CHUNK * (CHUNK + LANES) + 50, 3], "f4", 0, (5,))
    check(backend, OPERATORS[name], "ragged", rows)
