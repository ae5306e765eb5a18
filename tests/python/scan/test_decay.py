"""Running sums with a decay."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import serried as sr
from backends import BFLOAT16, LAYOUTS, Backend, to_numpy
from expect import assert_identical, outside_of, raises, rows_in
from row_oracle import assert_decayed, decayed
from samples import CHUNK, SCAN_LENGTHS, random_rows, random_values, row_lengths, seeds

F = np.float32
DIRECTIONS = [{"exclusive": e, "reverse": r} for e in (False, True) for r in (False, True)]


def decays_for(rows, dtype=F):
    """Near 1, so that a chunk's first value still counts many chunks later."""
    rng = np.random.default_rng(1)
    return [rng.uniform(0.999, 1.0009, row.shape).astype(dtype) for row in rows]


def run(backend, layout, rows, decays, **options):
    decay = backend.rows(layout, decays) if isinstance(decays, list) else decays
    result = sr.cumsum(backend.rows(layout, rows), decay=decay, **options)
    assert not outside_of(result).any()
    return rows_in(result)


def check(backend, layout, rows, decays, **options):
    results = run(backend, layout, rows, decays, **options)
    for i, (actual, row) in enumerate(zip(results, rows, strict=True)):
        if len(row):
            assert_decayed(
                actual, row, decays[i] if isinstance(decays, list) else decays, **options
            )
    return np.concatenate(results)


def test_the_oracle_is_the_recurrence():
    x, decay = random_values((2, 300), "f8")
    y = [0]
    for value, factor in zip(x, decay, strict=True):
        y.append(value + factor * y[-1])
    np.testing.assert_allclose(decayed(x, decay), y[1:], rtol=1e-12)


def test_small_rows(backend):
    x = backend.ragged(F([1, 2, 4, 8, 8]), [0, 3, 3, 5])
    assert sr.cumsum(x, decay=0.5).tolist() == [[1, 2.5, 5.25], [], [8, 12]]
    assert sr.cumsum(x, decay=0.5, reverse=True).tolist() == [[3, 4, 4], [], [12, 8]]
    assert sr.cumsum(x, decay=0.5, exclusive=True).tolist() == [[0, 1, 2.5], [], [0, 8]]
    each = x.with_values(backend.put(F([9, 0, 2, 9, -1])))
    assert sr.cumsum(x, decay=each).tolist() == [[1, 2, 8], [], [8, 0]]
    assert sr.cumsum(x, decay=each, reverse=True).tolist() == [[19, 2, 4], [], [80, 8]]


@pytest.mark.parametrize("layout", [*LAYOUTS, "strided list"])
@given(lengths=row_lengths, seed=seeds, options=st.sampled_from(DIRECTIONS))
def test_any_rows(backend, layout, lengths, seed, options):
    rows = random_rows(lengths, F, seed)
    check(backend, layout, rows, 0.9995, **options)
    check(backend, layout, rows, decays_for(rows), **options)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "features"), [("f4", ()), ("f8", ()), ("f4", (2,)), (BFLOAT16, (2, 9))], ids=str
)
def test_every_form_of_a_decay_gives_the_cpu_s_bits(backend, dtype, features):
    rows, work = random_rows(SCAN_LENGTHS, dtype, 0, features), np.promote_types(dtype, F)
    for options in DIRECTIONS[1:3]:
        wanted = check(Backend("cpu"), "ragged", rows, -0.9995, **options)
        each = [np.full(row.shape, -0.9995, work) for row in rows]
        for_rows = sr.per_row(backend.put(np.full(len(rows), -0.9995, work)))
        for decay in (-0.9995, each, for_rows, backend.put(np.array(-0.9995, work))):
            assert_identical(np.concatenate(run(backend, "ragged", rows, decay, **options)), wanted)
        varying = decays_for(rows, work)
        assert_identical(
            check(backend, "ragged", rows, varying, **options),
            np.concatenate(run(Backend("cpu"), "ragged", rows, varying, **options)),
        )


def test_rows_of_several_levels(backend):
    rows = random_rows([7, CHUNK * CHUNK * 2 + 40 * CHUNK + 50, 3, CHUNK * CHUNK], F)
    rows = [np.abs(row) for row in rows]
    steady = check(backend, "ragged", rows, 1 - 2**-20)
    each = [np.full_like(row, 1 - 2**-20) for row in rows]
    assert_identical(np.concatenate(run(backend, "ragged", rows, each)), steady)
    assert_identical(np.concatenate(run(Backend("cpu"), "ragged", rows, each)), steady)


def test_a_row_has_the_same_bits_wherever_it_lies(backend):
    row = random_values(3 * CHUNK + 5, F)
    rows = [one for shift in range(40) for one in (np.ones(shift, F), row)]
    assert len({one.tobytes() for one in run(backend, "ragged", rows, 0.999)[1::2]}) == 1


@pytest.mark.parametrize("axis", [0, 1, 2, None])
def test_dense_axes_and_a_decay_for_each_row(backend, axis):
    x = random_values((3, 1100, 5), F)
    shape = () if axis is None else np.delete(x.shape, axis)
    for_rows = np.random.default_rng(0).uniform(0.5, 1, shape).astype(F)
    found = to_numpy(sr.cumsum(backend.put(x), axis, decay=sr.per_row(backend.put(for_rows))))
    if axis is not None:
        found, x = np.moveaxis(found, axis, 0), np.moveaxis(x, axis, 0)
    assert_decayed(found, x.reshape(found.shape), for_rows)


@pytest.mark.parametrize("reverse", [False, True])
def test_decays_are_read_by_their_own_rows(backend, reverse):
    rows = random_rows([5, 0, 1500, 40], F)
    decays = decays_for(rows)
    for layout in ("ragged", "padded"):
        own = backend.rows(layout, [np.zeros(2000, F), *decays])[1:]
        found = np.concatenate(run(backend, layout, rows, own, reverse=reverse))
        assert_identical(found, check(backend, layout, rows, decays, reverse=reverse))


@pytest.mark.sanitize
def test_unequal_lengths(backend):
    x, decay = backend.ragged(F([1, 1, 1, 1]), [0, 3, 4]), backend.ragged(F([2, 2]), [0, 2, 2])
    if backend.is_gpu:
        assert sr.cumsum(x, decay=decay).tolist() == [[1, 3, 1], [1]]
    else:
        with raises(ValueError, "row 0 of decay has length 2, but that of x has 3"):
            sr.cumsum(x, decay=decay)


def test_integers_give_float64_and_a_call_may_be_in_place(backend):
    assert_identical(sr.cumsum(backend.put(np.int8([100, 100])), decay=0.5), np.float64([100, 150]))
    x = backend.put_copy(np.ones(2000, F))
    assert sr.cumsum(x, decay=1, out=x) is x
    assert_identical(x, np.arange(1, 2001, dtype=F))


def test_bad_input(backend, ones, zeros):
    out, rows = zeros(4), sr.Ragged(ones(4), [0, 1, 4])
    with raises(ValueError, "decay has shape (3,)"):
        sr.cumsum(ones(4), decay=ones(3), out=out)
    with raises(ValueError, "cumsum: decay does not suit x; expand: per_row has shape (3,)"):
        sr.cumsum(rows, decay=sr.per_row(ones(3)))
    with raises(TypeError, "but x is a Ragged"):
        sr.cumsum(rows, decay=ones(4))
    with raises(TypeError, "cumsum: decay has type str"):
        sr.cumsum(ones(4), decay="0.9", out=out)
    with raises(TypeError, "decay has dtype complex64"):
        sr.cumsum(ones(4), decay=ones(4, dtype="c8"), out=out)
    with raises(ValueError, "out overlaps decay"):
        sr.cumsum(ones(4), decay=out, out=out)


@pytest.mark.usefixtures("vector_unit")
def test_every_vector_unit_and_thread_count_gives_the_same_bits():
    rows, cpu = random_rows(SCAN_LENGTHS, F), Backend("cpu")
    sr.set_num_threads(3)
    found = [np.concatenate(run(cpu, "ragged", rows, d)) for d in (0.99, decays_for(rows))]
    sr.debug.use_vector_unit("")
    sr.set_num_threads(1)
    for one, decay in zip(found, (0.99, decays_for(rows)), strict=True):
        assert_identical(one, np.concatenate(run(cpu, "ragged", rows, decay)))


@pytest.mark.parametrize("features", [(), (3,)], ids=str)
def test_a_lookup_is_copied_once_for_any_decay(backend, monkeypatch, features):
    table, ids = random_values((4, *features), F), [np.array([3, 0, 0]), np.array([1, 2])]
    x = sr.Lookup(backend.put(table), backend.ragged(np.concatenate(ids), [0, 3, 5]))
    copies, copy = [], sr.Lookup.to_ragged
    monkeypatch.setattr(sr.Lookup, "to_ragged", lambda x, **how: copies.append(x) or copy(x, **how))
    each = backend.ragged(np.full(5, 0.5, F), [0, 3, 5])
    for decay in (each, sr.per_row(backend.put(F([0.5, 0.5]))), backend.put(np.array(0.5, F))):
        for found, row in zip(rows_in(sr.cumsum(x, decay=decay)), ids, strict=True):
            assert_decayed(found, table[row], 0.5)
    assert len(copies) == 3


def test_a_compiled_call_takes_a_lookup_and_a_decay_for_each_row():
    links = sr.Links(sr.Ragged(torch.tensor([1, 1, 0, 1]), torch.tensor([0, 2, 4])), 2)
    run = torch.compile(
        lambda table, each: sr.cumsum(sr.Lookup(table, links), decay=sr.per_row(each)).buffer,
        fullgraph=True,
        backend="aot_eager",
    )
    each = torch.tensor([0.5, 2], requires_grad=True)
    result = run(torch.tensor([[1.0, 2], [4, 8]]), each)
    assert result.tolist() == [[4, 8], [6, 12], [1, 2], [6, 12]]
    assert torch.autograd.grad(result.sum(), each)[0].tolist() == [12, 3]


def test_rows_without_values(backend):
    x = backend.ragged(np.ones((0, 3), F), [0, 0])
    assert sr.cumsum(x, decay=sr.per_row(backend.put(F([0.5])))).tolist() == [[]]


def test_a_compiled_call_may_get_other_numbers():
    x = torch.ones(3, requires_grad=True)
    total = torch.compile(
        lambda d: sr.cumsum(x, decay=d).sum(), fullgraph=True, backend="aot_eager"
    )
    for decay in (0.5, 0.25, 2):
        assert torch.autograd.grad(total(decay), x)[0].tolist() == [
            1 + decay + decay**2,
            1 + decay,
            1,
        ]


@pytest.mark.gpu
def test_a_graph_reads_new_decays():
    x, for_rows = sr.Ragged(torch.ones(4, device="cuda"), [0, 2, 4]), torch.ones(2, device="cuda")
    sr.cumsum(x, decay=sr.per_row(for_rows))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = sr.cumsum(x, decay=sr.per_row(for_rows))
    for_rows.copy_(torch.tensor([0.5, 3]))
    graph.replay()
    assert result.tolist() == [[1, 1.5], [1, 4]]
