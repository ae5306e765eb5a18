"""The options of optimizers and of clipping: what they must be, and errors that name them."""

import operator
from typing import Any

import torch

from serried._rows import as_flag
from serried._update import check_rounding_of_halves

Group = dict[str, Any]

_NOT_OFFERED = {"differentiable": True, "decoupled_weight_decay": False}
"""PyTorch's options, and the value of each that would be ignored here."""

_USUAL: Group = {"amsgrad": False, "state_dtype": None, "rounding": "nearest", "seed": 0}
"""Left out of a group unless they differ: a distributed checkpoint loads only if it has every key
of the groups, and those of the first release lack these."""

_STATE_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


def without_usual(group: Group) -> Group:
    def is_usual(name: str, value: Any) -> bool:
        return name in _USUAL and type(value) is type(_USUAL[name]) and value == _USUAL[name]

    return {name: value for name, value in group.items() if not is_usual(name, value)}


def option(group: Group, name: str) -> Any:
    return group.get(name, _USUAL[name])


def number_on(device: torch.device, value: Any, name: str) -> float | torch.Tensor:
    """A tensor on a GPU stays one, so that nothing waits and a graph reads it anew."""
    if isinstance(value, torch.Tensor) and value.is_cuda and value.numel() == 1:
        return value.reshape(()).to(device)
    return number(value, name)


def number(value: Any, name: str) -> float:
    if isinstance(value, float):
        return value
    if isinstance(value, torch.Tensor):
        value = value.detach()
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        kind = ValueError if hasattr(value, "shape") else TypeError
        raise kind(f"{name} is {value!r}, but must be one number") from None


def betas_of(group: Group) -> tuple[float, float]:
    try:
        first, second = group["betas"]
    except (TypeError, ValueError):
        raise ValueError(f"betas is {group['betas']!r}, but must be two numbers") from None
    return number(first, "betas[0]"), number(second, "betas[1]")


def seed_of(group: Group) -> int:
    try:
        return operator.index(option(group, "seed"))
    except TypeError:
        raise TypeError(f"seed is {group['seed']!r}, but must be an integer") from None


def state_dtype_of(group: Group) -> torch.dtype | None:
    given = option(group, "state_dtype")
    dtype = getattr(torch, given, given) if isinstance(given, str) else given
    if dtype is None or (isinstance(dtype, torch.dtype) and dtype in _STATE_DTYPES):
        return dtype
    raise TypeError(f"state_dtype is {given!r}, but must be float16, bfloat16, float32 or float64")


def check_offered(group: Group) -> None:
    check_rounding_of_halves(option(group, "rounding"))
    for name, ignored in _NOT_OFFERED.items():
        if name in group and bool(group[name]) == ignored:
            raise ValueError(f"{name} is {group[name]}, but that variant is not offered")


def check_not_negative(value: Any, name: str) -> None:
    if isinstance(value, str):
        raise TypeError(f"{name} is {value!r}, but must be a number")
    if not number(value, name) >= 0:
        raise ValueError(f"{name} is {value}, but must not be negative")


def check_group(group: Group) -> None:
    for name in ("lr", "eps", "weight_decay"):
        check_not_negative(group.get(name, 0), name)
    if group.get("max_grad_norm") is not None:
        check_not_negative(group["max_grad_norm"], "max_grad_norm")
    if not all(0 <= beta < 1 for beta in betas_of(group)):
        raise ValueError(f"betas is {group['betas']}, but must be two numbers from 0 to below 1")
    if group["ema_decay"] is not None and not 0 <= number(group["ema_decay"], "ema_decay") <= 1:
        raise ValueError(f"ema_decay is {group['ema_decay']}, but must be from 0 to 1")
    as_flag(group["maximize"], "maximize")
    as_flag(option(group, "amsgrad"), "amsgrad")
    if group.get("seed") is not None or option(group, "rounding") == "stochastic":
        seed_of(group)
    state_dtype_of(group)
    check_offered(group)
