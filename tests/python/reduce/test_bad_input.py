"""Bad input gets an error that names the cause, and nothing is written."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import serried as sr
from backends import to_numpy
from expect import raises
from samples import seeds


def by_ids(values, ids):
    return sr.Ragged.from_row_ids(values, ids, 3)


@pytest.mark.parametrize(
    ("offsets", "text"),
    [
        ([0, 5, 3, 8], "Ragged: offsets[2] is 3, but must not fall below offsets[1], which is 5"),
        ([-1, 5], "Ragged: offsets[0] is -1, but must not be negative"),
        ([0, 4, 9, 2], "Ragged: offsets[2] is 9, but values has length 8"),
        ([0] * 70_000 + [-3, -4], "Ragged: offsets[70000] is -3"),
    ],
    ids=["falls", "negative", "past-the-end", "late"],
)
@pytest.mark.parametrize("form", ["list", "int32", "int64"])
def test_bad_offsets(backend, offsets, text, form):
    given_offsets = offsets if form == "list" else backend.put(np.array(offsets, form))
    with raises(ValueError, text):
        sr.Ragged(backend.put(np.ones(8)), given_offsets)


@pytest.mark.parametrize(
    ("values", "offsets", "kind", "text"),
    [
        (
            np.ones(8),
            np.ones(2),
            TypeError,
            "offsets has dtype float64, but must be int32 or int64",
        ),
        (np.ones(8), np.ones((1, 2), int), ValueError, "offsets has shape (1, 2)"),
        (np.ones(8), np.ones(0, int), ValueError, "offsets is empty"),
        (np.ones(()), np.zeros(1, int), ValueError, "values has shape ()"),
    ],
)
def test_bad_structure_is_refused_even_unchecked(backend, values, offsets, kind, text):
    with raises(kind, f"Ragged: {text}"):
        backend.ragged(values, offsets, check=False)


@pytest.mark.parametrize("offsets", [[0, 1.5], [[0, 1]], None, "01", [0, 2**70]])
def test_offsets_that_are_no_integers(offsets):
    with raises(TypeError, "Ragged: offsets must be an array or a list of integers"):
        sr.Ragged(np.ones(8), offsets)


@pytest.mark.parametrize(
    ("out", "kind", "text"),
    [
        (np.zeros(3, "f4"), ValueError, "sum: out has shape (3,), but the result has (2,)"),
        (np.zeros((2, 1), "f4"), ValueError, "sum: out has shape (2, 1)"),
        (np.zeros(2, "f8"), TypeError, "sum: out has dtype float64, but the result has float32"),
    ],
)
def test_wrong_out_is_left_alone(backend, out, kind, text):
    out = backend.put(out)
    with raises(kind, text):
        sr.sum(backend.ragged(np.ones(8, "f4"), [0, 3, 8]), out=out)
    assert not to_numpy(out).any()


def test_read_only_out():
    out = np.zeros(1)
    out.flags.writeable = False
    with raises(ValueError, "sum: out is read-only"):
        sr.sum(sr.Ragged(np.ones(8), [0, 8]), out=out)


def test_overlapping_out(backend):
    table = torch.ones(8, 2, dtype=torch.int64, device=backend.torch_device)
    rows = sr.Ragged(table[:, 0], [0, 3, 8])
    with raises(ValueError, "sum: out overlaps values"):
        sr.sum(rows, out=table[6:, 0])
    with raises(ValueError, "sum: out overlaps offsets"):
        sr.sum(rows, out=rows.offsets[1:])
    with raises(ValueError, "sum: out has strides (0,), so its elements share memory"):
        sr.sum(rows, out=table[0, 1].expand(2))
    assert table.eq(1).all()
    assert sr.sum(rows, out=table[:2, 1]).tolist() == [3, 5]


@pytest.mark.parametrize(
    ("options", "kind", "text"),
    [
        ({"axis": 0}, ValueError, "max: axis is 0, but only a dense tensor has axes"),
        ({"dtype": "float128"}, TypeError, "max: dtype is 'float128'"),
        ({"dtype": "nonsense"}, TypeError, "max: dtype is 'nonsense'"),
        ({"dtype": "complex64"}, TypeError, "max: dtype is complex64"),
        ({"empty": 300}, ValueError, "max: empty is 300, which uint8 cannot hold"),
        ({"empty": 0.5}, ValueError, "max: empty is 0.5, which uint8 cannot hold"),
        ({"empty": np.nan}, ValueError, "max: empty is nan"),
        ({"empty": "0"}, TypeError, "max: empty is '0', but must be a number"),
        ({"out": [0]}, TypeError, "max: out has type list"),
    ],
)
def test_bad_options(options, kind, text):
    with raises(kind, text):
        sr.max(sr.Ragged(np.ones(8, np.uint8), [0, 8]), **options)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.float8_e5m2])
def test_dtypes_that_cannot_be_reduced(dtype):
    with raises(
        TypeError, f"has dtype {str(dtype).removeprefix('torch.')}, which cannot be reduced"
    ):
        sr.sum(sr.Ragged(torch.zeros(8, dtype=dtype), [0, 8]))


@pytest.mark.parametrize(
    ("axis", "kind", "text"),
    [
        (3, ValueError, "sum: axis is 3, but x has 3 axes"),
        ((0, -4), ValueError, "sum: axis[1] is -4, but x has 3 axes"),
        ((2, 0, -1), ValueError, "sum: axis[2] is -1, which repeats axis[0]"),
        (1.0, TypeError, "sum: axis is 1.0, but must be an integer"),
        ((0, True), TypeError, "sum: axis[1] is True"),
    ],
)
def test_bad_axes(axis, kind, text):
    with raises(kind, text):
        sr.sum(np.ones((2, 3, 4)), axis)


@pytest.mark.parametrize("x", [[np.ones(2)], sr.Batch([]), sr.Padded(np.ones((1, 2)), [1])])
@pytest.mark.parametrize("axis", [0, 1, -2, (-1, 0)])
def test_only_dense_inputs_have_axes_to_choose_from(x, axis):
    with raises(ValueError, f"sum: axis is {axis}, but only a dense tensor has axes"):
        sr.sum(x, axis)


@pytest.mark.parametrize("last", [-1, np.int64(-1)])
@pytest.mark.parametrize(
    "x",
    [[np.array([2, 1])], sr.Ragged(np.array([2, 1]), [0, 2]), sr.Padded(np.array([[2, 1]]), [2])],
)
def test_the_last_axis_is_the_rows_where_there_are_no_features(x, last):
    one = np.array([1])
    assert sr.sum(x, last).tolist() == [3]
    assert sr.stats(x, ["argmin"], [last])[0].tolist() == [1]
    assert sr.cumsum(x, last).tolist() == [[2, 3]]
    assert sr.sort(x, last).tolist() == [[1, 2]]
    assert sr.topk(x, 1, last).values.tolist() == [[2]]
    assert sr.take(x, one, last).tolist() == [1]
    assert sr.expand(one, x, last).tolist() == [[1, 1]]
    assert sr.put(one * 7, one, x, last).tolist() == [[0, 7]]


@pytest.mark.filterwarnings("ignore:take. indices of shape")
@pytest.mark.parametrize("last", [-1, np.int64(-1)])
@pytest.mark.parametrize(
    "x",
    [[np.ones((2, 2))], sr.Ragged(np.ones((2, 2)), [0, 2]), sr.Padded(np.ones((1, 2, 2)), [2])],
)
def test_the_last_axis_is_not_taken_for_the_rows(x, last):
    first = sr.argmax(x)
    calls = dict.fromkeys(("sum", "cumsum", "softmax", "log_softmax", "sort", "argsort"), (x,))
    calls |= {"topk": (x, 1), "topk_mask": (x, 1), "take": (x, first), "expand": (first, x)}
    for name, arguments in (calls | {"put": (first, first, x)}).items():
        getattr(sr, name)(*arguments)
        with raises(ValueError, f"{name}: axis is -1, but only a dense tensor has axes"):
            getattr(sr, name)(*arguments, axis=last)


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_no_mask_is_dropped():
    masked = np.ma.masked_equal([[0, 2], [9, 2]], 9)
    for nested in (masked, [masked], [masked[1]], [[masked[1]]], [list(masked[1])]):
        with raises(TypeError, "Ragged.from_list: nested holds a masked array"):
            sr.Ragged.from_list(nested)
    with raises(TypeError, "offsets must be an array or a list of integers: it is a masked array"):
        sr.Ragged(np.ones(2), masked[:, 0])
    with raises(TypeError, "MaskedTensor"):
        sr.sum(torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False])))


@pytest.mark.parametrize(
    ("build", "indices", "text"),
    [
        (sr.Padded, [2, 4, 0, 1], "Padded: lengths[1] is 4, but the capacity is 3"),
        (sr.Padded, [2, 3, 0, -1], "Padded: lengths[3] is -1, but must not be negative"),
        (sr.Padded, [2, 3], "Padded: lengths has 2 entries, but data has 4 rows"),
        (sr.Ragged.from_lengths, [2, -1], "from_lengths: lengths[1] is -1"),
        (sr.Ragged.from_lengths, [2**62] * 4, "lengths[0] is 4611686018427387904, but values"),
        (
            sr.Ragged.from_lengths,
            [2, 0, 3, 0],
            "lengths[2] brings the total to 5, but values has length 4",
        ),
        (
            by_ids,
            [0, 2, 1, 2],
            "sorted_ids[2] is 1, but must not fall below sorted_ids[1], which is 2",
        ),
        (by_ids, [0, 1, 2, 3], "Ragged.from_row_ids: sorted_ids[3] is 3, but there are 3 rows"),
        (by_ids, [0, 1], "sorted_ids has 2 entries, but values has length 4"),
    ],
)
@pytest.mark.parametrize("on_host", [False, True])
def test_bad_lengths_and_row_ids(backend, build, indices, text, on_host):
    with raises(ValueError, text):
        build(backend.put(np.ones((4, 3))), indices if on_host else backend.put(indices))


@pytest.mark.parametrize(
    ("call", "kind", "text"),
    [
        (lambda x: sr.sum([x, x, 3.0]), TypeError, "sum: x[2] has type float"),
        (lambda x: sr.Batch([x, None]), TypeError, "Batch: tensors[1] has type NoneType"),
        (lambda x: sr.sum({"a": x}), TypeError, "sum: x has type dict"),
        (
            lambda x: sr.sum([x, x.astype("f4")]),
            TypeError,
            "x[1] has dtype float32, but x[0] has float64",
        ),
        (lambda x: sr.sum([x, x + 0j]), TypeError, "x[1] has dtype complex128, which cannot"),
        (lambda x: sr.sum([x + 1, x], out=x[:2]), ValueError, "sum: out overlaps x[1]"),
        (
            lambda x: sr.sum(x, keepdims="no"),
            TypeError,
            "keepdims is 'no', but must be True or False",
        ),
        (lambda x: sr.stats(x, ["norm p"]), ValueError, "no reducer named 'norm p'"),
        (lambda x: sr.Batch(3), TypeError, "Batch: tensors is 3, but must be a list"),
        (lambda x: sr.Ragged.from_row_ids(x, [0] * 4, 2**70), ValueError, "Ragged.from_row_ids: "),
        (lambda x: sr.sum(torch.ones(1).expand(2**50, 2), 1), MemoryError, "sum: "),
        (
            lambda x: sr.argmax(np.ones(300), dtype="int8"),
            ValueError,
            "int8, which cannot hold the index 299",
        ),
        (
            lambda x: sr.argmax(np.ones(2051), dtype="float16"),
            ValueError,
            "cannot hold the index 2049",
        ),
        (lambda x: sr.argmin(x, dtype="uint8"), ValueError, "cannot hold the index -1"),
        (lambda x: sr.norm(x, ord=-1), ValueError, "norm: ord is -1"),
        (lambda x: sr.norm(x, ord="fro"), TypeError, "norm: ord is 'fro'"),
        (lambda x: sr.var(x, correction=np.nan), ValueError, "var: correction is nan"),
        (
            lambda x: sr.stats(x, ["median"]),
            ValueError,
            "stats: there is no reducer named 'median'",
        ),
        (lambda x: sr.stats(x, "sum"), TypeError, "stats: names is 'sum'"),
        (lambda x: sr.stats(x, ["sum"] * 17), ValueError, "stats: there are 17 reducers"),
        (lambda x: sr.stats(x, ["sum"], ddof=1), TypeError, "stats: got an unexpected keyword"),
        (
            lambda x: sr.stats(x, ["sum"], out=(None, None)),
            ValueError,
            "out has 2 tensors, but there are 1",
        ),
        (
            lambda x: sr.stats(x, ["min", "max"], out=[np.ones(())] * 2),
            ValueError,
            "out[1] overlaps out[0]",
        ),
        (lambda x: sr.Padded(x, [1] * 4), ValueError, "Padded: data has shape (4,)"),
        (
            lambda x: sr.Ragged(x, [0, 1]).with_values(x[1:]),
            ValueError,
            "with_values: values has shape (3,)",
        ),
        (lambda x: sr.Ragged.from_list([[1], 2]), TypeError, "from_list: nested[1] is 2"),
        (lambda x: sr.Ragged.from_list([[[1, 2]], [[3]]]), ValueError, "Ragged.from_list: "),
        (lambda x: sr.Ragged.from_row_ids(x, [0] * 4, -1), ValueError, "from_row_ids: rows is -1"),
        (
            lambda x: sr.sum(np.ones((2,) * 9).T),
            ValueError,
            "more than 8 axes whose strides cannot be merged",
        ),
    ],
)
def test_other_bad_arguments(call, kind, text):
    with raises(kind, text):
        call(np.ones(4))


@pytest.mark.gpu
def test_mixed_devices():
    with raises(ValueError, "sum: x[2] is on cpu, but x[0] is on cuda:0"):
        sr.sum([torch.ones(1).cuda(), torch.ones(1).cuda(), torch.ones(1)])
    with raises(ValueError, "Ragged: offsets is on cuda:0, but the call runs on cpu"):
        sr.Ragged(torch.ones(8), torch.tensor([0, 8]).cuda())
    with raises(ValueError, "sum: out is on cpu, but the call runs on cuda:0"):
        sr.sum(sr.Ragged(torch.ones(8).cuda(), [0, 8]), out=torch.zeros(1))


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(200_000,), (200_000, 2), (20_000, 32)], ids=str)
@settings(max_examples=6)
@given(st.integers(1, 40_000), st.sampled_from([1, 2, 2**40]), seeds)
def test_unchecked_offsets_do_no_harm(backend, shape, count, reach, seed):
    """compute-sanitizer sees the reads. Here, nothing may hang or write outside `out`."""
    rng = np.random.default_rng(seed)
    offsets = rng.integers(shape[0] * (1 - reach), shape[0] * reach, count + 1)
    if seed % 2:
        offsets[: count // 2].sort()
    memory = backend.put(np.full((count + 128, *shape[1:]), -1, np.float32))
    sr.sum(backend.ragged(np.ones(shape, np.float32), offsets, check=False), out=memory[64:-64])
    assert (to_numpy(memory[:64]) == -1).all()
    assert (to_numpy(memory[-64:]) == -1).all()


@pytest.mark.sanitize
@pytest.mark.parametrize("shape", [(300, 20), (300, 3000), (30, 3000, 4)], ids=str)
def test_unchecked_lengths_and_ids_do_no_harm(backend, shape):
    junk = backend.put(np.random.default_rng(0).integers(-5000, 5000, shape[0]))
    data = backend.put(np.ones(shape, np.float32))
    assert (to_numpy(sr.sum(sr.Padded(data, junk, check=False))) <= shape[1]).all()
    for rows in (
        sr.Ragged.from_lengths(data, junk, check=False),
        sr.Ragged.from_row_ids(data, junk, 9, check=False),
    ):
        assert (to_numpy(rows.row_ids()) < len(rows)).all()
        assert (to_numpy(rows.lengths) <= shape[0]).all()


@pytest.mark.gpu
@pytest.mark.sanitize
def test_unchecked_offsets_with_tiles_found_ahead():
    torch.manual_seed(0)
    offsets = torch.randint(-1000, 10_000_000, (5000,), device="cuda")
    memory = torch.full((len(offsets) + 127,), -1.0, device="cuda")
    before = sr.debug.launch_count()
    sr.sum(
        sr.Ragged(torch.ones(9_000_000, device="cuda"), offsets, check=False), out=memory[64:-64]
    )
    assert sr.debug.launch_count() - before == 3
    assert torch.cat([memory[:64], memory[-64:]]).eq(-1).all()
