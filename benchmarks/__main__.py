"""Measures serried against its floors and peers, and prints a Markdown table."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from importlib import metadata
from pathlib import Path

import torch

import serried as sr
from benchmarks import (
    chosen_rows,
    copies,
    graph_jobs,
    growth,
    layers,
    links,
    medians,
    optimizers,
    overhead,
    reductions,
    row_sum,
    rows,
    sampling,
    scans,
    selections,
    small_calls,
    training,
    under_jax,
    updates,
)
from benchmarks.machine import Machine
from benchmarks.report import HEADER, Row, Run

SUITES: dict[str, Callable[[Machine], Iterator[Row]]] = {
    "row_sum": row_sum.run,
    "dense": reductions.dense,
    "reducers": reductions.reducers,
    "logsumexp": reductions.logsumexps,
    "features": reductions.features,
    "lists": reductions.lists,
    "cast": copies.casts,
    "join": copies.joins,
    "other_copies": copies.others,
    "dense_topk": selections.dense,
    "ragged_topk": selections.ragged_topk,
    "small_topk": selections.small_topk,
    "sort": selections.ragged_sort,
    "median": medians.run,
    "sample": sampling.vocabulary,
    "other_samples": sampling.other_shapes,
    "optimizers": updates.optimizers,
    "matrix_updates": updates.matrices,
    "other_updates": updates.others,
    "cumsum": scans.cumsums,
    "decay": scans.decays,
    "softmax": scans.softmaxes,
    "compress": scans.compresses,
    "other_scans": scans.others,
    "reduced_widths": partial(rows.widths, names=("sum", "max")),
    "written_widths": partial(rows.widths, names=("softmax", "cumsum", "expand")),
    "dense_softmax": rows.dense_softmax,
    "new_results": rows.new_results,
    "sweep": rows.sweep,
    "links": links.run,
    "graph_jobs": graph_jobs.run,
    "layers": layers.run,
    "backward": training.backward_passes,
    "optimizer_step": optimizers.replayed_and_direct,
    "training_loops": optimizers.training_loops,
    "stochastic": optimizers.stochastic,
    "only": chosen_rows.run,
    "growth": growth.run,
    "small_calls": small_calls.run,
    "overhead": overhead.run,
    "jax": under_jax.run,  # last, as its threads could end a capture
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    best = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=("cpu", "cuda"), default=best)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--no-peers", action="store_true", help="time serried alone")
    parser.add_argument("--shrink", type=int, default=1, help="divide the number of values by this")
    parser.add_argument("--json", type=Path, help="default: build/benchmark-DEVICE.json")
    options = parser.parse_args()

    torch.manual_seed(0)
    machine = Machine(options.device, peers=not options.no_peers, shrink=options.shrink)
    versions = {"serried": sr.__version__, "PyTorch": str(torch.__version__)}
    versions |= {name: metadata.version(name) for name in ("NumPy", "JAX")}
    run = Run(machine.name, machine.bandwidth, machine.values, versions)
    print(f"{run.description}\n\n{HEADER}")
    for suite in options.only:
        for row in SUITES[suite](machine):
            print(row.as_markdown(), flush=True)
            run.suites.setdefault(suite, []).append(row)
        run.save(options.json or Path("build", f"benchmark-{options.device}.json"))
        torch.cuda.empty_cache()  # the peers have pools of their own


if __name__ == "__main__":
    main()
