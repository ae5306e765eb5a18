"""Concat, split, stack and unstack against NumPy."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import cast_oracle
import serried as sr
from backends import BFLOAT16, to_numpy
from expect import assert_all_identical, assert_identical
from samples import random_values, seeds
from views import VIEWS, GuardedOutput, random_bits, viewed

WIDTHS = ["uint8", "float16", "float32", "float64", "complex64", "complex128"]
views = st.sampled_from(VIEWS)
mostly_contiguous = st.one_of(st.just("contiguous"), views)
sides = st.sampled_from([1, 2, 3, 33, 48, 0])
parts = st.lists(
    st.tuples(st.sampled_from([1, 2, 3, 8, 17, 64, 130, 0]), mostly_contiguous),
    min_size=1,
    max_size=8,
)


@st.composite
def other_axes_and_axis(draw):
    others = draw(st.lists(sides, max_size=2))
    return others, draw(st.integers(-len(others) - 1, len(others)))


def with_axis(others, axis, size):
    axis %= len(others) + 1
    return (*others[:axis], size, *others[axis:])


@pytest.mark.parametrize("dtype", WIDTHS)
@settings(max_examples=60)
@given(other_axes_and_axis(), parts, mostly_contiguous, seeds)
def test_concat_and_split(backend, dtype, axes, parts, whole_view, seed):
    others, axis = axes
    sizes = [size for size, _ in parts]
    xs = [random_bits(with_axis(others, axis, n), dtype, seed + i) for i, n in enumerate(sizes)]
    whole = np.concatenate(xs, axis)
    placed = [viewed(backend.put, x, view) for x, (_, view) in zip(xs, parts, strict=True)]
    assert_identical(sr.concat(placed, axis), whole)
    out = GuardedOutput(backend.put, whole, whole_view)
    assert sr.concat(placed, axis, out=out.array) is out.array
    assert_identical(out.room, out.expected_room)

    assert_all_identical(sr.split(out.array, sizes, axis), xs)
    outs = [GuardedOutput(backend.put, x, view) for x, (_, view) in zip(xs, parts, strict=True)]
    sr.split(out.array, sizes, axis, out=[part.array for part in outs])
    assert_all_identical([part.room for part in outs], [part.expected_room for part in outs])


@pytest.mark.parametrize("dtype", WIDTHS[:3])
@settings(max_examples=30)
@given(other_axes_and_axis(), st.lists(mostly_contiguous, min_size=1, max_size=40), views, seeds)
def test_stack_and_unstack(backend, dtype, axes, part_views, whole_view, seed):
    shape, axis = axes
    xs = [random_bits(shape, dtype, seed + i) for i in range(len(part_views))]
    whole = np.stack(xs, axis)
    placed = [viewed(backend.put, x, view) for x, view in zip(xs, part_views, strict=True)]
    assert_identical(sr.stack(placed, axis), whole)
    out = GuardedOutput(backend.put, whole, whole_view)
    sr.stack(placed, axis, out=out.array)
    assert_identical(out.room, out.expected_room)
    assert_all_identical(sr.unstack(out.array, axis), xs)


@given(st.lists(st.tuples(st.lists(sides, max_size=3), views), min_size=1, max_size=6), views)
def test_no_axis_flattens(backend, members, whole_view):
    xs = [random_bits(shape, "float32", i) for i, (shape, _) in enumerate(members)]
    placed = [viewed(backend.put, x, view) for x, (_, view) in zip(xs, members, strict=True)]
    whole = np.concatenate(xs, axis=None)
    assert_identical(sr.concat(placed, axis=None), whole)
    out = GuardedOutput(backend.put, whole, whole_view)
    sr.concat(placed, axis=None, out=out.array)
    assert_identical(out.room, out.expected_room)


@pytest.mark.parametrize("axis", [0, 1])
def test_mixed_dtypes_convert_as_cast_does(backend, axis):
    dtypes = ["float32", "uint8", "float32", "float64"]
    xs = [random_values((48, 48), dtype, i) * 99 for i, dtype in enumerate(dtypes)]
    whole = np.concatenate([cast_oracle.cast(x, BFLOAT16) for x in xs], axis)
    placed = [backend.put(x) for x in xs]
    assert_identical(sr.concat(placed, axis, dtype="bfloat16"), whole)
    assert_identical(sr.concat(placed, axis, out=backend.put(np.zeros_like(whole))), whole)

    sr.split(backend.put(whole), 4, axis, out=placed)
    parts = np.split(whole, 4, axis)
    assert_all_identical(placed, list(map(cast_oracle.cast, parts, dtypes)))


def test_more_narrow_parts_than_a_tile_holds(backend):
    widths = np.random.default_rng(0).integers(1, 65, 80).tolist()
    xs = [random_bits((300, width), "float32", i) for i, width in enumerate(widths)]
    whole = sr.concat([backend.put(x) for x in xs], 1)
    assert_identical(whole, np.concatenate(xs, 1))
    assert_all_identical(sr.split(whole, widths, 1), xs)


def test_sections_and_skipped_parts(backend):
    x = backend.put(np.arange(6, dtype="f4"))
    assert sr.split(x, 3).tolist() == [[0, 1], [2, 3], [4, 5]]
    for sections in ([1, -1, 2], (1, 3, -1), np.array([1, 3, 2]), torch.tensor([1, 3, 2])):
        assert sr.split(x, sections).tolist() == [[0], [1, 2, 3], [4, 5]]
    assert sr.split(x, range(4)).tolist() == [[], [0], [1, 2], [3, 4, 5]]
    assert sr.split(x, [6, -1]).tolist() == [x.tolist(), []]
    out = [None, backend.put(np.zeros(2, "f4")), None]
    assert sr.split(x, 3, out=out) is out
    assert out[1].tolist() == [2, 3]
    sr.unstack(x.reshape(3, 2), out=[out[1], None, None])
    assert out[1].tolist() == [0, 1]
    assert sr.split(x, 2, out=[None, None]) == [None, None]


def test_empty_members(backend):
    sizes = [0] * 600 + [3] + [0] * 600 + [9000, 1] + [0] * 600
    whole = random_bits((sum(sizes),), "float32")
    xs = np.split(whole, np.cumsum(sizes)[:-1])
    assert_identical(sr.concat([backend.put(x) for x in xs]), whole)
    assert_all_identical(sr.split(backend.put(whole), sizes), xs)

    nothing = backend.put(np.ones((0, 3), "f4"))
    assert tuple(sr.concat([nothing] * 3, 1).shape) == (0, 9)
    assert [tuple(part.shape) for part in sr.split(nothing, 2)] == [(0, 3)] * 2
    assert sr.unstack(nothing).lengths.tolist() == sr.split(nothing, []).tolist() == []
    assert sr.concat([]).shape == sr.stack([]).shape == (0,)
    assert sr.concat([], out=nothing) is nothing


def test_odd_addresses(backend):
    x, y = random_bits((3,), "float32"), random_bits((1025,), "float32", 1)
    for second in (y[:1024], y[1:]):
        assert_identical(sr.concat([backend.put(x), backend.put(second)]), np.append(x, second))


def test_more_tensors_than_fit_in_16_bits(backend):
    whole = random_bits((70_000, 2), "float32")
    parts = sr.unstack(backend.put(whole))
    assert_identical(parts[69_999], whole[-1])
    assert_identical(sr.stack(parts), whole)
    assert_identical(sr.stack(parts, 1), whole.T)


def test_a_batch_serves_many_joins(backend):
    """Plans are remembered, and none may serve where it does not fit."""
    xs = [random_bits((40, 40), "float32", i) for i in range(3)]
    batch = sr.Batch(backend.put_copy(x) for x in xs)
    for view in VIEWS * 2:
        for ours, theirs in ((sr.concat, np.concatenate), (sr.stack, np.stack)):
            for axis in (0, 1):
                out = GuardedOutput(backend.put, theirs(xs, axis), view)
                ours(batch, axis, out=out.array)
                assert_identical(out.room, out.expected_room)
    for seed, view in enumerate(VIEWS * 2):
        for axis, shape in enumerate([(120, 40), (40, 120)]):
            whole = random_bits(shape, "float32", seed)
            sr.split(viewed(backend.put, whole, view), 3, axis, out=batch)
            assert_all_identical(batch, np.split(whole, 3, axis))


def test_the_columns_of_one_array_are_disjoint_outputs(backend):
    x = random_bits((5000, 4), "float32")
    out = backend.put(np.zeros((4, 5000), "f4"))
    sr.unstack(backend.put(x), out=[out[:, i] for i in range(5000)])
    assert_identical(out, x.T)


def test_parts_are_copies(backend):
    x = backend.put(np.zeros((2, 3), "f4"))
    parts = sr.split(x, 1)
    x += 1
    assert not to_numpy(parts[0]).any()
