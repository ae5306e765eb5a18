"""Any array of any call, as users really hold it, gives a clean copy's result or a named error."""

import itertools
import tempfile
from collections import UserDict, deque

import numpy as np
import pytest
import torch

import serried as sr
from backends import to_numpy
from catalogue import SMALL_CALLS
from catalogue.calls import contents
from views import viewed

OUTPUTS, EVERY_ROLE = ("output",), ("input", "indices", "output")


def unaligned(array):
    memory = np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def read_only(array):
    array.flags.writeable = False
    return array


def memory_mapped(array):
    with tempfile.TemporaryFile() as file:
        mapped = np.memmap(file, array.dtype, "w+", shape=array.size).reshape(array.shape)
    mapped[...] = array
    return mapped


def repeated(array):
    return array if array.ndim == 0 else np.broadcast_to(array[-1:], array.shape)


def expanded(tensor):
    return tensor[-1:].expand(tensor.shape) if tensor.ndim else tensor


def negated(tensor):
    return torch.complex(tensor, -tensor).conj().imag if tensor.is_floating_point() else tensor


def in_a_record(array):
    """A field of a packed structured array, whose stride is no multiple of its elements."""
    records = np.zeros(array.shape, [("flag", "u1"), ("field", array.dtype)])
    records["field"] = array
    return records["field"]


def as_integers(dtype):
    return lambda array: array.astype(dtype) if array.dtype.kind == "i" else array


def as_column(library):
    def column(array):
        return pytest.importorskip(library).Series(array) if array.ndim == 1 else array

    return column


NUMPY_FORMS = {
    "Fortran order": (lambda array: np.array(array, order="F"), (), ""),
    "negative strides": (lambda array: viewed(np.asarray, array, "reversed"), (), ""),
    "zero strides": (repeated, OUTPUTS, "read-only"),
    "read-only": (read_only, OUTPUTS, "read-only"),
    "memory-mapped": (memory_mapped, (), ""),
    "unaligned": (unaligned, (), ""),
    "in a record": (in_a_record, (), ""),
    "byte-swapped": (lambda a: a.astype(a.dtype.newbyteorder()), EVERY_ROLE, "byte-swapped"),
    "masked": (np.ma.masked_array, EVERY_ROLE, "masked"),
    **{dtype: (as_integers(dtype), (), "") for dtype in ("i1", "i2", "u1", "u2", "u4", "u8")},
    "unaligned uint32": (lambda array: unaligned(as_integers("u4")(array)), (), ""),
    **{library: (as_column(library), OUTPUTS, "read-only") for library in ("pandas", "polars")},
}
"""How a form is made, the roles in which it may be refused, and the cause that is then named."""

TORCH_FORMS = {
    "transposed": (lambda t: t.transpose(0, -1).contiguous().transpose(0, -1), (), ""),
    "every other": (lambda t: torch.stack([t, t], -1)[..., 1], (), ""),
    "expanded": (expanded, OUTPUTS, "share memory"),
    "a parameter": (lambda t: torch.nn.Parameter(t, requires_grad=False), (), ""),
    "negated": (negated, EVERY_ROLE, "negated"),
    **{
        name: (
            lambda t, name=name: t.to(getattr(torch, name)) if t.dtype == torch.int64 else t,
            (),
            "",
        )
        for name in ("int16", "uint8", "uint32", "uint64")
    },
}


def check_each_argument(name, put, form, refusable, cause):
    call, roles = SMALL_CALLS[name], []
    call(lambda array, role: roles.append(role) or put(array))

    def with_one_changed(place, change):
        count = itertools.count()
        return lambda array, _: change(put(array)) if next(count) == place else put(array)

    def clean_copy(original):
        changed = form(original)
        values = changed.resolve_neg() if isinstance(changed, torch.Tensor) else changed
        return put(np.array(to_numpy(values), to_numpy(original).dtype, order="C"))

    for place, role in enumerate(roles):
        if role == "indices" and form in (repeated, expanded):
            continue  # repeats of their last entry are no valid indices
        try:
            actual = contents(call(with_one_changed(place, form)))
        except (TypeError, ValueError) as error:
            if role not in refusable or cause not in str(error).lower():
                raise
        else:
            assert actual == contents(call(with_one_changed(place, clean_copy))), (name, place)


@pytest.mark.parametrize("form", NUMPY_FORMS)
def test_numpy_forms(form):
    for name in SMALL_CALLS:
        check_each_argument(name, np.array, *NUMPY_FORMS[form])


@pytest.mark.parametrize("form", TORCH_FORMS)
def test_torch_forms(backend, form):
    def put(array):
        return torch.tensor(array, device=backend.torch_device)

    for name in SMALL_CALLS:
        check_each_argument(name, put, *TORCH_FORMS[form])


@pytest.mark.gpu
def test_pinned_tensors_are_on_the_host():
    for name in SMALL_CALLS:
        check_each_argument(name, torch.tensor, torch.Tensor.pin_memory, (), "")


@pytest.mark.parametrize("collect", [tuple, iter, deque, sr.Batch, lambda xs: (x for x in xs)])
def test_any_sequence_of_tensors(backend, collect):
    xs = [backend.put(np.float32([3, 1])), backend.put(np.float32([2, 4]))]
    totals = backend.put_copy(np.zeros(2, "f4"))
    add = sr.Update("total = x;", reads="x", reduces={"total": "sum"})
    for call in (
        *(sr.max, sr.concat, sr.stack, sr.sort, sr.cumsum, sr.softmax),
        lambda xs: sr.cast(xs, "int8"),
        lambda xs: sr.take(xs, backend.put([1, 0])),
        lambda xs: sr.expand(totals, xs),
        lambda xs: sr.take_rows(xs, [1, 1]),
        lambda xs: add(x=xs, total=sr.per_row(totals)) or totals,
    ):
        assert contents(call(collect(xs))) == contents(call(xs))


@pytest.mark.parametrize("collect", [iter, deque, lambda xs: dict(enumerate(xs)).values()])
def test_any_sequence_of_rows_or_rings(collect):
    rows = sr.Ragged(np.ones(1), [0, 1])
    assert sr.concat(collect([rows, rows]), 1).tolist() == [[1, 1]]
    rings = [np.zeros((2, 1)), np.zeros((2, 1))]
    sr.Update("x = member + 1;", writes="x")(x=sr.slot(collect(rings), np.array(1)))
    assert np.ravel(rings).tolist() == [0, 1, 0, 2]


@pytest.mark.parametrize("collect", [set, dict.fromkeys, UserDict.fromkeys])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_sets_and_mappings_are_no_lists(collect, requires_grad):
    xs = collect([torch.ones(2, requires_grad=requires_grad)])
    for call in (sr.sum, sr.concat, sr.cumsum):
        with pytest.raises(TypeError, match=f"has type .*{type(xs).__name__}"):
            call(xs)


def test_zero_dimensional_arrays(backend):
    x = backend.put(np.float32(3))
    assert sr.sum(x).tolist() == sr.cast(x, "int8").tolist() == 3
    assert sr.sum([x, x]).tolist() == sr.stack([x, x]).tolist() == [3, 3]
    assert sr.sort(x, None).tolist() == sr.cumsum(x, None).tolist() == [3]
    for call in (
        sr.unstack,
        lambda x: sr.concat([x, x]),
        lambda x: sr.sum(x, 1),
        lambda x: sr.sort(x, -2),
    ):
        with pytest.raises(ValueError, match=r"has (0|no) axes|shape \(\)"):
            call(x)


@pytest.mark.parametrize("axis", [0, -1])
def test_a_zero_dimensional_array_has_an_axis_as_in_pytorch(backend, axis):
    x = torch.tensor(2.0, device=backend.torch_device, requires_grad=True)
    zero = torch.tensor(0, device=x.device)
    names = (
        "sum",
        "mean",
        "prod",
        "logsumexp",
        "argmax",
        "cumsum",
        "softmax",
        "log_softmax",
        "argsort",
    )
    for ours, theirs in (
        *((getattr(sr, name)(x, axis), getattr(torch, name)(x, axis)) for name in names),
        (sr.max(x, axis, keepdims=True), x.amax(axis, True)),
        (sr.sort(x, axis), x.sort(axis).values),
        (sr.topk(x, 1, axis).values, x.topk(1, axis).values),
        (sr.take(x, zero, axis), x.gather(axis, zero)),
        (sr.index_select(x, zero, axis), x.index_select(axis, zero)),
        (sr.put(x, zero, x, axis), x.detach().scatter(axis, zero, x)),
        (sr.expand(x, x, axis), x.clone()),
        (sr.compress(x, x > 0).values, x.masked_select(x > 0)),
    ):
        torch.testing.assert_close(ours, theirs)
        if theirs.requires_grad:
            torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)))


def test_unaligned_arrays_are_read_and_written_at_each_run():
    x, lengths = unaligned(np.ones((2, 3), "f4")), unaligned(np.uint16([1, 2]))
    batch, job = sr.Batch([x]), sr.Update("x *= 2;", writes="x").bind(x=sr.Padded(x, lengths))
    x += 1
    lengths[0] = 3
    job()
    assert sr.cumsum(x, out=x).tolist() == [[4, 8, 12], [4, 8, 10]]
    assert sr.sum(batch).tolist() == [46]


def test_unaligned_outputs_may_not_overlap():
    x = unaligned(np.ones(4, "f4"))
    for call, text in (
        (lambda: sr.cumsum(x[1:], out=x[:-1]), "out overlaps x"),
        (
            lambda: sr.split(np.zeros(4, "f4"), 2, out=[x[:2], x[1:3]]),
            r"out\[1\] overlaps out\[0\]",
        ),
        (
            lambda: sr.cast(np.zeros(4), out=np.lib.stride_tricks.as_strided(x, strides=[0])),
            "share memory",
        ),
    ):
        with pytest.raises(ValueError, match=text):
            call()
    assert x.tolist() == [1] * 4


def test_lists_of_indices_of_any_integer_dtype(backend):
    xs = [backend.put(np.float32([3, 4])), backend.put(np.float32([5]))]
    indices = [backend.put(np.uint8([1, 1, 0])), backend.put(np.int64([-1]))]
    assert sr.take(xs, sr.Batch(indices)).tolist() == [[4, 4, 3], [0]]


@pytest.mark.gpu
def test_a_graph_reads_narrow_lengths_anew():
    rows = sr.Padded(
        torch.ones(2, 5, device="cuda"), torch.zeros(2, dtype=torch.uint8, device="cuda")
    )
    job, graph = sr.Update("x *= 2;", writes="x").bind(x=rows), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        job()
        sums = sr.sum(rows)
    rows.lengths.fill_(3)
    graph.replay()
    assert sums.tolist() == [6, 6]


def test_conjugated_views(backend):
    x = torch.tensor([1j, 2j], device=backend.torch_device).conj()
    for call in (sr.unstack, lambda x: sr.concat([x]), lambda x: sr.Ragged(x, [0, 2])):
        with pytest.raises(ValueError, match="conjugated view; call resolve_conj"):
            call(x)
