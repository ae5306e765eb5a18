"""Gives a result that was computed without autograd its backward pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

import serried as sr
from serried._inputs import is_listing
from serried.torch._layouts import (
    elements_of,
    from_plain,
    map_elements,
    map_leaves,
    to_plain,
    with_elements,
)

Pass = Callable[..., Any]
"""From a gradient, and then whatever was saved, to another gradient."""

_SAVED = object()


def can_have_gradient(array: Any) -> bool:
    return isinstance(array, torch.Tensor) and (array.is_floating_point() or array.is_complex())


def first_requiring_grad(x: Any, name: str) -> str | None:
    """How an error names it."""
    for position, array in enumerate(elements_of(x)):
        if getattr(array, "requires_grad", False):
            return f"{name}[{position}]" if is_listing(x) else name
    return None


def attach(
    result: Any,
    x: Any,
    backward: Pass,
    saved: tuple[Any, ...] = (),
    *,
    linear: Pass | None = None,
    name: str = "",
) -> None:
    """Makes the tensors of `result`, in place, a function of those of `x`.

    backward: takes a gradient in the layout of `result`. What it gives needs the elements of `x`,
        and is then brought into their shapes and dtypes. It must hold no tensor that it was not
        given, since only what is in `saved` is guarded against writes and freed in time.
    linear: the map of which `backward` is the transpose, if there is one. Each is then the other's
        backward pass, to any order. Without it, a second derivative is refused under `name`.
    """
    sources, outputs = elements_of(x), elements_of(result)
    if not any(map(can_have_gradient, outputs)) or not any(t.requires_grad for t in sources):
        return
    tensors: list[torch.Tensor] = []

    def set_aside(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        tensors.append(leaf)
        return _SAVED

    rows = [map_elements(lambda _: 0, each) for each in (result, x)]
    record = _Record(
        map_leaves(set_aside, to_plain((*rows, *saved))),
        [(t.shape, t.dtype if can_have_gradient(t) else None) for t in sources],
        backward,
        linear,
        name,
    )
    _Attached.apply(record, (outputs, tensors), *sources)


@dataclass(frozen=True, slots=True)
class _Record:
    plain: Any
    """The rows of the result and of `x`, and what was saved, with gaps for the tensors."""
    sources: list[tuple[torch.Size, torch.dtype | None]]
    backward: Pass
    linear: Pass | None
    name: str

    def fitted(self, gradients: list[torch.Tensor]) -> list[torch.Tensor]:
        wrong: dict[torch.dtype, list[int]] = {}
        for i, (gradient, (_, dtype)) in enumerate(zip(gradients, self.sources, strict=True)):
            if dtype not in (None, gradient.dtype):
                wrong.setdefault(dtype, []).append(i)
        for dtype, places in wrong.items():
            for i, cast in zip(places, sr.cast([gradients[i] for i in places], dtype), strict=True):
                gradients[i] = cast
        return [
            gradient.reshape(shape)
            for gradient, (shape, _) in zip(gradients, self.sources, strict=True)
        ]


class _Attached(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, record: _Record, tensors: Any, *sources: torch.Tensor) -> Any:
        outputs, saved = tensors
        ctx.record = record
        ctx.save_for_backward(*saved)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *incoming: torch.Tensor) -> Any:
        record: _Record = ctx.record
        tensors = ctx.saved_tensors
        remaining = iter(tensors)
        plain = map_leaves(lambda leaf: next(remaining) if leaf is _SAVED else leaf, record.plain)
        result_rows, x_rows, *saved = from_plain(plain)
        g = with_elements(result_rows, map(_with_memory, incoming))
        with torch.no_grad():
            outgoing = record.fitted(elements_of(record.backward(g, *saved)))
        if torch.is_grad_enabled():
            outgoing = [gradient.detach() for gradient in outgoing]
            if record.linear is None:
                attach(outgoing, (*incoming, *tensors), _refusal(record.name))
            else:
                dx = with_elements(x_rows, outgoing)
                attach(dx, g, record.linear, tuple(saved), linear=record.backward)
        return None, None, *outgoing


def _with_memory(gradient: torch.Tensor) -> torch.Tensor:
    """PyTorch's own backward passes may leave a sign, or zeros, to be worked out later."""
    if gradient._is_zerotensor():
        return gradient.new_zeros(gradient.shape)
    return gradient.resolve_conj().resolve_neg()


def _refusal(name: str) -> Pass:
    def refuse(_: Any) -> Any:
        raise RuntimeError(f"{name}: there is no second derivative; only linear operators have one")

    return refuse
