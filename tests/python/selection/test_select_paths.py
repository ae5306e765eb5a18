"""Top-k and sort on both sides of every threshold, and which kernels each takes."""

import numpy as np
import pytest

import select_oracle
import serried as sr
from backends import DTYPES, to_numpy
from expect import assert_all_identical, assert_identical
from samples import CHUNK, TUNING, around, offsets_of
from select_oracle import PATTERNS, patterned

WARP_K, SMALL_K, LARGE_K = (TUNING[f"{team}_most_k"] for team in ("warp", "small", "large"))
SHORT = around(1, TUNING["tiny_line"], 32, 64, 256, TUNING["warp_sort"], CHUNK)
SORTS = around(
    *(TUNING[name] for name in ("small_sort_64", "small_sort", "large_sort_64", "large_sort"))
)
SORTS += around(*{2 * TUNING["radix_tile"], 4 * TUNING["sampled_keys"]})
level = sr.debug.longest_level


def kernels(x, k):
    programs = sr.debug.select_programs(x, k)
    return " ".join(program.kernels[0].split("::")[2].split("<")[0] for program in programs)


def check(backend, rows, k, largest):
    x = backend.ragged(np.concatenate(rows), offsets_of(list(map(len, rows))))
    values, indices = zip(*(select_oracle.topk(row, k, largest) for row in rows), strict=True)
    result = sr.topk(x, k, largest=largest)
    assert_identical(result.indices.offsets, offsets_of(list(map(len, values))))
    assert_identical(result.indices.values, np.concatenate(indices))
    assert_identical(result.values.values, np.concatenate(values))
    if k is None:
        assert_identical(sr.sort(x, descending=largest).values, np.concatenate(values))
    return x


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "k", [1, 5, *around(16, 32, WARP_K, SMALL_K, TUNING["large_most_k_64"], LARGE_K), None]
)
def test_lengths_and_k(backend, dtype, k):
    lengths = SHORT + SORTS + (around(level(k)) if k else around(2 * TUNING["cpu_segment"]))
    for seed, pattern in enumerate(PATTERNS):
        chosen = lengths if pattern in ("random", "tied") else lengths[seed % 3 :: 3]
        rows = [patterned(pattern, n, dtype, seed + i) for i, n in enumerate(chosen)]
        check(backend, rows, k, largest=(seed + (k or 0)) % 2 == 0)


@pytest.mark.parametrize("dtype", ["float32", "int32"])
@pytest.mark.parametrize("k", [1, 8, 9, *around(TUNING["team_most_k"])])
def test_neighbours_of_any_length_and_pattern_share_a_warp(backend, dtype, k):
    cases = [(pattern, n) for pattern in PATTERNS for n in range(TUNING["team_line"] + 2)]
    order = np.random.default_rng(k).permutation(len(cases))
    check(backend, [patterned(*cases[i], dtype, i) for i in order], k, largest=k % 2 == 0)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_teams_on_dense_rows_of_every_dtype(backend, dtype):
    columns = np.stack([patterned(p, 250, dtype) for p in ("bits", "special", "tied")], 1)
    for largest in (False, True):
        expected = [part.T for part in select_oracle.topk(columns, 12, largest)]
        assert_all_identical(sr.topk(backend.put(columns.T.copy()), 12, largest=largest), expected)


@pytest.mark.sanitize
@pytest.mark.parametrize("largest", [False, True])
def test_many_ties_anywhere_near_the_kth(backend, largest):
    """The best values lie in few lanes, so that a team's first bound lets too many pass."""
    rng, rows = np.random.default_rng(0), []
    for better in range(0, 40, 3):
        for tied in (1, 20, 40):
            row = rng.uniform(2, 3, 256).astype("f4")
            places = rng.permutation(np.flatnonzero(np.arange(256) % 32 < 10))
            row[places[:better]] = rng.uniform(0, 1, better)
            row[places[better : better + tied]] = 1
            rows += [-row if largest else row, np.full(200, -np.inf if largest else np.nan, "f4")]
    check(backend, rows, 16, largest)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("k", [7, 100, 1500, None])
def test_every_dtype(backend, dtype, k):
    rows = [patterned(p, n, dtype) for p in ("bits", "special") for n in (9, 200, 3000, 100_000)]
    for largest in (False, True):
        check(backend, rows, k, largest)


@pytest.mark.parametrize("k", [16, 65])
@pytest.mark.parametrize("pattern", ["random", "sorted", "reversed", "equal"])
def test_upper_levels(backend, k, pattern):
    lengths = [5000, 32 * level(k), 32 * level(k) + 1, CHUNK * level(k) + 1]
    lengths += [CHUNK * level(k), 3 * CHUNK * CHUNK + 9] if k == 16 else []
    check(backend, [patterned(pattern, n, "int16", n) for n in lengths], k, largest=True)


@pytest.mark.sanitize
def test_millions_of_rows_in_sparse_and_dense_groups(backend):
    """Only then does a warp of the GPU take several groups, gather the sparse ones, and keep
    lines waiting for a full set of teams."""
    rng = np.random.default_rng(0)
    density = rng.choice([0, 0.03, 0.1, 0.5, 1], 100_000, p=[0.4, 0.3, 0.2, 0.07, 0.03]).repeat(32)
    lengths = (rng.random(len(density)) < density) * rng.choice([1, 2, 3, 20, 35], len(density))
    values, offsets = rng.random(lengths.sum(), "f4"), offsets_of(lengths)
    row_ids = np.repeat(np.arange(len(lengths)), lengths)
    kept = np.arange(len(values)) - offsets[row_ids] < 2
    expected = (np.lexsort((-values, row_ids)) - offsets[row_ids])[kept]
    assert_identical(sr.topk(backend.ragged(values, offsets), 2).indices.values, expected)


def test_the_highest_level(backend):
    size = 32 * CHUNK * level(3) + 1
    x = np.zeros(size, "int16")
    x[[size - 1, 77, size // 2]] = 9, 5, 5
    assert sr.topk(backend.put(x), 4).indices.tolist() == [size - 1, 77, size // 2, 0]


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("k", "longest", "expected"),
    [
        (17, 40_000, "select_short_lines find_levels descend_by_warps"),
        (WARP_K, 5000, "select_short_lines find_levels descend_by_warps"),
        (WARP_K + 1, 5000, "select_short_lines select_by_blocks find_levels select_by_blocks"),
        (
            SMALL_K + 1,
            17_000,
            "select_short_lines sort_by_blocks select_by_blocks find_levels select_by_blocks",
        ),
        (None, 20_000, "select_short_lines sort_by_blocks sort_by_blocks count_digits"),
    ],
    ids=str,
)
def test_each_kernel(backend, dtype, k, longest, expected):
    lengths = [3, 0, 16, 20, 50, 300, 1000, 4000, 9000, longest]
    for pattern in ("special", "sorted"):
        x = check(backend, [patterned(pattern, n, dtype) for n in lengths], k, largest=True)
    assert kernels(x, k) == expected


@pytest.mark.sanitize
def test_lines_too_long_for_a_team_go_to_warps(backend):
    lengths = [3, 0, 20, *around(TUNING["team_line"], CHUNK), 40_000]
    x = check(backend, [patterned("special", n, "float32") for n in lengths], 16, largest=True)
    assert kernels(x, 16) == "select_short_lines find_levels descend_by_warps"


@pytest.mark.parametrize(
    ("length", "k", "expected"),
    [
        (level(8), 8, "select_short_lines"),
        (level(8) + 1, 8, "find_levels descend_by_warps"),
        (level(17) + 1, 17, "find_levels select_by_blocks"),
        (TUNING["warp_sort"], None, "select_short_lines"),
        (TUNING["warp_sort"] + 1, None, "sort_by_blocks"),
        (TUNING["large_sort"], None, "sort_by_blocks"),
        (TUNING["large_sort"] + 1, None, "count_digits"),
        (level(100) + 1, 100, "find_levels select_by_blocks"),
        (20_000, LARGE_K, "select_by_blocks"),
        (20_000, LARGE_K + 1, "count_digits"),
    ],
)
def test_dense_rows_take_only_their_own_kernels(backend, length, k, expected):
    columns = patterned("tied", (length, 5), "float32")
    values, indices = select_oracle.topk(columns, k)
    x = backend.put(columns.T.copy())
    assert_all_identical(sr.topk(x, k), [values.T, indices.T])
    assert_all_identical(sr.topk(backend.put(columns), k, 0), [values, indices])
    assert kernels(x, k) == expected


@pytest.mark.sanitize
@pytest.mark.parametrize("pattern", ["random", "special"])
def test_few_long_dense_rows_go_to_blocks(backend, pattern):
    for count, last in (1, "select_by_blocks"), (TUNING["few_long_lines"] + 1, "descend_by_warps"):
        columns = patterned(pattern, (level(50) + 1 if count > 1 else 131_072, count), "float32")
        x = backend.put(columns.T.copy())
        assert_all_identical(sr.topk(x, 50), [part.T for part in select_oracle.topk(columns, 50)])
        assert kernels(x, 50) == f"find_levels {last}"


@pytest.mark.parametrize(
    ("dtype", "pattern", "k"),
    [
        pytest.param("float32", "random", TUNING["thread_most_k"], marks=pytest.mark.sanitize),
        ("float32", "special", 3),
        ("int32", "special", TUNING["thread_most_k"]),
        ("float16", "tied", 1),
    ],
)
def test_many_short_rows_get_a_thread_each(backend, dtype, pattern, k):
    """Rows of halves must be known to be short, and so are dense."""
    longest, is_dense = TUNING["thread_line"] + 1, dtype == "float16"
    choices = [23] if is_dense else [0, 5, 16, 17, 23, 40, longest - 1, longest]
    lengths = np.random.default_rng(k).choice(choices, 330_000)
    data = patterned(pattern, (len(lengths), max(choices)), dtype)
    x = backend.put(data)
    x = x if is_dense else sr.Padded(x, backend.put(lengths)).to_ragged().compact()
    values, indices = (part if is_dense else part.to_padded(k).data for part in sr.topk(x, k))
    for length in np.unique(lengths):
        chosen = lengths == length
        expected = select_oracle.topk(data[chosen, :length].T, k)
        found = [to_numpy(part)[chosen, : min(k, length)].T for part in (values, indices)]
        assert_all_identical(found, expected)
    assert sr.debug.select_programs(x, k)[0].kernels[0].endswith("true, true>")


@pytest.mark.parametrize("k", [3, None])
def test_so_many_rows_that_a_warp_takes_several(backend, k):
    lengths = np.random.default_rng(0).choice(
        [0, 3, 16, 40, 400], 600_000, p=[0.8, 0.1, 0.09, 0.009, 0.001]
    )
    values, offsets = patterned("tied", lengths.sum(), "float32"), offsets_of(lengths)
    row_ids = np.repeat(np.arange(len(lengths)), lengths)
    expected = np.lexsort((-values, row_ids)) - offsets[row_ids]
    expected = expected[np.arange(len(values)) - offsets[row_ids] < (k or 400)]
    assert_identical(sr.topk(backend.ragged(values, offsets), k).indices.values, expected)


def test_more_tiles_than_blocks(backend):
    rows = [patterned("special", n, "float32") for n in (9000, 5_000_000, 30_000, 700_000)]
    check(backend, rows, None, largest=False)


@pytest.mark.usefixtures("vector_unit")
@pytest.mark.parametrize("threads", [1, 5])
def test_every_vector_unit_and_thread_count(threads):
    sr.set_num_threads(threads)
    for dtype in ("float16", "float64"):
        for length, k in ((20, 3), (500, 9), (300_000, 40), (300_000, None)):
            row = patterned("bits", length, dtype)
            assert_all_identical(sr.topk(row, k), select_oracle.topk(row, k))


@pytest.mark.sanitize
@pytest.mark.parametrize("k", [8, 100, None])
def test_unchecked_offsets_stay_in_their_buffers(backend, k):
    rng = np.random.default_rng(0)
    offsets = np.where(rng.random(24) < 0.2, -(2**63), rng.integers(0, 24_000, 24))
    x = backend.ragged(patterned("random", 20_000, "float32"), offsets, check=False)
    size = len(sr.topk(x, k).values.buffer)
    room = backend.put(np.zeros(size + 2000, "f4"))
    sr.topk(x, k, out=(sr.Ragged(room[1000:-1000], [0] * 24), None))
    assert not to_numpy(room[:1000]).any()
    assert not to_numpy(room[-1000:]).any()


@pytest.mark.parametrize("k", [8, 100, None])
def test_unchecked_offsets_do_not_multiply_the_work(backend, k):
    """Half a million rows each claim all the values, which would take hours."""
    size = 10_000_000
    x = backend.ragged(np.zeros(size, "f2"), np.tile([0, size], 500_000), check=False)
    assert len(to_numpy(sr.topk(x, k).indices.buffer)) <= size
