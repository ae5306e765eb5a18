"""PageRank straight from an unsorted edge list, with each node's incoming links as one row.

Runs on a GPU if PyTorch sees one, else on the CPU, and checks the result against SciPy.
"""

import argparse
import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from readers import read_graph

import serried as sr

DAMPING = 0.85
ITERATIONS = 30
EDGES_HELP = """an edge list or a Matrix Market file, which may be .gz. A line has the integer ids
of a link's target and then its source, unless a header names them. Weights are ignored."""
REVERSE_HELP = "without such a header, the source comes first; in a matrix, it is the column"


def generate_links(nodes: int = 500_000, links: int = 8_000_000) -> np.ndarray:
    """Pairs of (target, source). A few targets draw most of the links."""
    rng = np.random.default_rng(0)
    targets = rng.permutation(nodes)[(nodes * rng.random(links) ** 5).astype(np.int64)]
    return np.stack([targets, rng.integers(0, nodes, links)], axis=1)


def read_links(path: Path, reverse: bool = False) -> np.ndarray:
    """Pairs of (target, source). Prints which way it took the file's links to go, and why."""
    links, direction = read_graph(path, reverse)
    print(direction)
    return links


def pagerank(sum_incoming: Callable[[Any], Any], share: Any, dangling: Any) -> Any:
    """`share` is 1 / out-degree. Nodes without links spread their rank over all."""
    nodes = len(share)
    rank = share * 0 + 1 / nodes
    for _ in range(ITERATIONS):
        spread = (rank * dangling).sum() / nodes
        rank = (1 - DAMPING) / nodes + DAMPING * (sum_incoming(rank * share) + spread)
    return rank


def best_device() -> tuple[str, Callable[[np.ndarray], Any], Callable[[Any], np.ndarray]]:
    """Its name, and how to move an array there and back."""
    if importlib.util.find_spec("torch"):
        import torch  # noqa: PLC0415 - optional

        if torch.cuda.is_available():
            name = torch.cuda.get_device_name()
            return name, lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy()
    return f"{sr.get_num_threads()} CPU threads", np.asarray, np.asarray


def timed(run: Callable[[], np.ndarray]) -> tuple[np.ndarray, float]:
    began = time.perf_counter()
    return run(), (time.perf_counter() - began) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", nargs="?", type=Path, help=EDGES_HELP)
    parser.add_argument("--reverse", action="store_true", help=REVERSE_HELP)
    arguments = parser.parse_args()
    path = arguments.edges
    if arguments.reverse and not path:
        parser.error("--reverse needs a file of edges")
    try:
        links = read_links(path, arguments.reverse) if path else generate_links()
    except (OSError, ValueError) as error:
        sys.exit(f"cannot read {path}: {error}")

    ids, numbered = np.unique(links, return_inverse=True)
    targets, sources = numbered.reshape(-1, 2).T.copy()
    degree = np.bincount(sources, minlength=len(ids))
    share, dangling = 1 / np.maximum(degree, 1), (degree == 0).astype(np.float64)

    device, put, get = best_device()
    edges, weights = (put(sources), put(targets)), (put(share), put(dangling))

    def with_serried() -> np.ndarray:
        incoming = sr.Links.from_edges(*edges, len(ids))
        return get(pagerank(lambda x: sr.sum(sr.Lookup(x, incoming)), *weights))

    def with_scipy() -> Any:
        matrix = scipy.sparse.csr_array((np.ones(len(links)), (targets, sources)), (len(ids),) * 2)
        return pagerank(matrix.dot, share, dangling)

    with_serried()  # the first use on a GPU compiles
    rank, serried_time = timed(with_serried)
    expected, scipy_time = timed(with_scipy)

    print(
        f"{len(ids)} nodes, {len(links)} links, at most {np.bincount(targets).max()} into one node"
    )
    for node in np.argsort(-rank, kind="stable")[:5]:
        print(f"  node {ids[node]:>8}: {rank[node]:.6f}")
    print(
        f"grouping and {ITERATIONS} steps: serried {serried_time:.1f} ms on {device}, "
        f"SciPy {scipy_time:.1f} ms"
    )
    if not np.allclose(rank, expected, rtol=1e-9, atol=0):
        sys.exit(f"serried and SciPy disagree by up to {np.abs(rank - expected).max():.3g}")
    print("serried and SciPy agree")


if __name__ == "__main__":
    main()
