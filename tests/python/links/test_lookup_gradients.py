"""Gradients through a Lookup, against PyTorch's own on rows that it gathers itself."""

import math

import pytest
import torch
from torch.autograd import grad

import serried as sr

SIZE, ROWS = 9, 5

PEERS = {
    "sum": lambda row: row.sum(0),
    "mean": lambda row: row.mean(0),
    "max": lambda row: row.amax(0),
    "min": lambda row: row.amin(0),
    "var": lambda row: row.var(0, correction=0),
    "std": lambda row: row.std(0, correction=0),
    "logsumexp": lambda row: row.logsumexp(0),
    "norm": lambda row: row.norm(dim=0),
}
FUSED = ("sum", "mean", "max", "min", "var", "std")


class Graph:
    """The last row is empty. Sources repeat within a row, which makes ties."""

    def __init__(self, device, features, weighted=None, count=60, dtype=torch.float64):
        generator = torch.Generator().manual_seed(0)
        self.sources = torch.randint(-1, SIZE - 1, (count,), generator=generator).to(device)
        self.targets = torch.randint(-1, ROWS - 1, (count,), generator=generator).to(device)
        self.random = lambda *shape: (
            torch.randn(shape, generator=generator).to(device, dtype).requires_grad_()
        )
        self.table = self.random(SIZE, *features)
        self.weights = None if weighted is None else self.random(count, *features[:weighted])
        self.links = sr.Links.from_edges(self.sources, self.targets, SIZE, ROWS)
        self.inputs = [t for t in (self.table, self.weights) if t is not None]

    def lookup(self, **options):
        return sr.Lookup(self.table, self.links, self.weights, **options)

    def rows(self):
        table = self.table.double()
        values = torch.cat([table, torch.zeros_like(table[:1])])[self.sources]
        if self.weights is not None:
            values = values * self.weights[(..., *[None] * (values.ndim - self.weights.ndim))]
        return [values[self.targets == row] for row in range(ROWS - 1)]

    def assert_same_gradients(self, ours, theirs, more=(), **tolerance):
        g = self.random(*theirs.shape).detach()
        expected = grad(theirs, [*self.inputs, *more], g.double())
        found = grad(ours, [*self.inputs, *more], g.to(ours))
        torch.testing.assert_close([t.to_dense() for t in found], list(expected), **tolerance)


FORMS = [((), None), ((), 0), ((2, 4), 0), ((2, 4), 1), ((2, 4), 2), ((40,), None), ((40,), 0)]


@pytest.mark.parametrize("name", PEERS)
@pytest.mark.parametrize("form", FORMS, ids=str)
@pytest.mark.parametrize("sparse_grad", [False, True])
def test_reducers(backend, name, form, sparse_grad):
    graph = Graph(backend.torch_device, *form)
    ours = getattr(sr, name)(graph.lookup(sparse_grad=sparse_grad))[:-1]
    graph.assert_same_gradients(ours, torch.stack([PEERS[name](row) for row in graph.rows()]))


@pytest.mark.sanitize
@pytest.mark.parametrize("name", ["max", "std"])
@pytest.mark.parametrize("features", [(2, 8), (64,)])
def test_long_rows_in_both_directions(backend, name, features):
    graph = Graph(backend.torch_device, features, len(features) - 1, 12_000, torch.float32)
    theirs = torch.stack([PEERS[name](row) for row in graph.rows()])
    ours = getattr(sr, name)(graph.lookup())[:-1]
    graph.assert_same_gradients(ours, theirs, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", ["mean", "max", "var"])
@pytest.mark.parametrize("result", [None, "float32"])
def test_halves(backend, name, result):
    graph = Graph(backend.torch_device, (8,), 0, dtype=torch.bfloat16)
    ours = getattr(sr, name)(graph.lookup(), dtype=result)[:-1]
    theirs = torch.stack([PEERS[name](row) for row in graph.rows()])
    graph.assert_same_gradients(ours, theirs, rtol=0.02, atol=0.02)


@pytest.mark.parametrize("name", FUSED)
def test_skipped_nans_get_nothing(backend, name):
    graph = Graph(backend.torch_device, ())
    graph.table.data[3] = math.nan
    theirs = torch.stack([PEERS[name](row[row.isfinite()]) for row in graph.rows()])
    graph.assert_same_gradients(getattr(sr, name)(graph.lookup(), skip_nan=True)[:-1], theirs)


@pytest.mark.parametrize("form", [form for form in FORMS if form[0]], ids=str)
@pytest.mark.parametrize("sparse_grad", [False, True])
def test_dot_and_a_copy(backend, form, sparse_grad):
    graph = Graph(backend.torch_device, *form)
    rows, per_row = graph.lookup(sparse_grad=sparse_grad), graph.random(ROWS, *form[0])
    theirs = torch.cat(
        [(row * own).sum(-1) for row, own in zip(graph.rows(), per_row, strict=False)]
    )
    graph.assert_same_gradients(sr.dot(rows, per_row).values, theirs, [per_row])
    graph.assert_same_gradients(rows.to_ragged().values, torch.cat(graph.rows()))


def test_links_that_were_used_in_inference_mode_still_train(backend):
    graph = Graph(backend.torch_device, (4,), 0)
    with torch.inference_mode():
        graph.links.T.restore(graph.links.T.arrange(graph.weights))
        graph.links.restore(graph.links.arrange(graph.weights))
    theirs = torch.stack([row.sum(0) for row in graph.rows()])
    graph.assert_same_gradients(sr.sum(graph.lookup())[:-1], theirs)


def test_the_transpose_is_made_once(backend, monkeypatch):
    graph, made = Graph(backend.torch_device, (4,), 0), []
    make = sr._links._transpose_links
    monkeypatch.setattr(sr._links, "_transpose_links", lambda *a: made.append(1) or make(*a))
    for function in (sr.sum, sr.max, sr.std, lambda rows: rows.to_ragged().values):
        function(graph.lookup()).sum().backward()
    assert len(made) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("name", FUSED)
def test_nothing_has_a_feature_for_each_link(name):
    graph = Graph("cuda", (256,), 0, 200_000, torch.float32)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    grad(getattr(sr, name)(graph.lookup())[:-1].sum(), graph.inputs)
    assert torch.cuda.max_memory_allocated() - before < 200_000 * 256 * 4 / 8


@pytest.mark.parametrize("name", FUSED)
def test_no_result_on_the_host_has_a_feature_for_each_link(name):
    graph = Graph("cpu", (256,), 0, 20_000, torch.float32)
    with torch.profiler.profile(profile_memory=True) as profile:
        grad(getattr(sr, name)(graph.lookup())[:-1].sum(), graph.inputs)
    largest = max(event.cpu_memory_usage for event in profile.events())
    assert 20_000 <= largest < 20_000 * 256 * 4 / 8


@pytest.mark.parametrize(
    "optimizer", [torch.optim.SGD, torch.optim.Adagrad, torch.optim.SparseAdam]
)
def test_sparse_gradients_train_as_embedding_bags_do(backend, optimizer):
    """In the second step, entry 0 is not looked up and must not move, although an id is -1."""
    device = backend.torch_device
    bags = torch.nn.EmbeddingBag(9, 4, mode="sum", sparse=True, padding_idx=8, device=device)
    table = bags.weight.detach().clone().requires_grad_()
    optimizers = optimizer([table], lr=0.1), optimizer(bags.parameters(), lr=0.1)
    for listed in ([[0, 2], [2, 5]], [[-1, 2], [3, 3]]):
        ids = torch.tensor(listed, device=device)
        results = sr.sum(sr.Lookup(table, ids, sparse_grad=True)), bags(ids % 9)
        for result, own in zip(results, optimizers, strict=True):
            own.zero_grad()
            result.square().sum().backward()
            own.step()
        assert table.grad.is_sparse
        torch.testing.assert_close(table, bags.weight)


def test_a_compiled_step_keeps_the_transpose(backend):
    graph, graphs = Graph(backend.torch_device, (4,), 0), []

    def loss(table, weights):
        rows = sr.Lookup(table, graph.links, weights)
        return sr.sum(rows).square().sum() + sr.max(rows, empty=0).sum()

    def noting(module, inputs):
        graphs.append(module.code)
        return torch._dynamo.lookup_backend("aot_eager")(module, inputs)

    compiled = torch.compile(loss, fullgraph=True, backend=noting)
    found = [grad(compiled(*graph.inputs), graph.inputs) for _ in range(3)]
    torch.testing.assert_close(found, [grad(loss(*graph.inputs), graph.inputs)] * 3)
    assert ["transpose_links" in code for code in graphs] == [True, False]


def test_a_sparse_gradient_ends_a_compiled_graph(backend):
    graph = Graph(backend.torch_device, (4,))
    loss = torch.compile(lambda: sr.sum(graph.lookup(sparse_grad=True)).sum(), backend="aot_eager")
    (found,) = grad(loss(), graph.table)
    assert found.is_sparse
    torch.testing.assert_close(found.to_dense(), grad(sr.sum(graph.lookup()).sum(), graph.table)[0])


def test_a_write_to_what_the_backward_pass_reads_is_noticed(backend):
    graph = Graph(backend.torch_device, (4,), 0)
    total = sr.sum(graph.lookup()).sum()
    with torch.no_grad():
        graph.table += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        total.backward()
