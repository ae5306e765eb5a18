"""Which inputs reach which GPU loader, and that each agrees on both sides of every threshold."""

import numpy as np
import pytest

import serried as sr
from backends import to_numpy
from oracle import assert_rows_reduce_to
from samples import CHUNK, LANES, THRESHOLD_LENGTHS, TUNING, offsets_of, random_rows

ADJACENT, VECTORS, STRIDED, WALKED = (f"Access{{{number}}}" for number in range(4))
PANEL_LENGTHS = [n for n in THRESHOLD_LENGTHS if n <= 2 * CHUNK] + [LANES * CHUNK + 1]
PACKED = TUNING["largest_packed_capacity"]


def check(x, rows, loader):
    for name in ("sum", "argmax"):
        assert_rows_reduce_to(to_numpy(getattr(sr, name)(x)), name, rows)
    assert any(loader in program.kernels[0] for program in sr.debug.reduce_programs(x, ["sum"]))


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("layout", "lengths", "loader"),
    [
        ("ragged", THRESHOLD_LENGTHS, "StagedLoader"),
        ("ragged", [5, 1025, 0, 3000, 40], "StagedLoader"),
        ("ragged", [16] * 700 + [32] * 700, "StagedLoader"),
        ("padded", [0, 5, 33, PACKED - 1] * 50, "StagedLoader"),
        ("padded", [0, 5, 33, PACKED] * 50, ADJACENT),
        ("padded", THRESHOLD_LENGTHS, ADJACENT),
        ("batch", THRESHOLD_LENGTHS, ADJACENT),
        ("batch", [5, 1025, 0, 3000, 40], ADJACENT),
        ("strided list", THRESHOLD_LENGTHS, WALKED),
    ],
    ids=lambda value: value if isinstance(value, str) else f"{len(value)}-to-{max(value)}",
)
def test_rows(backend, layout, lengths, loader):
    rows = random_rows(lengths, "float32")
    check(backend.rows(layout, rows), rows, loader)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["int8", "float16", "float64"])
def test_staging_stops_at_both_ends_of_the_values(backend, dtype):
    for skipped in (0, 1, 7):
        rows = random_rows([3, 20_000, 1, 70], dtype)
        values = np.concatenate([rows[1][:skipped], *rows])[skipped:]
        check(backend.ragged(values, offsets_of([3, 20_000, 1, 70])), rows, "StagedLoader")


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "features", "skipped", "loader"),
    [
        ("f4", 1, 1, f"{STRIDED}, 1, 1"),
        ("f4", 2, 0, "StagedLoader<float, 2>"),
        ("f4", 3, 0, "StagedLoader<float, 3>"),
        ("f4", 3, 1, f"{VECTORS}, 4, 1"),
        ("f4", 4, 0, f"{VECTORS}, 1, 4"),
        ("f4", 12, 0, f"{VECTORS}, 4, 4"),
        ("f4", 40, 0, f"{VECTORS}, 8, 4"),
        ("f4", 40, 1, f"{VECTORS}, 32, 1"),
        ("f4", 129, 0, f"{STRIDED}, 8, 4"),
        ("f2", 3, 0, "StagedLoader"),
        ("f2", 50, 0, f"{VECTORS}, 32, 2"),
    ],
)
def test_panels(backend, dtype, features, skipped, loader):
    wide = np.concatenate(random_rows(PANEL_LENGTHS, dtype, 0, (skipped + features,)))
    values, offsets = wide[:, skipped:], offsets_of(PANEL_LENGTHS)
    check(backend.ragged(values, offsets), np.split(values, offsets[1:-1]), loader)


@pytest.mark.sanitize
def test_a_walked_panel(backend):
    (x,) = random_rows([50], "float32", 0, (3, 60, 8))
    (program,) = sr.debug.reduce_programs(x, ["sum"], axis=(0, 2))
    assert f"{WALKED}, 2, 4" in program.kernels[0]
    assert_rows_reduce_to(
        to_numpy(sr.sum(backend.put(x), (0, 2))), "sum", x.swapaxes(0, 1).reshape(3, -1, 8)
    )
