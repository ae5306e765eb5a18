"""Trains a graph-attention network, with each node's incoming edges as one row of a Lookup.

The same network in plain PyTorch must give the same losses, and a second run the same bits.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

import serried as sr
from serried.torch import AdamW

CLASSES, FEATURES, HEADS, WIDTH = 8, 32, 4, 8


@dataclass
class Graph:
    features: Tensor
    labels: Tensor
    sources: Tensor
    targets: Tensor
    incoming: sr.Links


def generate_graph(nodes: int, device: str) -> Graph:
    """Most edges stay within a class, and a few nodes draw most of them. Some draw none."""
    torch.manual_seed(0)
    edges = 16 * nodes
    labels = torch.arange(nodes) % CLASSES
    targets = (nodes * torch.rand(edges) ** 4).long().clamp(max=nodes - 1)
    alike = torch.randint(nodes // CLASSES, (edges,)) * CLASSES + labels[targets]
    sources = torch.where(torch.rand(edges) < 0.8, alike, torch.randint(nodes, (edges,)))
    features = torch.randn(CLASSES, FEATURES)[labels] + 3 * torch.randn(nodes, FEATURES)
    features, labels, sources, targets = (
        t.to(device) for t in (features, labels, sources, targets)
    )
    return Graph(features, labels, sources, targets, sr.Links.from_edges(sources, targets, nodes))


Attend = Callable[[Graph, Tensor, Tensor, Tensor], Tensor]
"""From messages [nodes, heads, width], and each node's scores as a source and as a target."""


def attend_with_serried(graph: Graph, messages: Tensor, sent: Tensor, drawn: Tensor) -> Tensor:
    edges = sr.Lookup(sent, graph.incoming).to_ragged()
    scores = functional.leaky_relu(edges.values + sr.expand(drawn, edges).values, 0.2)
    shares = sr.softmax(edges.with_values(scores))
    total: Tensor = sr.sum(sr.Lookup(messages, graph.incoming, shares))
    return total


def attend_with_pytorch(graph: Graph, messages: Tensor, sent: Tensor, drawn: Tensor) -> Tensor:
    def at_targets(per_node: Tensor) -> Tensor:
        return per_node.index_select(0, graph.targets)

    scores = functional.leaky_relu(sent.index_select(0, graph.sources) + at_targets(drawn), 0.2)
    places = graph.targets[:, None].expand_as(scores)
    peaks = torch.full_like(sent, -torch.inf).scatter_reduce(0, places, scores.detach(), "amax")
    powers = (scores - at_targets(peaks)).exp()
    shares = powers / at_targets(torch.zeros_like(sent).index_add(0, graph.targets, powers))
    weighted = shares[..., None] * messages.index_select(0, graph.sources)
    return torch.zeros_like(messages).index_add(0, graph.targets, weighted)


class Layer(nn.Module):
    def __init__(self, inputs: int, attend: Attend) -> None:
        super().__init__()
        self.attend = attend
        self.message = nn.Linear(inputs, HEADS * WIDTH)
        self.score = nn.Linear(inputs, 2 * HEADS)

    def forward(self, graph: Graph, x: Tensor) -> Tensor:
        messages = self.message(x).view(-1, HEADS, WIDTH)
        sent, drawn = self.score(x).chunk(2, 1)
        return functional.elu(messages + self.attend(graph, messages, sent, drawn)).flatten(1)


class Network(nn.Module):
    def __init__(self, attend: Attend) -> None:
        super().__init__()
        self.layers = nn.ModuleList([Layer(FEATURES, attend), Layer(HEADS * WIDTH, attend)])
        self.classify = nn.Linear(HEADS * WIDTH, CLASSES)

    def forward(self, graph: Graph) -> Tensor:
        x = graph.features
        for layer in self.layers:
            x = layer(graph, x)
        return functional.cross_entropy(self.classify(x), graph.labels)


def train(
    graph: Graph, steps: int, attend: Attend, make_optimizer: Callable[..., torch.optim.Optimizer]
) -> tuple[Tensor, float]:
    """The losses, and the median milliseconds of a step."""
    torch.manual_seed(1)
    network = Network(attend).to(graph.features.device)
    optimizer = make_optimizer(network.parameters(), lr=0.01)
    losses, times = [], []
    for _ in range(steps):
        began = time.perf_counter()
        optimizer.zero_grad()
        loss = network(graph)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        times.append(time.perf_counter() - began)
    return torch.tensor(losses), statistics.median(times) * 1e3


def main() -> None:
    has_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=500_000 if has_gpu else 20_000)
    parser.add_argument("--steps", type=int, default=30)
    options = parser.parse_args()
    if options.nodes < CLASSES or options.steps < 1:
        parser.error(f"it takes at least {CLASSES} nodes and one step")
    graph = generate_graph(options.nodes, "cuda" if has_gpu else "cpu")

    losses, step_time = train(graph, options.steps, attend_with_serried, AdamW)
    repeated, _ = train(graph, options.steps, attend_with_serried, AdamW)
    expected, plain_time = train(graph, options.steps, attend_with_pytorch, torch.optim.AdamW)

    most = graph.incoming.lengths.max()
    print(f"{options.nodes} nodes, {len(graph.sources)} edges, at most {most} into one node")
    print(f"the loss goes from {losses[0]:.4f} to {losses[-1]:.4f}")
    print(f"a step takes {step_time:.1f} ms with serried, and {plain_time:.1f} ms without")
    if not torch.equal(losses, repeated):
        sys.exit("a second run gave other bits")
    if not torch.allclose(losses, expected, rtol=1e-3, atol=0):
        sys.exit(f"serried and PyTorch disagree by up to {(losses - expected).abs().max():.3g}")
    print("a second run has the same bits, and serried and PyTorch agree")


if __name__ == "__main__":
    main()
