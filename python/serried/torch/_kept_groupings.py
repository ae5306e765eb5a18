"""Keeps what was worked out from an index tensor, until that is written to or freed."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from serried import _core
from serried._tracing import is_traced

Kept = TypeVar("Kept")

_MOST_FOR_A_TENSOR = 8
"""A sampler may cut ever new views from one tensor."""

_BY_OWNER: Any = WeakIdKeyDictionary()


def as_plain(index: Tensor) -> Tensor:
    """PyG's `EdgeIndex` and `Index` wrap a tensor."""
    return index.as_tensor() if hasattr(index, "as_tensor") else index


def may_wait_for(index: Tensor) -> bool:
    """A graph cannot, and reads the index anew each time that it runs."""
    return not is_traced(index) and not _core.is_capturing(as_plain(index))


def kept_for(index: Tensor, purpose: Hashable, make: Callable[[], Kept]) -> Kept:
    """`make()`, or what it gave before. If that refers to `index`, neither is ever freed."""
    plain = as_plain(index)
    if not may_wait_for(index) or plain.is_inference():  # which has no version
        return make()
    owner = index if index._base is None else index._base
    versions = index._version, plain._version
    known, kept = _BY_OWNER.get(owner, (None, None))
    if known != versions:
        kept = {}
        _BY_OWNER[owner] = versions, kept
    key = purpose, plain.data_ptr(), plain.shape, plain.stride(), plain.dtype
    found = kept.get(key)
    if found is None:
        if len(kept) >= _MOST_FOR_A_TENSOR:
            kept.clear()
        # What is made for an evaluation must serve training too.
        with torch.inference_mode(False), torch.no_grad():
            found = kept[key] = make()
    return found  # type: ignore[no-any-return]
