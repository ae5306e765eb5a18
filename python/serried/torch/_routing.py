"""Where the bindings send a call in which a tensor requires grad, or is being traced."""

from typing import Any

import numpy as np
import torch

from serried._layouts import FRAMEWORKS, map_arrays
from serried._libraries import PyTorch, tensor_from_numpy, without_labels
from serried._record import RECORDS
from serried._tracing import is_traced
from serried.torch._autograd import run_with_gradient
from serried.torch._compatibility import is_exporting
from serried.torch._framework import TorchFramework
from serried.torch._opaque import add_opaque_call
from serried.torch._plain import are_usual

OUT_IS_NOT_TRACED = "out= cannot be part of a graph; leave it out, as the compiler plans the memory"

FRAMEWORKS[PyTorch.name] = TorchFramework()


def _as_tensor(leaf: Any) -> Any:
    """NumPy's arrays and columns may be among a call's tensors on the host."""
    leaf = without_labels(leaf)
    return tensor_from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf


def route_gradient(name: str, *arguments: Any) -> Any:
    """For a call whose chief input is known to want a gradient."""
    if not are_usual(arguments) or is_exporting():
        return route(name, *arguments)
    call = RECORDS[name](*arguments)
    return run_with_gradient(call, call)


def route(name: str, *arguments: Any) -> Any:
    """Does what `_core.<name>(*arguments)` could not."""
    tensors: list[torch.Tensor] = []

    def note(leaf: Any) -> Any:
        if not isinstance(leaf, torch.Tensor):
            return _as_tensor(leaf)
        tensors.append(leaf)
        return leaf

    record = RECORDS[name]
    call, in_torch = record(*arguments), record(*[map_arrays(note, each) for each in arguments])
    # An exported graph would lose the backward pass. Without one, its node raises instead.
    may_record = "out" in record.arguments and torch.is_grad_enabled() and not is_exporting()
    if may_record and any(t.requires_grad for t in tensors):
        return run_with_gradient(call, in_torch)
    if not any(map(is_traced, tensors)):
        with torch.no_grad():  # a Batch's tensors may no longer require grad
            return call.run()
    if getattr(call, "out", None) is not None:
        raise RuntimeError(f"{call.title}: {OUT_IS_NOT_TRACED}")
    try:
        return add_opaque_call(in_torch)
    except (IndexError, ZeroDivisionError) as error:
        raise ValueError(
            f"{call.title}: the arguments do not fit the shapes; an eager call says how"
        ) from error
