"""An optimizer's state: its dtypes, how it starts, and how it is loaded."""

from dataclasses import dataclass
from typing import Any

import torch

from serried.torch._options import Group, state_dtype_of

State = dict[str, Any]

_NAMES = ("step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq", "ema")


@dataclass(frozen=True, slots=True)
class _Stored:
    """A tensor of a `state_dict`, kept from PyTorch's conversion to its parameter's dtype."""

    tensor: torch.Tensor


def hide_tensors(_: torch.optim.Optimizer, state_dict: dict[str, Any]) -> dict[str, Any]:
    def hidden(name: str, value: Any) -> Any:
        return _Stored(value) if name in _NAMES and isinstance(value, torch.Tensor) else value

    parameters = {key for group in state_dict["param_groups"] for key in group["params"]}
    states = {
        key: {name: hidden(name, value) for name, value in state.items()}
        if key in parameters
        else state
        for key, state in state_dict["state"].items()
    }
    return state_dict | {"state": states}


def _dtype_of(name: str, weight: torch.Tensor, group: Group) -> torch.dtype:
    if name == "step":
        return torch.float32
    if name == "ema":
        return torch.promote_types(weight.dtype, torch.float32)
    return state_dtype_of(group) or (
        torch.float32 if weight.dtype == torch.float16 else weight.dtype
    )


def first_value(name: str, weight: torch.Tensor, group: Group) -> torch.Tensor:
    """Each has memory of its own: a pickle would hold a shared buffer once for every view."""
    dtype = _dtype_of(name, weight, group)
    if name == "step":
        return torch.zeros((), dtype=dtype, device=weight.device)
    if name == "ema":
        return weight.detach().to(dtype, copy=True)
    return torch.zeros_like(weight, dtype=dtype)


def restore(state: State, weight: torch.Tensor, group: Group) -> None:
    """Converts what was loaded from a `state_dict`. What was copied or unpickled with its optimizer
    is only widened, as the first release kept everything in the parameter's dtype."""
    for name in _NAMES:
        if (value := state.get(name)) is None:
            continue
        dtype = _dtype_of(name, weight, group)
        if isinstance(value, _Stored):
            state[name] = value.tensor.detach().to(weight.device, dtype, copy=True)
        elif not isinstance(value, torch.Tensor):
            state[name] = torch.tensor(value, dtype=dtype, device=weight.device)
        elif value.dtype.itemsize < dtype.itemsize:
            state[name] = value.to(dtype)
