"""FlashInfer's top-k and samplers as peers. Needs nvcc, and the headers in `flashinfer-python`."""

import functools
from collections.abc import Callable

import torch

from benchmarks import toolkit
from benchmarks.machine import Call

_INCLUDED = ("include", "cccl/cub", "cccl/thrust", "cccl/libcudacxx/include")
_SCRATCH_BYTES = 1 << 20
VOCABULARIES = range(1 << 12, 1 << 20)
"""The row lengths that it is made for. On far longer ones its top-k never ends."""


def _runner() -> Callable[..., None] | None:
    """Calls a function of flashinfer_peers.cu on the current stream."""
    if (package := toolkit.folder_of("flashinfer")) is None:
        return None
    library = toolkit.load("flashinfer", *(f"-I{package / 'data' / own}" for own in _INCLUDED))

    def run(name: str, x: torch.Tensor, *rest: torch.Tensor | int) -> None:
        stream = torch.cuda.current_stream().cuda_stream
        if error := toolkit.call(library, name, stream, x, *x.shape, *rest):
            raise RuntimeError(f"FlashInfer's {name} gave CUDA error {error}")

    return run


def top_k(x: torch.Tensor, top: torch.Tensor, indices: torch.Tensor) -> list[Call]:
    """It leaves the results in no order. The list is empty if it cannot run."""
    if (run := _runner()) is None or x.shape[1] >= VOCABULARIES.stop:
        return []
    zeroed = x.new_zeros(_SCRATCH_BYTES, dtype=torch.uint8)
    return [functools.partial(run, "top_k", x, top.shape[1], top, indices, zeroed)]


def samplers(logits: torch.Tensor, top_k: int | None, top_p: float) -> list[Call]:
    """Each of its ways from float32 logits to tokens, or none if it is not installed."""
    if (run := _runner()) is None:
        return []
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
