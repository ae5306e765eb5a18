"""A training step of each graph layer, beside each form of PyG's."""

from collections.abc import Iterator
from typing import Any

import torch

from benchmarks.graph_jobs import EDGES, NODES, WIDTH
from benchmarks.links import edges_of, scaled
from benchmarks.machine import Call, Machine
from benchmarks.report import Row

_OPTIONS: dict[str, tuple[int, dict[str, Any]]] = {
    "GCNConv": (WIDTH, {"cached": True}),
    "SAGEConv": (WIDTH, {}),
    "GATConv": (WIDTH // 4, {"heads": 4}),
}


def _step(layer: Any, x: torch.Tensor, graph: Any, g: torch.Tensor) -> Call:
    return lambda: torch.autograd.grad(layer(x, graph), [x, *layer.parameters()], g)


def run(machine: Machine) -> Iterator[Row]:
    # PyG calls this on import, and the newest PyTorch lacks it.
    vars(torch.jit).setdefault("script", lambda function: function)
    import torch_geometric  # noqa: PLC0415

    from serried.torch import geometric  # noqa: PLC0415

    nodes = scaled(machine, NODES)
    edges = torch.stack(edges_of(machine, "hubs", nodes, scaled(machine, EDGES)))
    edges = torch_geometric.utils.remove_self_loops(torch_geometric.utils.coalesce(edges))[0]
    forms = {
        "PyG": edges,
        "PyG on CSR": torch_geometric.utils.to_torch_csr_tensor(edges.flip(0), size=nodes),
    }
    x, g = machine.random(nodes, WIDTH).requires_grad_(), machine.random(nodes, WIDTH)
    for name, (width, options) in _OPTIONS.items():
        ours = getattr(geometric, name)(WIDTH, width, **options).to(x.device)
        row = Row(f"{name}, forward and backward", machine.time(_step(ours, x, edges, g)))
        for form, graph in forms.items() if machine.peers else ():
            if name == "GATConv" and graph is not edges:  # it passes the same messages
                continue
            theirs = getattr(torch_geometric.nn, name)(WIDTH, width, **options).to(x.device)
            theirs.load_state_dict(ours.state_dict())
            with torch.no_grad():
                expected = theirs(x, graph)
                assert (ours(x, edges) - expected).norm() <= 1e-3 * expected.norm(), name
            row.peers[form] = machine.time(_step(theirs, x, graph, g))
        yield row.with_best_peer()
