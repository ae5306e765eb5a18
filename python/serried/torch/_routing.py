"""Where the bindings send a call in which a tensor requires grad, or is being traced."""

from typing import Any

import torch

from serried import _core
from serried.torch import _gradients, _shapes
from serried.torch._layouts import tensors_in
from serried.torch._opaque import add_opaque_call, is_traced, register

for _name, _allocate in (_shapes.OF_OPERATORS | _shapes.OF_INDICES).items():
    register(_name, getattr(_core, _name), _allocate)


def route(name: str, *arguments: Any) -> Any:
    """Does what `_core.<name>(*arguments)` could not."""
    tensors = tensors_in(arguments)
    is_operator = name not in _shapes.OF_INDICES
    if is_operator and torch.is_grad_enabled() and any(t.requires_grad for t in tensors):
        return _gradients.record(name, arguments)
    with torch.no_grad():
        if not any(map(is_traced, tensors)):
            return getattr(_core, name)(*arguments)  # a Batch whose tensors no longer require grad
        if is_operator and arguments[-1] is not None:
            raise RuntimeError(
                f"{_gradients.operator_name(name, arguments)}: out= cannot be compiled; leave it "
                "out, as the compiler plans the memory"
            )
        return add_opaque_call(name, arguments)
