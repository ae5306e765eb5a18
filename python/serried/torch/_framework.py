"""What the operators' records need of PyTorch's tensors and sizes."""

from collections.abc import Sequence
from typing import Any

import torch

from serried._layouts import first_of
from serried._record import Operator
from serried._tracing import is_traced
from serried.torch._compatibility import guard_or_false
from serried.torch._opaque import add_opaque_call
from serried.torch._plain import PLAIN_TENSORS

Tensor = torch.Tensor


class TorchFramework:
    """The `Framework` of _layouts.py."""

    def __init__(self) -> None:
        self._ones: dict[torch.device, Tensor] = {}

    def empty(self, like: Tensor, shape: Sequence[Any], dtype: str) -> Tensor:
        return like.new_empty(shape, dtype=getattr(torch, dtype))

    def full(self, like: Tensor, shape: Sequence[Any], dtype: str, value: Any) -> Tensor:
        return like.new_full(shape, value, dtype=getattr(torch, dtype))

    def arange(self, like: Tensor, first: Any, end: Any, dtype: str) -> Tensor:
        return torch.arange(first, end, dtype=getattr(torch, dtype), device=like.device)

    def outline(self, like: Tensor, shape: Sequence[Any]) -> Tensor:
        is_plain = type(like) in PLAIN_TENSORS
        one = self._ones.get(like.device) if is_plain else None
        if one is None:
            one = like.new_ones((), dtype=torch.uint8)
            if is_plain and not is_traced(like):
                self._ones[like.device] = one
        return one.expand(*shape) if shape else one

    def broadcast(self, array: Tensor, shape: Sequence[Any]) -> Tensor:
        return array.expand(shape)

    def complex_from_pairs(self, pairs: Tensor) -> Tensor:
        return torch.view_as_complex(pairs)

    def is_contiguous(self, array: Tensor) -> bool:
        return not is_traced(array) and array.is_contiguous()  # a compiler may choose other strides

    def sparse(self, ids: Tensor, values: Tensor, shape: Sequence[Any]) -> Tensor:
        return torch.sparse_coo_tensor(ids[None], values, tuple(shape), check_invariants=False)

    def least(self, a: Any, b: Any) -> Any:
        return torch.sym_min(a, b)

    def holds(self, condition: Any) -> bool:
        return guard_or_false(condition)

    def require(self, condition: Any, message: str) -> None:
        torch._check(condition, lambda: message)

    def unknown_size(self) -> Any:
        """Outside an operator, only the result's layout is wanted."""
        context: Any = torch.library.get_ctx()
        return 0 if context is None else context.new_dynamic_size()

    def run(self, call: Operator, rows: Any) -> Any:
        return add_opaque_call(call) if is_traced(first_of(rows)) else call.run()
