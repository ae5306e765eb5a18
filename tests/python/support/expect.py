"""Assertions that many tests share."""

import re

import numpy as np
import pytest

import serried as sr
from backends import to_numpy
from reference import rows_of


def raises(kind, text):
    return pytest.raises(kind, match=re.escape(text))


def assert_identical(actual, expected):
    """The same dtype, shape and bytes, NaNs included. `actual` may be on any back end."""
    actual, expected = to_numpy(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        bits = f"V{actual.itemsize}"
        wrong = np.argwhere(actual.view(bits) != expected.view(bits))
        at = tuple(wrong[0].tolist())
        pytest.fail(f"{len(wrong)} differ; at {at}, {actual[at]!r} is not {expected[at]!r}")


def assert_all_identical(actual, expected):
    assert len(actual) == len(expected)
    for one, other in zip(actual, expected, strict=True):
        assert_identical(one, other)


def rows_in(result):
    """The rows of any layout, on the host."""
    if isinstance(result, sr.Batch | list):
        return [to_numpy(row) for row in result]
    if isinstance(result, sr.Ragged):
        return rows_of(to_numpy(result.buffer), to_numpy(result.offsets))
    lengths = to_numpy(result.lengths)
    return [row[:length] for row, length in zip(to_numpy(result.data), lengths, strict=True)]


def outside_of(result):
    """The elements that belong to no row."""
    if isinstance(result, sr.Batch | list):
        return np.zeros(0)
    if isinstance(result, sr.Ragged):
        values, offsets = to_numpy(result.buffer), to_numpy(result.offsets)
        return np.concatenate([values[: offsets[0]], values[offsets[-1] :]])
    data = to_numpy(result.data)
    return data[np.arange(data.shape[1]) >= to_numpy(result.lengths)[:, None]]
