"""What torch.compile should leave alone."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch

Function = TypeVar("Function", bound=Callable[..., Any])


def outside_graphs(function: Function, reason: str = "custom updates run eagerly") -> Function:
    """A compiled caller ends its graph once, before the call. With fullgraph, it shows `reason`."""
    return cast(Function, torch.compiler.disable(function, reason=reason))  # type: ignore[no-untyped-call]
