"""Any array of any call, as users really hold it, gives a clean copy's result or a named error."""

import itertools
import tempfile
from collections import UserDict, deque

import numpy as np
import pytest
import torch

import serried as sr
from backends import to_numpy
from every_operator import SMALL_CALLS, contents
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


def negated(tensor):
    return torch.complex(tensor, -tensor).conj().imag if tensor.is_floating_point() else tensor


def unsigned(array):
    return array.astype("u8") if array.dtype.kind == "i" else array


NUMPY_FORMS = {
    "Fortran order": (lambda array: np.array(array, order="F"), (), ""),
    "negative strides": (lambda array: viewed(np.asarray, array, "reversed"), (), ""),
    "zero strides": (repeated, OUTPUTS, "read-only"),
    "read-only": (read_only, OUTPUTS, "read-only"),
    "memory-mapped": (memory_mapped, (), ""),
    "unaligned": (unaligned, EVERY_ROLE, "not aligned"),
    "byte-swapped": (lambda a: a.astype(a.dtype.newbyteorder()), EVERY_ROLE, "byte-swapped"),
    "masked": (np.ma.masked_array, EVERY_ROLE, "masked"),
    "unsigned": (unsigned, ("indices",), "uint64"),
}
"""How a form is made, the roles in which it may be refused, and the cause that is then named."""

TORCH_FORMS = {
    "transposed": (lambda t: t.transpose(0, -1).contiguous().transpose(0, -1), (), ""),
    "every other": (lambda t: torch.stack([t, t], -1)[..., 1], (), ""),
    "expanded": (lambda t: t[-1:].expand(t.shape) if t.ndim else t, OUTPUTS, "share memory"),
    "a parameter": (lambda t: torch.nn.Parameter(t, requires_grad=False), (), ""),
    "negated": (negated, EVERY_ROLE, "negated"),
}


def outcome(call, array):
    try:
        return contents(call(array))
    except (TypeError, ValueError) as error:
        return str(error)


def check_each_argument(name, put, form, refusable, cause):
    call, roles = SMALL_CALLS[name], []
    assert not isinstance(outcome(call, lambda array, role: roles.append(role) or put(array)), str)

    def with_one_changed(place, change):
        count = itertools.count()
        return lambda array, _: change(put(array)) if next(count) == place else put(array)

    for place, role in enumerate(roles):
        actual = outcome(call, with_one_changed(place, form))
        if role in refusable and isinstance(actual, str):
            assert cause in actual.lower(), (name, place)
            continue

        def clean_copy(original):
            changed = form(original)
            values = changed.resolve_neg() if isinstance(changed, torch.Tensor) else changed
            return put(np.array(to_numpy(values), to_numpy(original).dtype, order="C"))

        assert actual == outcome(call, with_one_changed(place, clean_copy)), (name, place)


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
    for call in (sr.sort, sr.cumsum, sr.softmax, sr.unstack, lambda x: sr.concat([x, x])):
        with pytest.raises(ValueError, match=r"has (0|no) axes|shape \(\)"):
            call(x)


def test_conjugated_views(backend):
    x = torch.tensor([1j, 2j], device=backend.torch_device).conj()
    for call in (sr.unstack, lambda x: sr.concat([x]), lambda x: sr.Ragged(x, [0, 2])):
        with pytest.raises(ValueError, match="conjugated view; call resolve_conj"):
            call(x)
