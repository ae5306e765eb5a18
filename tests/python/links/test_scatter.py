"""torch_scatter's functions, against PyTorch's own scatter_reduce and against loops."""

import pytest
import torch
from torch.autograd import grad

import serried as sr
from expect import raises
from serried.torch import scatter as ours

GROUPS = 5
NAMES = {"sum": "sum", "add": "sum", "mul": "prod", "mean": "mean", "min": "amin", "max": "amax"}
# The shapes of src and of the index, and dim.
SHAPES = [
    ((30,), (30,), -1),
    ((30, 4), (30,), 0),
    ((3, 30, 2), (30,), 1),
    ((30, 4), (30, 1), 0),
    ((30, 4), (30, 4), 0),
    ((3, 30, 2), (3, 30), 1),
    ((3, 2, 30), (1, 2, 30), -1),
    ((0, 4), (0,), 0),
    ((30, 0), (30,), 0),
]


class Case:
    """The last group is empty."""

    def __init__(self, backend, shape, index_shape, dim, *, is_sorted=False):
        torch.manual_seed(0)
        self.dim, self.device = dim % len(shape), backend.torch_device
        self.src = self.random(shape).requires_grad_()
        self.index = torch.randint(GROUPS - 1, index_shape).to(self.device)
        if is_sorted:
            self.index = self.index.sort(-1).values
        leading = (1,) * self.dim + index_shape if len(index_shape) == 1 else index_shape
        self.spread = self.index.view(leading + (1,) * (len(shape) - len(leading))).expand(shape)
        self.shape = (*shape[: self.dim], GROUPS, *shape[self.dim + 1 :])

    def random(self, shape):
        return torch.randn(shape, dtype=torch.float64).to(self.device)

    def reduced(self, name, src=None, start=None):
        src = self.src if src is None else src
        empty = src.new_full(self.shape, int(name == "mul"))
        return (empty if start is None else start).scatter_reduce(
            self.dim, self.spread, src, NAMES[name], include_self=start is not None
        )

    def at_slices(self, per_group):
        return per_group.gather(self.dim, self.spread)

    def assert_same(self, found, expected, source=None):
        torch.testing.assert_close(found, expected)
        assert found.is_contiguous()
        source, g = self.src if source is None else source, self.random(expected.shape)
        torch.testing.assert_close(grad(found, source, g), grad(expected, source, g))


@pytest.mark.parametrize("shapes", SHAPES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_scatter(backend, name, shapes):
    case = Case(backend, *shapes)
    found = ours.scatter(case.src, case.index, shapes[2], dim_size=GROUPS, reduce=name)
    case.assert_same(found, case.reduced(name))
    named = getattr(ours, f"scatter_{name}")(case.src, case.index, shapes[2])
    if name in ("min", "max"):
        named, places = named
        longer = torch.cat(
            [case.src, case.src.new_zeros(case.shape).narrow(case.dim, 0, 1)], case.dim
        )
        assert torch.equal(longer.gather(case.dim, places), named)
    assert torch.equal(named, found.narrow(case.dim, 0, (GROUPS - 1) * (shapes[1] != (0,))))


@pytest.mark.parametrize("name", NAMES)
def test_out_takes_part(backend, name):
    case = Case(backend, *SHAPES[2])
    start = case.random(case.shape)
    expected = case.reduced("sum" if name == "mean" else name, start=start)
    if name == "mean":
        expected = expected / case.reduced("sum", torch.ones_like(case.src)).clamp(min=1)
    out = start.clone()
    assert ours.scatter(case.src, case.index, 1, out, reduce=name) is out
    case.assert_same(out, expected)


def test_ties_integers_and_empty_groups(backend):
    src, index = (
        torch.tensor(x, device=backend.torch_device) for x in ([3, -8, 3, 1], [2, 0, 2, 0])
    )
    assert [t.tolist() for t in ours.scatter_max(src, index)] == [[1, 0, 3], [3, 4, 0]]
    assert ours.scatter_mean(src, index).tolist() == [-4, 0, 3]
    assert ours.scatter_sum(src.int(), index).dtype == torch.int32
    out = torch.tensor([5, -5, 0], device=src.device)
    assert [t.tolist() for t in ours.scatter_max(src, index, out=out)] == [[5, -5, 3], [4, 4, 0]]
    spoiled = torch.where(src == 3, torch.nan, src)
    assert [t.tolist() for t in ours.scatter_min(spoiled, index.flip(0))] == [[0, 0, -8], [4, 4, 1]]
    values = src.float().requires_grad_()
    assert grad(ours.scatter_max(values, index)[0].sum(), values)[0].tolist() == [1, 0, 0, 1]


SORTED = [((30,), (30,), 0), ((30, 4), (30,), 0), ((3, 30, 2), (3, 30), 1), ((3, 30), (1, 30), 1)]


@pytest.mark.parametrize("shapes", SORTED, ids=str)
@pytest.mark.parametrize("name", ["sum", "add", "mean", "min", "max"])
def test_segments(backend, name, shapes):
    case = Case(backend, *shapes, is_sorted=True)
    bounds = torch.arange(GROUPS + 1, device=case.device).expand(*shapes[1][:-1], -1)
    indptr = torch.searchsorted(case.index, bounds.contiguous())
    case.assert_same(ours.segment_coo(case.src, case.index, None, GROUPS, name), case.reduced(name))
    out = case.random(case.shape)
    assert ours.segment_csr(case.src, indptr, out, name) is out
    case.assert_same(out, case.reduced(name))
    expected = getattr(ours, f"scatter_{name}")(case.src, case.index, case.dim, None, GROUPS)
    torch.testing.assert_close(getattr(ours, f"segment_{name}_csr")(case.src, indptr), expected)
    by_index = getattr(ours, f"segment_{name}_coo")(case.src, case.index, dim_size=GROUPS)
    torch.testing.assert_close(by_index, expected)

    per_group = case.random(case.shape).requires_grad_()
    for found in (ours.gather_coo(per_group, case.index), ours.gather_csr(per_group, indptr)):
        case.assert_same(found, case.at_slices(per_group), per_group)


def test_pointers_that_leave_slices_out(backend):
    src, indptr = (
        torch.tensor(x, device=backend.torch_device)
        for x in ([[1, 2, 4], [8, 16, 32]], [[1, 2, 2], [0, 0, 2]])
    )
    assert ours.segment_csr(src, indptr).tolist() == [[2, 0], [0, 24]]
    assert ours.gather_csr(src[:, :2], indptr, torch.full_like(src, 7)).tolist() == [
        [7, 1, 7],
        [16, 16, 7],
    ]
    assert ours.gather_csr(src[0, :2], indptr[0], torch.full_like(src[0], 7)).tolist() == [7, 1, 7]


@pytest.mark.parametrize("shapes", SHAPES[:7], ids=str)
def test_composites(backend, shapes):
    case = Case(backend, *shapes)
    arguments = case.src, case.index, shapes[2]
    totals, counts = (case.reduced("sum", x) for x in (case.src.exp(), torch.ones_like(case.src)))
    logs = torch.where(counts > 0, totals, 1).log()
    case.assert_same(ours.scatter_logsumexp(*arguments, dim_size=GROUPS), logs)
    totals = case.at_slices(case.reduced("sum", case.src.exp()))
    case.assert_same(ours.scatter_softmax(*arguments), case.src.exp() / totals)
    totals = case.at_slices(case.reduced("sum", case.src.exp()))
    case.assert_same(ours.scatter_log_softmax(*arguments), case.src - totals.log())
    for unbiased in (False, True):
        squares = case.reduced("sum", (case.src - case.at_slices(case.reduced("mean"))).square())
        variances = squares / ((counts - unbiased * 1).clamp(min=1) + 1e-6)
        expected = torch.where(counts > 1, variances, 1).sqrt() * (counts > 1)
        case.assert_same(ours.scatter_std(*arguments, None, GROUPS, unbiased), expected)


def test_eps_and_out_of_the_composites(backend):
    src = torch.tensor([1.0, 1, 4], device=backend.torch_device)
    index, close = torch.tensor([0, 0, 1], device=src.device), torch.testing.assert_close
    totals = src.new_tensor([3, 2]).log()
    close(ours.scatter_logsumexp(src, index, eps=1), totals + src[1:])
    close(ours.scatter_log_softmax(src, index, eps=1), -totals[index])
    close(ours.scatter_logsumexp(src, index, out=src[1:].clone()), totals + src[1:])
    close(ours.scatter_std(src, index, out=src[1:].clone()), src[1:].sqrt())


def test_a_mean_is_added_up_in_a_wide_dtype(backend):
    index = torch.zeros(70_000, dtype=torch.int64, device=backend.torch_device)
    for src in ((index + 200).byte(), (index + 200).half()):
        assert ours.scatter_mean(src, index, out=src.new_zeros(1)).tolist() == [200]


@pytest.mark.parametrize(
    ("indptr", "text"),
    [([[0, 1], [-1, 2]], "[1, 0] is -1"), ([[0, 4], [1, 2]], "[0, 1] is 4"), ([1, 0], "[1] is 0")],
)
def test_bad_pointers_are_named(indptr, text):
    with raises(ValueError, f"indptr{text}, but must ascend"):
        ours.segment_csr(torch.ones(2, 3), torch.tensor(indptr))


def test_a_compiled_model(backend):
    case = Case(backend, *SHAPES[1])

    def model(src):
        shares = ours.scatter_softmax(src, case.index, 0, len(src))
        peaks, _ = ours.scatter_max(src, case.index, 0, dim_size=src.shape[0])
        bags = sr.sum(sr.Lookup(src, case.index[:, None]))
        return ours.scatter_mean(shares * src, case.index, 0, dim_size=src.shape[0]) + peaks + bags

    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend="aot_eager")
    case.assert_same(compiled(case.src), model(case.src))


def test_bad_arguments(backend):
    src = torch.ones(2, 3, device=backend.torch_device)
    index, out = torch.tensor([0, -1, 2], device=src.device), torch.zeros_like(src)
    for kind, text, call in [
        (TypeError, "index has dtype torch.float32", lambda: ours.scatter(src, src, out=out)),
        (
            ValueError,
            "index has shape (3,), which does not fit",
            lambda: ours.scatter(src, index, 0),
        ),
        (ValueError, "dim is 2", lambda: ours.scatter(src, index, 2)),
        (ValueError, "reduce is 'any'", lambda: ours.scatter(src, index, out=out, reduce="any")),
        (ValueError, "out has shape (1, 3)", lambda: ours.scatter(src, index, out=out[:1])),
        (ValueError, "index[1] is -2", lambda: ours.scatter(src, 2 * index)),
        (ValueError, "out has shape (2, 3)", lambda: ours.gather_coo(src, index[:1], out)),
        (ValueError, "must hold floats", lambda: ours.scatter_softmax(index, index)),
    ]:
        with raises(kind, text):
            call()
    assert not out.any()
    for own, position in (index, "index[2]"), (index.repeat(2, 1), "index[0][2]"):
        if backend.is_gpu:
            assert ours.scatter(src, own, dim_size=2).tolist() == [[1, 0], [1, 0]]
        else:
            with raises(
                ValueError, f"{position} is 2, but must be -1, or from 0 to below dim_size"
            ):
                ours.scatter(src, own, dim_size=2)
