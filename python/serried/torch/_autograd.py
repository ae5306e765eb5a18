"""A call runs as usual, with grad mode off. Its record's backward pass is attached afterwards."""

import operator
from typing import Any

import torch

from serried._batch import Batch
from serried._cast import cast
from serried._inputs import is_listing
from serried._layouts import elements_of, map_arrays, map_elements, with_elements
from serried._record import Derivative, Operator, Pass
from serried._tracing import is_traced


class _Gap:
    """Stands for a saved tensor."""

    shape = ()  # so that it is quickly seen to be no list


_GAP = _Gap()
_requires_grad = operator.attrgetter("requires_grad")

# `no_grad` takes microseconds, which small calls would feel.
_set_grad_enabled = torch._C._set_grad_enabled


def _can_have_gradient(array: Any) -> bool:
    return isinstance(array, torch.Tensor) and (array.is_floating_point() or array.is_complex())


def _first_requiring_grad(call: Operator, argument: str) -> str | None:
    """How an error names it."""
    x = getattr(call, argument)
    for position, array in enumerate(elements_of(x)):
        if getattr(array, "requires_grad", False):
            return f"{argument}[{position}]" if is_listing(x) else argument
    return None


def _check_out(call: Any) -> None:
    """`out` may take only what has no gradient anyway."""
    takes_values = any(t is None or _can_have_gradient(t) for t in elements_of(call.out))
    for argument in ("out", *(call.gradients + call.lost_gradients) * takes_values):
        if culprit := _first_requiring_grad(call, argument):
            raise RuntimeError(
                f"{call.title}: {culprit} requires grad, but a call with out= records no gradient; "
                "leave it out, or use torch.no_grad()"
            )


def _check_result(call: Operator, arrays: list[Any]) -> None:
    if arrays and not isinstance(arrays[0], torch.Tensor):
        raise TypeError(
            f"{call.title}: the first array is NumPy's, and so is the result, "
            "which then cannot have a gradient; make it a PyTorch tensor"
        )
    for argument in call.lost_gradients:
        if (culprit := _first_requiring_grad(call, argument)) and _can_have_gradient(arrays[0]):
            subject = f"{call.title} " * (argument in call.gradients)
            raise RuntimeError(
                f"{call.title}: {culprit} requires grad, but {subject}has no gradient; detach it, "
                "or use torch.no_grad()"
            )


def run_with_gradient(call: Any, in_torch: Operator) -> Any:
    """`in_torch` is the same call, with PyTorch's tensors for arrays and tuples for lists."""
    if call.out is not None:
        _check_out(in_torch)
    _set_grad_enabled(False)
    try:
        if call.out is not None or not call.gradients:
            return call.run()
        result, kept = call.run_for_gradient()
    finally:
        _set_grad_enabled(True)
    _check_result(in_torch, elements_of(result))
    if isinstance(result, Batch):
        # Autograd restricts views, and would take a write to one for a write to all.
        result = kept = map_elements(lambda t: t if is_traced(t) else t.data, result)
    for derivative in in_torch.derivatives(kept):
        _attach(derivative, call.title)
    return result


def _attach(derivative: Derivative, title: str) -> None:
    """Makes the tensors of a result, in place, a function of those of an input."""
    of, by, backward, saved, linear, is_composed = derivative
    sources, outputs = elements_of(by), elements_of(of)
    if not any(map(_can_have_gradient, outputs)) or not any(map(_requires_grad, sources)):
        return
    tensors: list[torch.Tensor] = []
    # Only a second derivative needs the rows of the input.
    rows = _rows_of(of), None if linear is None else _rows_of(by)
    gapped = [_with_gaps(each, tensors) for each in (*rows, *saved)]
    shapes = [(t.shape, t.dtype) for t in sources]
    _Attached.apply(
        ((title, gapped, shapes, backward, linear, is_composed), outputs, tensors), *sources
    )


def _rows_of(x: Any) -> Any:
    """Without its elements."""
    return None if isinstance(x, torch.Tensor) else map_elements(lambda _: None, x)


def _with_gaps(x: Any, tensors: list[torch.Tensor]) -> Any:
    """Moves its tensors to the list, so that autograd can guard and free them."""

    def set_aside(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return leaf
        tensors.append(leaf)
        return _GAP

    return x if x is None else map_arrays(set_aside, x)


class _Attached(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, hidden: Any, *sources: torch.Tensor) -> Any:
        ctx.attached, outputs, saved = hidden
        ctx.save_for_backward(*saved)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *incoming: torch.Tensor) -> Any:
        title, (of, by, *saved), shapes, backward, linear, is_composed = ctx.attached
        tensors = ctx.saved_tensors
        remaining = iter(tensors)

        def fill(leaf: Any) -> Any:
            return next(remaining) if leaf is _GAP else leaf

        of, by, *saved = [map_arrays(fill, each) for each in (of, by, *saved)]
        g = (
            _with_memory(incoming[0])
            if of is None
            else with_elements(of, map(_with_memory, incoming))
        )
        if is_composed or not torch.is_grad_enabled():
            return None, *_fitted(elements_of(backward(g, *saved)), shapes)
        with torch.no_grad():
            outgoing = [t.detach() for t in _fitted(elements_of(backward(g, *saved)), shapes)]
        if linear is None:
            second = Derivative(outgoing, (*incoming, *tensors), _refusal(title))
        else:
            second = Derivative(with_elements(by, outgoing), g, linear, tuple(saved), backward)
        _attach(second, title)
        return None, *outgoing


def _fitted(
    gradients: list[torch.Tensor], sources: list[tuple[torch.Size, torch.dtype]]
) -> list[torch.Tensor]:
    """In the shapes and dtypes of the sources."""
    is_single = len(sources) == 1 and type(gradients[0]) is torch.Tensor  # its sizes are no symbols
    if is_single and (gradients[0].shape, gradients[0].dtype) == sources[0]:
        return gradients
    wrong: dict[torch.dtype, list[int]] = {}
    for i, (gradient, (_, dtype)) in enumerate(zip(gradients, sources, strict=True)):
        if gradient.dtype != dtype and (dtype.is_floating_point or dtype.is_complex):
            wrong.setdefault(dtype, []).append(i)
    for dtype, positions in wrong.items():
        converted = cast([gradients[i] for i in positions], dtype)
        for i, gradient in zip(positions, converted, strict=True):
            gradients[i] = gradient
    pairs = zip(gradients, sources, strict=True)
    return [t if t.is_sparse else t.reshape(shape) for t, (shape, _) in pairs]


def _with_memory(gradient: torch.Tensor) -> torch.Tensor:
    """PyTorch's own backward passes may leave a sign, or zeros, to be worked out later."""
    if gradient._is_zerotensor():
        return gradient.new_zeros(gradient.shape)
    is_lazy = gradient.is_conj() or gradient.is_neg()
    return gradient.resolve_conj().resolve_neg() if is_lazy else gradient


def _refusal(title: str) -> Pass:
    def refuse(_: Any) -> Any:
        raise RuntimeError(
            f"{title}: there is no second derivative; only linear operators have one"
        )

    return refuse
