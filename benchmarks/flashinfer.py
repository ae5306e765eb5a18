"""FlashInfer's samplers as peers. Needs nvcc, and the headers in `flashinfer-python`."""

import importlib.util
from pathlib import Path

import torch

from benchmarks import toolkit
from benchmarks.machine import Call

_INCLUDED = ("include", "cccl/cub", "cccl/thrust", "cccl/libcudacxx/include")
_SCRATCH_BYTES = 1 << 20


def samplers(logits: torch.Tensor, top_k: int | None, top_p: float) -> list[Call]:
    """Each of its ways from float32 logits to tokens, or none if it is not installed."""
    package = importlib.util.find_spec("flashinfer")
    if package is None or not package.submodule_search_locations:
        return []
    data = Path(next(iter(package.submodule_search_locations)), "data")
    library = toolkit.load("flashinfer", *(f"-I{data / folder}" for folder in _INCLUDED))

    def run(name: str, x: torch.Tensor, *rest: torch.Tensor | int) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        if error := toolkit.call(library, name, stream, x, *x.shape, *rest):
            raise RuntimeError(f"FlashInfer's {name} gave CUDA error {error}")

    rows = len(logits)
    scratch, zeroed = logits.new_zeros((2, _SCRATCH_BYTES), dtype=torch.uint8)
    tokens, valid = logits.new_empty((2, rows), dtype=torch.int32)
    drawn = logits.new_full((rows,), top_p), tokens, valid

    def softmax(x: torch.Tensor) -> torch.Tensor:
        shares = torch.empty_like(x)
        run("softmax", x, shares, scratch, _SCRATCH_BYTES)
        return shares

    if top_k is None:
        return [lambda: run("draw_top_p", softmax(logits), *drawn)]

    def top_k_first() -> object:
        values, indices = logits.new_empty(rows, top_k), tokens.new_empty(rows, top_k)
        run("top_k", logits, top_k, values, indices, zeroed)
        run("draw_top_p", values.softmax(1), *drawn)
        return indices.gather(1, tokens[:, None])

    return [top_k_first, lambda: run("draw_top_k_top_p", softmax(logits), top_k, *drawn)]
