"""The layers and the aggregation, against PyG's own with the same parameters."""

import copy
import gc
import weakref

import pytest
import torch
from torch.autograd import grad

import serried as sr

if not hasattr(torch.jit, "script"):  # PyG calls it on import, and the newest PyTorch lacks it
    torch.jit.script = lambda function: function
pyg = pytest.importorskip("torch_geometric")

from serried.torch import geometric  # noqa: E402

NODES, EDGES, WIDTH = 12, 70, 6


@pytest.fixture
def graph(backend):
    """With repeated edges, loops on three nodes, and a node that no edge reaches."""
    torch.manual_seed(0)
    edges = torch.randint(NODES - 1, (2, EDGES))
    edges = torch.cat([edges[:, edges[0] != edges[1]], torch.tensor([[1, 4, 7]] * 2)], 1)
    edges = edges[:, torch.randperm(edges.shape[1])].to(backend.torch_device)
    return torch.randn(NODES, WIDTH, dtype=torch.float64).to(edges.device).requires_grad_(), edges


def random_beside(x, *shape):
    return (torch.rand(shape, dtype=x.dtype) + 0.5).to(x.device).requires_grad_()


def layers(name, x, *arguments, **options):
    theirs = getattr(pyg.nn, name)(*arguments, **copy.deepcopy(options)).to(x)
    ours = getattr(geometric, name)(*arguments, **copy.deepcopy(options)).to(x)
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    ours.load_state_dict(theirs.state_dict())
    assert isinstance(ours, type(theirs))
    return ours, theirs


def assert_same(pair, inputs, *arguments, **keywords):
    results = []
    for layer in pair:
        torch.manual_seed(1)
        result = layer(*arguments, **keywords)
        out = result[0] if isinstance(result, tuple) else result
        g = torch.arange(out.numel()).to(out).cos().view_as(out)
        results.append(
            (result, grad(out, [*inputs, *layer.parameters()], g, materialize_grads=True))
        )
    torch.testing.assert_close(*results)


BACKWARDS = {"flow": "target_to_source"}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"improved": True, "bias": False},
        {"add_self_loops": False},
        {"normalize": False},
        {"aggr": "max"},
        {"aggr": "softmax"},
        {"decomposed_layers": 2},
        BACKWARDS,
    ],
    ids=str,
)
def test_gcn(graph, options, is_weighted):
    x, edges = graph
    weights = [random_beside(x, edges.shape[1])] * is_weighted
    assert_same(layers("GCNConv", x, WIDTH, 4, **options), [x, *weights], x, edges, *weights)


def test_gcn_with_a_batch_of_signals_and_a_cached_graph(graph):
    x, edges = graph
    pair, batch = layers("GCNConv", x, WIDTH, 4, cached=True), random_beside(x, 3, NODES, WIDTH)
    assert_same(pair, [batch], batch, edges)
    assert_same(pair, [x], x, edges[:, :5])
    for layer in pair:
        layer._cached_edge_index = None
    assert_same(pair, [x], x, edges[:, :5])


@pytest.mark.parametrize(
    "options",
    [
        *({"aggr": name} for name in ("mean", "sum", "max", "min", "mul", "var", "std")),
        {"aggr": ["mean", "std", "max"]},
        {"aggr": ["sum", "powermean"], "aggr_kwargs": {"mode": "mean"}},
        {"aggr": "softmax", "aggr_kwargs": {"learn": True}},
        {"aggr": "std", "aggr_kwargs": {"semi_grad": True}},
        {"aggr": "median"},
        {"project": True, "normalize": True, "root_weight": False},
        BACKWARDS,
    ],
    ids=str,
)
def test_sage(graph, options):
    x, edges = graph
    if options.get("aggr") == "median":  # which of two equal messages gets the gradient is open
        edges = edges.unique(dim=1)
    assert_same(layers("SAGEConv", x, WIDTH, 4, **options), [x], x, edges)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"heads": 3, "residual": True},
        {"heads": 3, "concat": False, "negative_slope": 0.5},
        {"heads": 2, "dropout": 0.4},
        {"add_self_loops": False, "edge_dim": 2},
        *({"edge_dim": 2, "fill_value": fill} for fill in ("mean", "max", "add", 0.5)),
        {"aggr": "mean"},
        {"aggr": "powermean"},
        BACKWARDS | {"edge_dim": 2},
    ],
    ids=str,
)
def test_gat(graph, options):
    x, edges = graph
    attributes = [random_beside(x, edges.shape[1], 2)] * ("edge_dim" in options)
    pair = layers("GATConv", x, WIDTH, 4, **options)
    assert_same(pair, [x, *attributes], x, edges, *attributes, return_attention_weights=True)


@pytest.mark.parametrize("name", ["SAGEConv", "GATConv"])
def test_bipartite_graphs(graph, name):
    x, edges = graph
    targets, edges = random_beside(x, 5, 3), torch.stack([edges[0], edges[1] % 5])
    pair = layers(name, x, (WIDTH, 3), 4)
    assert_same(pair, [x, targets], (x, targets), edges)
    assert_same(pair, [x], (x, None), edges, size=(NODES, 5))
    with pytest.raises(ValueError, match="expected size 6"):
        pair[0]((x, targets), edges, size=(NODES, 6))


NAMES = ["GCNConv", "SAGEConv", "GATConv"]


@pytest.mark.parametrize("name", NAMES)
def test_other_forms_of_a_graph(graph, name):
    x, edges = graph
    pair, unique = layers(name, x, WIDTH, 4), edges.unique(dim=1)
    assert_same(pair, [x], x, pyg.EdgeIndex(edges, sparse_size=(NODES, NODES)))
    assert_same(pair, [x], x, edges[:, :0])
    matrix = pyg.utils.to_torch_csr_tensor(unique, x.new_ones(unique.shape[1]), NODES)
    with torch.no_grad():
        torch.testing.assert_close(pair[0](x, matrix), pair[1](x, matrix))
        torch.testing.assert_close(pair[0](x, edges.int()), pair[1](x, edges))


@pytest.mark.parametrize("name", NAMES)
def test_an_explanation_masks_the_edges(graph, name):
    x, edges = graph
    pair, mask = layers(name, x, WIDTH, 4), random_beside(x, edges.shape[1])
    for layer in pair:
        pyg.explain.algorithm.utils.set_masks(layer, mask, edges)
    assert_same(pair, [x, mask], x, edges)


def test_attributes_of_no_edges(graph):
    x, edges = graph
    pair = layers("GATConv", x, WIDTH, 4, edge_dim=2, add_self_loops=False)
    assert_same(pair, [x], x, edges[:, :0], x[:0, :2])


@pytest.mark.parametrize("name", NAMES)
def test_hooks_and_subclasses_get_their_messages(graph, name):
    x, edges = graph
    pair = layers(name, x, WIDTH, 4)
    for layer in pair:
        layer.register_message_forward_hook(lambda _, __, messages: messages.square())
    assert_same(pair, [x], x, edges)

    def update(self, inputs):
        return 0 * inputs

    silent = type(f"Silent{name}", (type(pair[0]),), {"update": update})
    layer = silent(WIDTH, 4, bias=False).to(x)
    torch.testing.assert_close(layer(x, edges), layer(x, edges[:, :0]))


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("wrap", [lambda edges: edges, pyg.EdgeIndex], ids=["tensor", "EdgeIndex"])
def test_edges_are_grouped_once_and_again_after_a_write(graph, name, wrap, monkeypatch):
    x, plain = graph
    pair, made, edges = layers(name, x, WIDTH, 4), [], wrap(plain.clone())
    make = sr.Links.from_edges

    def noting(*arguments):
        made.append(weakref.ref(links := make(*arguments)))
        return links

    monkeypatch.setattr(sr.Links, "from_edges", noting)
    with torch.inference_mode():
        pair[0](x, edges)
    assert_same(pair, [x], x, edges)
    assert len(made) == 1
    (edges if type(edges) is torch.Tensor else edges.as_tensor())[1, :9] = 0
    assert_same(pair, [x], x, edges)
    assert len(made) == 2
    del edges
    gc.collect()
    assert [links() for links in made] == [None, None]


@pytest.mark.parametrize("name", NAMES)
def test_an_edge_out_of_range_is_named(graph, name):
    x, edges = graph
    edges[0, 0] = NODES
    with pytest.raises(ValueError, match=r"sources\[0\] is 12"):
        layers(name, x, WIDTH, 4)[0](x, edges)


@pytest.mark.parametrize("names", ["max", ["mean", "std", "softmax"]], ids=str)
def test_the_aggregation_in_pygs_own_layers(graph, names):
    x, edges = graph
    theirs = pyg.nn.SAGEConv(WIDTH, 4, aggr=names).to(x)
    ours = pyg.nn.SAGEConv(WIDTH, 4, aggr=geometric.Aggregation(names)).to(x)
    ours.load_state_dict(theirs.state_dict())
    assert_same((ours, theirs), [x], x, edges)
    pointers = torch.tensor([0, 5, 5, NODES], device=x.device)
    index = torch.repeat_interleave(pointers.diff())
    torch.testing.assert_close(ours.aggr_module(x, ptr=pointers), theirs.aggr_module(x, index))


@pytest.mark.parametrize("name", NAMES)
def test_compiled_layers(graph, name):
    x, edges = graph
    ours, theirs = layers(name, x, WIDTH, 4)
    assert_same((torch.compile(ours, fullgraph=True, backend="aot_eager"), theirs), [x], x, edges)


@pytest.mark.parametrize("name", NAMES)
def test_autocast_gives_pygs_dtype(graph, name):
    x, edges = graph[0].float(), graph[1]
    with torch.autocast(x.device.type, torch.bfloat16):
        results = [layer(x, edges) for layer in layers(name, x, WIDTH, 4)]
    torch.testing.assert_close(*results, atol=0.05, rtol=0.05)


@pytest.mark.gpu
@pytest.mark.parametrize("name", NAMES)
def test_a_captured_layer_sees_new_edges(name):
    x, edges = torch.randn(50, 8, device="cuda"), torch.randint(50, (2, 400), device="cuda")
    ours, theirs = layers(name, x, 8, 4)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        ours(x, edges)
        with torch.cuda.graph(graph):
            out = ours(x, edges)
        edges.random_(50)
        graph.replay()
        torch.testing.assert_close(out, theirs(x, edges), atol=1e-4, rtol=1e-4)


def test_two_training_runs_give_identical_weights(backend):
    def train():
        torch.manual_seed(0)
        x = torch.randn(2000, 16).to(backend.torch_device)
        edges = (2000 * torch.rand(2, 60_000) ** 4).long().to(x.device)
        model = torch.nn.ModuleList(
            [
                geometric.GCNConv(16, 16),
                geometric.SAGEConv(16, 16, aggr=["mean", "max"]),
                geometric.GATConv(16, 4, heads=4, dropout=0.2),
            ]
        ).to(x.device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            hidden = x
            for layer in model:
                hidden = layer(hidden, edges).tanh()
            (hidden - x).square().mean().backward()
            optimizer.step()
        return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])

    assert torch.equal(train(), train())
