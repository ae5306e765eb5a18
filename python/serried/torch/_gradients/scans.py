"""Gradients of running sums and of softmax."""

from typing import Any

import torch

import serried as sr
from serried._axis import public_axis
from serried.torch._gradients.attach import attach, can_have_gradient, first_requiring_grad
from serried.torch._gradients.formulas import elementwise, precision, row_sums
from serried.torch._layouts import elements_of
from serried.torch._shapes import reduced_shape

_SOFTMAX = {"softmax": ("g * y", "y * (g - total)"), "log_softmax": ("g", "g - exp(y) * total")}
"""What is summed over each row, and then the gradient."""


def scan(
    result: Any, name: str, x: Any, axis: int | None, exclusive: bool, reverse: bool, dtype: Any
) -> None:
    if name == "cumsum":
        axis = public_axis(axis)
        attach(
            result,
            x,
            lambda g: sr.cumsum(g, axis, exclusive=exclusive, reverse=not reverse),
            linear=lambda v: sr.cumsum(v, axis, exclusive=exclusive, reverse=reverse),
        )
    elif name in _SOFTMAX:
        summed, gradient = _SOFTMAX[name]

        def backward(g: Any, y: Any) -> Any:
            each = {"y": y, "g": g}
            shape = reduced_shape(y, axis, isinstance(y, torch.Tensor))
            total = row_sums(summed, each, {}, precision(y), shape)
            return elementwise(gradient, each, {"total": total})

        attach(result, x, backward, (result,), name=name)
    elif (culprit := first_requiring_grad(x, "x")) and can_have_gradient(elements_of(result)[0]):
        raise RuntimeError(
            f"{name}: {culprit} requires grad, but {name} has no gradient; detach it, or use "
            "torch.no_grad()"
        )
