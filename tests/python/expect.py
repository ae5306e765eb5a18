"""Assertions that many tests share."""

import re

import numpy as np
import pytest

from backends import to_numpy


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
