"""What sample keeps and draws, against a sort of each row."""

import numpy as np
import pytest
import torch
from scipy import stats

import sample_oracle
import serried as sr
from backends import FLOATS, INTEGERS, LAYOUTS, Backend, to_numpy
from expect import assert_all_identical, assert_identical
from philox import drawn_bits
from sample_oracle import assert_drawn
from samples import CHUNK, LANES, TUNING, around, random_rows

TILE = TUNING["sample_tile"]
LENGTHS = [0, 2, 7, 300, 3000, 40_000, *around(LANES, CHUNK, TILE)]

PATTERNS = {
    "flat": lambda x: x,
    "peaked": lambda x: 5 * x,
    "all equal": np.ones_like,
    "nearly equal": lambda x: 3 + x / 1000,
    "ties": lambda x: np.round(2 * x) / 2,
    "zeros of both signs": lambda x: np.where(x > 1, -x, x * 0),
    "masked": lambda x: np.where(x[::-1] > 0, x, -np.inf),
    "nearly all masked": lambda x: np.where(np.arange(len(x)) % 3000 == 1, x, -np.inf),
    "falling": lambda x: -np.sort(x),
    "far from zero": lambda x: x - 3e5,
}
OPTIONS = [
    {},
    {"temperature": 0},
    {"temperature": 0.7, "top_p": 1},
    {"top_k": 5},
    {"top_k": 50, "top_p": 0.9},
    {"top_k": 600, "temperature": 2},
    {"top_k": 2000, "top_p": 0.5, "min_p": 0.01},
    {"top_k": 30_000},
    {"top_p": 0.9},
    {"top_p": 0.3, "temperature": 1e-4},
    {"top_p": 0.999, "min_p": 0.2},
    {"top_p": 0.2, "min_p": 0.001},
    {"min_p": 0.05},
]
DEFAULTS = {"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0}


def for_each_row(backend, options):
    """From a dict for each row to an array for each option."""
    return {
        name: backend.put(np.array([type(default)(own.get(name, default)) for own in options]))
        for name, default in DEFAULTS.items()
    }


def on_host(options):
    return {name: to_numpy(option) for name, option in options.items()}


def many_times(backend, row, times):
    """As a matrix that takes no more memory than the row."""
    return (torch if backend.is_gpu else np).broadcast_to(backend.put(row), (times, len(row)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_tokens_are_those_of_a_sort(backend, pattern, dtype):
    """In float64 a logprob tells whether one value more or less was kept."""
    distinct = [PATTERNS[pattern](row) for row in random_rows(LENGTHS, dtype)]
    rows = [row for row in distinct for _ in OPTIONS]
    options = for_each_row(backend, OPTIONS * len(distinct))
    result = sr.sample(backend.rows("ragged", rows), seed=11, counter=5, **options)
    assert_drawn(result, sample_oracle.sample(rows, 11, 5, **on_host(options)), np.dtype(dtype))


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_many_draws_from_a_vocabulary(backend, options):
    (row,) = random_rows([50_257], "f4")
    result = sr.sample(many_times(backend, 2 * row, 64), seed=2**64 - 1, counter=-3, **options)
    bits = drawn_bits(2**64 - 1, -3, 0, np.arange(64), 0)
    assert_drawn(result, sample_oracle.draw(2 * row, bits, **options), row.dtype)


@pytest.mark.parametrize("pattern", ["flat", "all equal", "ties", "nearly all masked", "falling"])
@pytest.mark.parametrize("top_k", [3, 200, 1500])
def test_top_k_of_a_row_of_several_spans(backend, pattern, top_k):
    row = PATTERNS[pattern](*random_rows([3 * TUNING["cpu_segment"] + 2], "f4"))
    row[-1] = row.max()
    result = sr.sample(many_times(backend, row, 16), seed=1, counter=2, top_k=top_k)
    bits = drawn_bits(1, 2, 0, np.arange(16), 0)
    assert_drawn(result, sample_oracle.draw(row, bits, top_k=top_k), row.dtype)


@pytest.mark.parametrize("options", [{}, {"top_k": 5}, {"top_k": 5, "top_p": 0.8}], ids=str)
def test_short_rows_that_share_their_options(backend, options):
    rows = random_rows(np.repeat([3, 0, 16, 17, 5, LANES, LANES + 1], 11).tolist(), "f8")
    result = sr.sample(backend.rows("ragged", rows), seed=-7, counter=3, **options)
    assert_drawn(result, sample_oracle.sample(rows, -7, 3, **options), rows[0].dtype)


@pytest.mark.parametrize("length", [12, 500, 5000, 20_000])
@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"top_p": 1}, [0, 1, 2, 3, 4, 5, 6]),
        ({"top_k": 3}, [0, 2, 4]),
        ({"top_k": 4}, [0, 2, 3, 4]),
        ({"top_k": 10}, [0, 1, 2, 3, 4, 5, 6]),
        ({"top_p": 0.3}, [4]),
        ({"top_p": 0.6}, [0, 2, 4]),
        ({"top_p": 0.9}, [0, 1, 2, 3, 4, 6]),
        ({"top_k": 3, "top_p": 0.6}, [0, 4]),
        ({"min_p": 0.3}, [0, 2, 3, 4, 6]),
        ({"min_p": 0.3, "temperature": 0.5}, [4]),
        ({"top_p": 0.6, "min_p": 0.3}, [0, 2, 4]),
        ({"min_p": 1}, [4]),
    ],
    ids=str,
)
def test_just_the_kept_values_are_drawn(backend, length, options, kept):
    weights, places = np.array([2, 1, 2, 2, 5, 1, 2]), np.linspace(0, length - 1, 7).astype(int)
    row = np.full(length, -np.inf, "f4")
    row[places] = np.log(weights)
    result = sr.sample(many_times(backend, row, 200), seed=0, counter=0, **options)
    tokens, logprobs = map(to_numpy, result)
    assert np.unique(tokens).tolist() == places[kept].tolist()
    np.testing.assert_allclose(np.exp(logprobs), np.exp(row[tokens]) / weights[kept].sum(), 1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_rounding_of_top_p_keeps_no_value_more(backend, dtype):
    counts = np.arange(1, 101)
    logits, shares = backend.put(np.zeros((100, 100), dtype)), backend.put(counts / 100)
    result = sr.sample(logits, seed=0, counter=0, top_p=shares)
    np.testing.assert_allclose(np.exp(-to_numpy(result.logprobs)), counts, 1e-5)


@pytest.mark.parametrize("varied", ["row", "seed", "counter"])
@pytest.mark.parametrize(("length", "top_k"), [(20, 0), (10_000, 30)])
def test_frequencies_pass_a_chi_square_test(backend, varied, length, top_k):
    draws, (row,) = 10_000, random_rows([length], "f4")
    numbers = backend.put(np.arange(draws))
    seed = {"row": 1, "seed": numbers, "counter": 0 * numbers}[varied]
    counter = numbers if varied == "counter" else 0
    result = sr.sample(many_times(backend, row, draws), seed=seed, counter=counter, top_k=top_k)
    kept = np.argsort(-row)[: top_k or length]
    shares = np.exp(row[kept].astype(float))
    counts = np.bincount(to_numpy(result.tokens), minlength=length)[kept]
    assert 0.001 < stats.chisquare(counts, draws * shares / shares.sum()).pvalue < 0.999


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_request_gets_one_token_alone_in_any_batch_and_on_the_cpu(backend, dtype):
    lengths = [5, 100, 2000, 9000, 20_001] * len(OPTIONS)
    rows, each = random_rows(lengths, dtype), [own for own in OPTIONS for _ in range(5)]
    alone = [
        sr.sample(row, seed=number, counter=2 * number, **own)
        for number, (row, own) in enumerate(zip(rows, each, strict=True))
    ]
    for layout in [*LAYOUTS, "strided list"][: None if dtype == "f4" else 1]:
        order = np.random.default_rng(len(layout)).permutation(len(rows))
        result = sr.sample(
            backend.rows(layout, [rows[i] for i in order]),
            seed=backend.put(order),
            counter=backend.put(2 * order),
            **for_each_row(backend, [each[i] for i in order]),
        )
        assert_all_identical(result, [np.stack(part)[order] for part in zip(*alone, strict=True)])


def test_every_vector_unit_and_thread_count_gives_the_same_bits(vector_unit):
    rows = random_rows(LENGTHS * len(OPTIONS), "f4")
    options = for_each_row(Backend("cpu"), OPTIONS * len(LENGTHS))
    sr.set_num_threads(3)
    result = sr.sample(rows, seed=1, counter=1, **options)
    sr.debug.use_vector_unit("")
    sr.set_num_threads(1)
    assert_all_identical(result, sr.sample(rows, seed=1, counter=1, **options))


@pytest.mark.parametrize("options", [{}, {"temperature": 0}, {"top_k": 3}, {"top_p": 0.5}], ids=str)
def test_a_row_without_a_finite_peak_gives_no_token(backend, options):
    rows = [np.zeros(0, "f4")]
    for length in (4, 100, 2000, 10_000):
        for spoiled in (np.nan, -np.nan, np.inf):
            rows.append(np.zeros(length, "f4"))
            rows[-1][-2] = spoiled
        rows.append(np.full(length, -np.inf, "f4"))
    tokens, logprobs = sr.sample(backend.rows("ragged", rows), seed=0, counter=0, **options)
    assert tokens.tolist() == [-1] * len(rows)
    assert np.isnan(to_numpy(logprobs)).all()


@pytest.mark.parametrize("length", [6, 100, 2000, 10_000])
def test_extreme_logits_and_temperatures(backend, length):
    row = np.full(length, -np.inf, "f4")
    row[1:5] = [-3e38, 1e38, 0, 1e38]
    for temperature, top_p in (1, 1), (1e-44, 1), (1e-44, 0.9), (1e30, 0.9):
        result = sr.sample(
            many_times(backend, row, 50), seed=0, counter=0, temperature=temperature, top_p=top_p
        )
        assert set(result.tokens.tolist()) == {2, 4}
    row[1:5] = [-30, 10, 0, 10]
    result = sr.sample(many_times(backend, row, 50), seed=0, counter=0, temperature=np.inf)
    np.testing.assert_allclose(to_numpy(result.logprobs), np.log(1 / 4), 1e-6)


def test_leading_axes_have_any_strides(backend):
    rng = np.random.default_rng(0)
    logits, temperature = rng.standard_normal((40, 3, 2), "f4").T, rng.random((3, 2)).T + 0.5
    out = tuple(backend.put(np.zeros((3, 4), dtype).T[::2]) for dtype in ("i8", "f4"))
    result = sr.sample(
        backend.put(logits), seed=3, counter=4, temperature=backend.put(temperature), out=out
    )
    assert result.tokens is out[0]
    assert result.logprobs is out[1]
    expected = sample_oracle.sample(logits.reshape(6, 40), 3, 4, temperature=temperature)
    assert_drawn(result, expected, logits.dtype)


def test_options_take_any_form(backend):
    logits = backend.put(np.stack(random_rows([50] * 3, "f4")))
    numbers = {"seed": 9, "counter": 100, "top_k": 4, "temperature": 2}
    expected = list(map(to_numpy, sr.sample(logits, **numbers, top_p=0.75)))
    for integer, real in zip(INTEGERS, FLOATS * 2, strict=True):
        single = {name: backend.put(np.array(n, integer)) for name, n in numbers.items()}
        result = sr.sample(logits, **single, top_p=backend.put(np.full(3, 0.75, real)))
        assert_all_identical(result, expected)
    from_host = {"counter": [100] * 3, "top_k": np.full(3, 4), "temperature": np.float32(2)}
    assert_all_identical(sr.sample(logits, seed=9, **from_host, top_p=(0.75,) * 3), expected)


def test_seeds_keep_all_their_bits(backend):
    rows, seeds = random_rows([1000] * 3, "f4"), [2**64 - 1, 2**63, 2**32]
    logits, expected = backend.put(np.stack(rows)), sample_oracle.sample(rows, np.uint64(seeds), -1)
    for given in (seeds, backend.put(np.uint64(seeds)), backend.put(np.uint64(seeds).view("i8"))):
        result = sr.sample(logits, seed=given, counter=backend.put(np.int8(-1)))
        assert_drawn(result, expected, rows[0].dtype)


def test_a_lookup_is_sampled_as_its_rows(backend):
    (table,), ids = random_rows([30], "f2"), np.arange(60).reshape(3, 20) % 30
    weights = np.linspace(1, 3, 60, dtype="f4").reshape(3, 20)
    lookup = sr.Lookup(backend.put(table), backend.put(ids), backend.put(weights))
    expected = sample_oracle.sample(table[ids] * weights, 1, 2, top_k=5)
    assert_drawn(sr.sample(lookup, seed=1, counter=2, top_k=5), expected, table.dtype)


def test_no_rows_one_row_and_narrow_tokens(backend):
    tokens, logprobs = sr.sample(backend.put(np.zeros((0, 5), "f2")), seed=0, counter=0)
    assert_identical(tokens, np.zeros(0, "i8"))
    assert_identical(logprobs, np.zeros(0, "f4"))
    narrow = backend.put(np.zeros((), "i4"))
    logits = backend.put(np.float32([-1, -0.0, 0]))
    result = sr.sample(logits, seed=0, counter=0, temperature=0, out=(narrow, None))
    assert_all_identical(result, [np.int32(1), np.float32(0)])


def test_logits_may_require_a_gradient(backend):
    logits = torch.zeros(2, 4, device=backend.torch_device, requires_grad=True)
    assert not sr.sample(logits, seed=0, counter=0).logprobs.requires_grad
