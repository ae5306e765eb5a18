"""Which copies take which kind of tile, and that each agrees on both sides of every threshold."""

import numpy as np
import pytest

import cast_oracle
import serried as sr
from expect import assert_all_identical, assert_identical
from samples import TUNING, around, offsets_of
from views import GuardedOutput, random_bits, viewed

pytestmark = pytest.mark.sanitize

WIDEST, LEAST_ROWS = TUNING["widest_part"], TUNING["least_panel_rows"]
PAIRS = [("u1", "u1"), ("f2", "f2"), ("f4", "f4"), ("c16", "c16"), ("u1", "f4"), ("f8", "f2")]


def last_tiles():
    (program,) = sr.debug.last_copy_programs()
    flags = program.kernels[0].removesuffix(">").split(", ")[-3:]
    kinds = zip(("rows", "joins", "splits"), flags, strict=True)
    return "+".join(kind for kind, flag in kinds if flag == "true")


@pytest.mark.parametrize(("source", "target"), PAIRS)
def test_rows_of_every_length_and_alignment(backend, source, target):
    wider = max(np.dtype(source).itemsize, np.dtype(target).itemsize)
    sizes = [*range(40), *[1] * 600]
    sizes += around(TUNING["long_copy_row_bytes"] // np.dtype(target).itemsize)
    sizes += around(TUNING["converted_elements"], TUNING["copy_tile_bytes"] // wider)
    sizes += [] if backend.is_gpu else around(TUNING["cpu_copy_tile_bytes"] // wider)
    whole = random_bits((sum(sizes),), source)
    xs = np.split(whole, offsets_of(sizes)[1:-1])
    expected = cast_oracle.cast(whole, target)
    assert_identical(sr.concat([backend.put_copy(x) for x in xs], dtype=target), expected)
    assert last_tiles() == "rows"
    parts = sr.cast(sr.split(backend.put(whole), sizes), target)
    assert_identical(sr.concat(parts), expected)


@pytest.mark.parametrize(("source", "target"), [("u1", "u1"), ("u1", "f2"), ("f2", "f4")])
def test_a_loose_source_is_not_read_past_its_end(backend, source, target):
    """Only a sanitizer can see that."""
    for size in range(130, 146):
        x = random_bits((size,), source)
        for skipped in (1, 2, 3):
            result = sr.cast(backend.put(x)[skipped:], target)
            assert_identical(result, cast_oracle.cast(x[skipped:], target))


@pytest.mark.parametrize(("source", "target"), PAIRS)
@pytest.mark.parametrize(
    ("rows", "widths", "view"),
    [
        (304, [1, 2, 3, 64, 17, 1, 1, 100, 5, WIDEST, 31, 33], "contiguous"),
        (301, [7, 60, 1, 90, 120, 3], "inset"),
        (20_000, [1, 1, 1], "shifted"),
        (256, [16] * 20, "contiguous"),
    ],
    ids=["whole-vectors", "odd-rows", "adjoining-rows", "aligned"],
)
def test_columns(backend, source, target, rows, widths, view):
    xs = [random_bits((rows, width), source, i) for i, width in enumerate(widths)]
    expected = [cast_oracle.cast(x, target) for x in xs]
    out = GuardedOutput(backend.put, np.hstack(expected), view)
    sr.concat([backend.put(x) for x in xs], 1, out=out.array)
    assert_identical(out.room, out.expected_room)
    assert last_tiles() == "joins"

    outs = [backend.put(np.zeros_like(part)) for part in expected]
    sr.split(viewed(backend.put, np.hstack(xs), view), widths, 1, out=outs)
    assert_all_identical(outs, expected)
    assert last_tiles() == "splits"


@pytest.mark.parametrize(
    ("rows", "widths", "tiles"),
    [
        (LEAST_ROWS - 1, around(TUNING["least_row_length"]), "rows"),
        (LEAST_ROWS, [1, WIDEST - 1, WIDEST], "joins"),
        (LEAST_ROWS + 1, [WIDEST + 1, 3, WIDEST + 1, WIDEST], "rows+joins"),
        (700, [WIDEST + 1, 9001], "rows"),
    ],
)
def test_what_is_a_part(backend, rows, widths, tiles):
    xs = [random_bits((rows, width), "float32", i) for i, width in enumerate(widths)]
    whole = sr.concat([backend.put(x) for x in xs], 1)
    assert last_tiles() == tiles
    assert_identical(whole, np.hstack(xs))
    assert_all_identical(sr.split(whole, widths, 1), xs)
    assert last_tiles() == tiles.replace("joins", "splits")


@pytest.mark.parametrize(("source", "target"), PAIRS[1:5])
@pytest.mark.parametrize(
    ("shape", "order", "tiles"),
    [
        ((TUNING["least_transposed"] // 2 - 1, 2), (1, 0), "rows"),
        ((TUNING["least_transposed"] // 2, 2), (1, 0), "splits"),
        ((130, 272), (1, 0), "joins"),
        ((301, 203), (1, 0), "splits"),
        ((61, 67, 3), (2, 0, 1), "splits"),
        ((2, 3, 5, 20, 24), (1, 0, 3, 4, 2), "joins"),
        ((9, 8, 7, 6), (3, 1, 0, 2), "rows"),
    ],
)
def test_transposes(backend, source, target, shape, order, tiles):
    x = random_bits(shape, source).transpose(order)
    assert_identical(sr.cast(backend.put(x), target), cast_oracle.cast(x, target))
    assert last_tiles() == tiles


def test_every_kind_of_tile_in_one_launch(backend):
    matrix = random_bits((70, 90), "uint8")
    xs = [matrix, matrix.T, matrix[:, :40].T, matrix[:9, ::2], matrix[:, 1:4], matrix[:9, 1:]]
    result = sr.cast([backend.put(x) for x in xs], "float16", scale=list(range(6)))
    assert last_tiles() == "rows+joins+splits"
    assert_all_identical(result, [cast_oracle.cast(x, "f2", scale=i) for i, x in enumerate(xs)])


def test_rows_that_only_the_device_knows(backend):
    lengths = [0] * 300 + [1, 9001, 3, 0, 700] + [2] * 300
    values = random_bits((sum(lengths), 3), "uint8")
    x = backend.ragged(values, offsets_of(lengths))
    assert_identical(x.to_padded(fill=1).to_ragged().values, values)
    rows = np.split(values, offsets_of(lengths)[1:-1])
    assert_identical(
        sr.concat([x, x], 1).values, np.vstack([r for row in rows for r in (row, row)])
    )


@pytest.mark.parametrize(("source", "target"), PAIRS[::2])
@pytest.mark.parametrize("count", around(TUNING["few_joined_inputs"]))
def test_short_runs_among_longer_ones(backend, source, target, count):
    rng = np.random.default_rng(count)
    lengths = [rng.choice([0, 0, 1, 2, 3, 7, 33], 1500) for _ in range(count)]
    lengths[-1][100:700:200] = around(TUNING["longest_warp_run"])
    values = [random_bits((own.sum(),), source, i) for i, own in enumerate(lengths)]
    offsets = list(map(offsets_of, lengths))
    xs = list(map(backend.ragged, values, offsets))
    rows = [np.split(own, at[1:-1]) for own, at in zip(values, offsets, strict=True)]
    joined = np.concatenate([part for parts in zip(*rows, strict=True) for part in parts])
    assert_identical(sr.concat(xs, 1, dtype=target).values, cast_oracle.cast(joined, target))

    picked = rng.permutation(1500)
    taken = sr.take_rows(xs[-1], backend.put(picked))
    assert_identical(taken.values, np.concatenate([rows[-1][i] for i in picked]))


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_short_padded_rows(backend, dtype):
    lengths = np.random.default_rng(0).integers(0, 12, 4000)
    values, padded = random_bits((lengths.sum(),), dtype), np.ones((4000, 11), dtype)
    padded[np.arange(11) < lengths[:, None]] = values
    found = backend.ragged(values, offsets_of(lengths)).to_padded(fill=1)
    assert_identical(found.data, padded)
    assert_identical(found.to_ragged().values, values)


@pytest.mark.parametrize(("source", "target"), [("f4", "f2"), ("i2", "f8")])
def test_a_scale_for_each_of_many_short_rows(backend, source, target):
    lengths = np.random.default_rng(0).choice([0, 1, 3, 17, 40], 5000)
    lengths[2000] = 20_000
    values, scales = random_bits((lengths.sum() + 9,), source), np.arange(5000, dtype="f4") % 7
    result = sr.cast(
        backend.ragged(values, offsets_of(lengths, 4)), target, scale=backend.put(scales)
    )
    factors, expected = np.repeat(scales, lengths), np.zeros(len(values), target)
    for scale in range(7):
        scaled = cast_oracle.cast(values[4:-5], target, scale=scale)
        expected[4:-5][factors == scale] = scaled[factors == scale]
    assert_identical(result.buffer, expected)
