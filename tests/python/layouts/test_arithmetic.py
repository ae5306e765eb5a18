"""Ragged and Padded as arrays, against NumPy on each row by itself."""

import operator
import warnings

import numpy as np
import pytest
import torch

import serried as sr
from backends import Backend, to_numpy, to_torch

pytestmark = pytest.mark.filterwarnings("error")

LENGTHS = [3, 0, 1, 40, 0]
STORED = ["ragged", "padded"]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lt", "le", "gt", "ge"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]


class TensorsOnTheHost(Backend):
    def put(self, array):
        return to_torch(np.asarray(array))


@pytest.fixture(params=["numpy", "torch", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    """Each library hands its operators over in its own way."""
    return (TensorsOnTheHost if request.param == "torch" else Backend)(request.param)


def some_rows(seed, dtype="f4", features=()):
    rng = np.random.default_rng(seed)
    return [rng.integers(1, 5, (n, *features)).astype(dtype) for n in LENGTHS]


def assert_rows(actual, expected, kind=None):
    assert kind is None or type(actual) is kind
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(to_numpy(ours), theirs, rtol=1e-6)


@pytest.mark.parametrize("layout", STORED)
@pytest.mark.parametrize(
    ("name", "dtype"),
    [*[(name, "f4") for name in ARITHMETIC], *[(name, "i4") for name in (*BITWISE, "floordiv")]],
)
def test_each_operator_with_each_kind_of_operand(backend, layout, name, dtype):
    function = getattr(operator, name)
    own, others = some_rows(0, dtype, (2,)), some_rows(1, dtype, (2,))
    rows = backend.rows(layout, own)
    entries, vector = np.arange(1, 11, dtype=dtype).reshape(5, 2), np.array([3, 2], dtype)
    for operand, for_each_row in (
        (2, [2] * 5),
        (np.dtype(dtype).type(2), [2] * 5),
        (backend.put(vector), [vector] * 5),
        (sr.per_row(backend.put(entries)), entries),
        (sr.per_row(backend.put(entries[:, 0])), entries[:, 0]),
        (rows, own),
        (backend.rows("ragged", [others[3], *others])[1:], others),
        (backend.rows("padded", others), others),
        (backend.rows("batch", [row[:, 0] for row in others]), [row[:, :1] for row in others]),
    ):
        assert_rows(function(rows, operand), map(function, own, for_each_row), type(rows))
        assert_rows(function(operand, rows), map(function, for_each_row, own))


@pytest.mark.parametrize("layout", STORED)
def test_unary_operators_and_functions(backend, layout):
    own = [row - 2 for row in some_rows(2)]
    rows = backend.rows(layout, own)
    library = torch if isinstance(rows.dtype, torch.dtype) else np
    for function in (operator.neg, operator.pos, abs, lambda x: ~(x > 0) | (x < -1)):
        assert_rows(function(rows), map(function, own), type(rows))
    assert_rows(library.exp(rows), map(np.exp, own), type(rows))
    assert_rows(library.log(rows + 2), [np.log(row + 2) for row in own])
    assert_rows(library.maximum(rows, -rows), map(abs, own))
    assert_rows(library.clip(rows, 0, 1), [row.clip(0, 1) for row in own], type(rows))
    assert_rows(library.where(rows > 0, rows, 0), [row.clip(0) for row in own], type(rows))
    assert_rows(rows.eq(0), [row == 0 for row in own])
    assert_rows(rows.ne(-rows), [row != 0 for row in own])
    assert_rows((rows > 0).map(library.where, rows, rows * 0), [row.clip(0) for row in own])
    assert_rows(rows.positions(), map(np.arange, LENGTHS), type(rows))


def test_pytorchs_functions(backend):
    rows = sr.Ragged(torch.tensor([-1.0, 2, 3], device=backend.torch_device), [0, 2, 3])
    assert torch.nn.functional.relu(rows).tolist() == [[0, 2], [3]]
    assert torch.clamp(rows, max=sr.per_row(sr.mean(rows))).tolist() == [[-1, 0.5], [3]]
    assert torch.where(rows > 2, rows, 0).tolist() == [[0, 0], [3]]
    assert torch.tanh(rows).values.equal(rows.values.tanh())
    assert (rows.values == rows, rows in [rows.values, rows]) == (False, True)
    for alias in (torch.negative, torch.arctan, torch.special.erf, torch.nn.functional.logsigmoid):
        assert alias(rows).values.equal(alias(rows.values))
    assert torch.floor_divide(torch.multiply(rows, 3), 2).tolist() == [[-2, 3], [4]]
    for function in (torch.sum, torch.max, torch.tanh_, lambda x: torch.cumsum(x, 0)):
        with pytest.raises(TypeError, match="does not mark this function as elementwise"):
            function(rows)
    with pytest.raises(TypeError, match="cannot write in place"):
        torch.nn.functional.relu(rows, inplace=True)
    with pytest.raises(TypeError, match="where: the result does not have an element for each"):
        torch.where(rows > 2)
    with pytest.raises(TypeError, match="exp: the values are PyTorch's"):
        np.exp(rows)


@pytest.mark.gpu
def test_cupys_functions():
    cupy = pytest.importorskip("cupy")
    rows = sr.Padded(cupy.asarray([[1.0, 4], [9, 0]]), [2, 1])
    for root in (np.sqrt(rows), cupy.sqrt(rows), cupy.asarray(1.0) * rows**0.5):
        assert (root.tolist(), type(root.data)) == ([[1, 2], [3]], cupy.ndarray)
    assert rows.to("cpu", "float32").to("float16").data.tolist() == [[1, 4], [9, 0]]
    assert (rows.to("cuda:0").device, rows[:, 1:].tolist()) == (rows.device, [[4], []])


def test_an_array_never_runs_along_the_places(backend):
    rows = sr.Ragged(backend.put(np.float32([1, 2])), [0, 1, 2])
    for function in (operator.mul, lambda a, b: b * a):
        with pytest.raises(ValueError, match=r"shape \(2,\) has more axes .* per_row"):
            function(rows, backend.put(np.float32([10, 100])))
    with pytest.raises(TypeError, match="multiply: an operand is a list"):
        rows * sr.per_row([10, 100])
    extended = []
    extended += rows
    assert len(extended) == 2
    with pytest.raises(TypeError, match="add: an operand is a list"):
        np.add(rows, [10, 100])
    with pytest.raises(ValueError, match="other operand has 1 rows, but the first has 2"):
        rows + rows[1:]


def test_unequal_lengths(backend):
    values = backend.put(np.float32([1, 2, 3]))
    a, b = sr.Ragged(values, [0, 1, 3]), sr.Ragged(values * 10, [0, 2, 3])
    if backend.is_gpu:
        assert (a + b).tolist() == [[11], [32, 3]]
    else:
        with pytest.raises(ValueError, match=r"add: .*the other operand .* 2.* the first .* 1"):
            a + b


def test_numpy_still_sees_nested_sequences():
    rows = sr.Ragged(np.arange(4), [0, 2, 4])
    assert (np.sum(rows), np.max(rows, 0).tolist()) == (6, [2, 3])
    with pytest.raises(TypeError, match="add: rows can be neither out nor where"):
        np.add.accumulate(np.ones((2, 2)), out=rows)
    assert np.array_equal(rows, np.stack(rows))
    assert np.where(rows)[1].tolist() == [1, 0, 1]
    assert np.matmul(rows, [1, 1]).tolist() == [1, 5]
    assert [part.tolist() for part in np.divmod(rows, 2)] == [[[0, 0], [1, 1]], [[0, 1], [0, 1]]]


def test_a_slice_leaves_its_parent_behind_on_the_host():
    some = sr.Ragged(np.arange(1000.0), np.arange(0, 1001, 2))[5:7]
    assert (some * some + 1).values.tolist() == [101, 122, 145, 170]


def test_equality_is_identity():
    rows, same = (sr.Ragged(np.ones(2), [0, 2]) for _ in range(2))
    assert (rows == rows, rows == same, rows != same) == (True, False, True)
    assert len({rows, same, rows}) == 2
    for number in (1, 1.0, np.float32(1), np.array(1), sr.per_row(np.ones(1))):
        with pytest.warns(UserWarning, match="use eq or ne") as caught:
            assert (rows == number, rows != number) == (False, True)
        assert [each.filename for each in caught] == [__file__] * 2
    with pytest.warns(UserWarning, match="use eq or ne"):
        assert rows != torch.tensor(1.0)
    with pytest.warns(UserWarning, match="the index False gives row 0; for a mask use eq"):
        assert rows[rows == same].tolist() == [1, 1]
    with pytest.warns(UserWarning, match="use any, all"):
        assert 5 < rows < 9


@pytest.mark.parametrize("layout", STORED)
def test_what_lies_outside_the_rows_spoils_no_gradient(backend, layout):
    given = backend.rows(layout, some_rows(3, "f8")).to(backend.torch_device)
    stored = (given.buffer if layout == "ragged" else given.data).requires_grad_()
    scale = stored.new_tensor(2.0).requires_grad_()

    def loss(rows, per_row, total):
        return total(torch.log(rows * scale) / per_row(total(rows))).sum()

    actual = torch.autograd.grad(loss(given, sr.per_row, sr.sum), (stored, scale))
    apart = sum(loss(row, lambda x: x, torch.sum) for row in given)
    torch.testing.assert_close(actual, torch.autograd.grad(apart, (stored, scale)))


@pytest.mark.parametrize("layout", STORED)
@pytest.mark.parametrize("lengths", [[0, 2, 1], [0, 0], []])
def test_nor_that_of_a_parameter_inside_a_map(backend, layout, lengths):
    """The function has no value at 0, 1 or NaN."""
    data = torch.zeros(len(lengths), 3, 2, device=backend.torch_device)
    data[1:, 0], data[1:2, 1], data[:, 2] = 0.25, 0.5, torch.nan
    rows = sr.Padded(data, lengths)
    if layout == "ragged":
        rows = rows.to_ragged()
        rows.buffer[sum(lengths) :] = 1
    shift = data.new_tensor(0.0).requires_grad_()
    sr.sum(
        rows.map(lambda x: (shift + 2) * torch.log(x * (1 - x) + (not any(lengths))))
    ).sum().backward()
    assert shift.grad.item() == pytest.approx(any(lengths) * 2 * np.log(3 / 16 * 1 / 4 * 3 / 16))


def test_harmless_padding_gives_no_warning():
    assert np.arctanh(sr.Padded(np.zeros((2, 2)), [1, 2])).tolist() == [[0], [0, 0]]
    assert (sr.Padded(np.zeros((2, 0)), [0, 0]) * 2).tolist() == [[], []]


@pytest.mark.parametrize("dtype", ["u1", "i1", "u4", "u8"])
def test_lengths_of_any_dtype(backend, dtype):
    data, lengths = np.float32([[1, 2, 3], [4, 0, 0]]), np.array([3, 1], dtype)
    rows = sr.Padded(backend.put(data), backend.put(lengths))
    assert rows[:, -2:].tolist() == [[2, 3], [4]]
    assert rows[:, :-2].tolist() == [[1], []]
    assert (rows // 2 + rows.positions()).tolist() == [[0, 2, 3], [2]]


@pytest.mark.parametrize("layout", STORED)
def test_tensor_operands_and_slices_compile_for_any_size(backend, layout):
    def function(rows, w):
        return sr.sum(((rows - w) / w + rows**w + rows // w + rows % w + w // rows)[:, :2])

    with warnings.catch_warnings(action="ignore"):
        torch.compiler.reset()
        compiled = torch.compile(function, fullgraph=True, dynamic=True, backend="aot_eager")
        for own in (some_rows(7), some_rows(8)[1:]):
            given = backend.rows(layout, own).to(backend.torch_device)
            w = torch.tensor(2.0, device=backend.torch_device)
            terms = [(row - 2) / 2 + row**2 + row // 2 + row % 2 + 2 // row for row in own]
            assert compiled(given, w).tolist() == pytest.approx([row[:2].sum() for row in terms])


@pytest.mark.parametrize("layout", STORED)
def test_arithmetic_and_indexing_compile(backend, layout):
    def function(rows):
        scaled = torch.tanh(rows - sr.per_row(sr.mean(rows))) / (rows.positions() + 1)
        return sr.sum(scaled[scaled > 0].to(torch.float32)) + sr.sum(scaled[:, 1:-1].detach())

    given = backend.rows(layout, some_rows(4, "f8")).to(backend.torch_device)
    stored = (given.buffer if layout == "ragged" else given.data).requires_grad_()
    with warnings.catch_warnings(action="ignore"):  # of PyTorch's own deprecations
        torch.compiler.reset()
        actual = torch.compile(function, fullgraph=True, backend="aot_eager")(given)
    expected = function(given)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(*[torch.autograd.grad(y.sum(), stored) for y in (actual, expected)])


@pytest.mark.gpu
def test_nothing_waits():
    rows = sr.Ragged(torch.arange(4.0, device="cuda"), torch.tensor([0, 1, 4], device="cuda"))

    def function():
        return (rows[:1].positions() + 1).buffer, (rows / sr.per_row(sr.max(rows) + 1))[:, -2:]

    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        _, last = function()
    rows.offsets[1] = 2
    graph.replay()
    assert last.tolist() == [[0, 0.5], [0.5, 0.75]]


@pytest.mark.parametrize("layout", STORED)
def test_a_slice_of_each_row(backend, layout):
    own = some_rows(5, "f4", (2,))
    rows, bounds = backend.rows(layout, own), (None, 0, 2, -1, -3, 40, 2**70, -(2**70))
    for start in bounds:
        for stop in bounds:
            assert_rows(rows[:, start:stop], [row[start:stop] for row in own], type(rows))
    assert_rows(rows[2:, :1], [row[:1] for row in own[2:]])
    assert_rows(rows[[3, 0], -1:], [own[3][-1:], own[0][-1:]])
    assert_rows([rows[3, 1:3], rows[0, -1]], [own[3][1:3], own[0][-1]])
    with pytest.raises(ValueError, match="step is 2, but must be 1"):
        rows[:, ::2]
    with pytest.raises(TypeError, match="use take"):
        rows[:, 0]


@pytest.mark.parametrize("layout", STORED)
def test_masks_and_indices(backend, layout):
    own = some_rows(6)
    rows = backend.rows(layout, own)
    assert_rows(rows[rows > 2], [row[row > 2] for row in own], sr.Ragged)
    assert_rows(rows[sr.argsort(rows)], map(np.sort, own))
    filled = rows[rows.lengths > 0]
    assert_rows(filled * filled + 1, [row * row + 1 for row in own if len(row)], sr.Ragged)
    for chosen in ([3, 0, 3], range(2), np.array([2]), backend.put(np.int8([2, 2])), []):
        assert_rows(rows[chosen], [own[int(i)] for i in chosen], sr.Ragged)
    assert_rows([rows[backend.put(np.array(3))]], [own[3]])
    with pytest.warns(UserWarning, match="a tensor of one index gives that row"):
        assert_rows([rows[torch.tensor([3])]], [own[3]])
