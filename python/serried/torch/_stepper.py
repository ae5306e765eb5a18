"""The two updates that step the parameters of one group on one device."""

import math
from dataclasses import dataclass
from typing import Any

import torch

import serried as sr
from serried import _core
from serried._batch import ListReader
from serried._rows import as_flag
from serried._update import built_in
from serried.torch import _options
from serried.torch._distributed import local_parts
from serried.torch._options import Group, number, number_on

Tensors = list[torch.Tensor]

# What a tensor's elements share is worked out once for each tensor, on its device and in float64.
_SHARED = ["to_gradient", "kept", "rate", "corrected_rate", "root_correction", "to_steady_root"]
_LEAST_FLOAT16 = 2.0**-24


@dataclass(slots=True)
class Part:
    """The tensors of a parameter group that have a gradient and are on one device."""

    group_number: int
    stepper: "Stepper"
    weights: Tensors
    gradients: Tensors
    is_sharded: bool
    described: sr.Batch
    """This rank's gradients."""
    norm: float | torch.Tensor = 0.0
    max_norm: float = math.inf


class Stepper:
    """Its updates keep their plans while only gradients move. It holds none of the tensors."""

    def __init__(
        self, body: str, names: tuple[str, ...], rounding: str, room: int, device: torch.device
    ) -> None:
        """`names` are those of the state, and `room` is the most parameters that it will step."""
        self.names, self._device = names, device
        self._for_tensors, self._for_elements = built_in("begin_step"), built_in(body, rounding)
        self._is_random = rounding == "stochastic"
        self.gradient_reader = ListReader("g", is_written=False)
        self._readers = {name: _core.ListReader(name, True) for name in ("w", *names)}
        # A captured step goes on using these, and so they are never replaced.
        self._vectors = torch.empty(len(_SHARED) + 1, room, dtype=torch.float64, device=device)
        self._views: tuple[int, dict[str, Any]] = (-1, {})

    def _shared(self, count: int) -> dict[str, Any]:
        if self._views[0] != count:
            *vectors, last = self._vectors[:, :count]
            named = dict(zip(_SHARED, vectors, strict=True), counter=last.view(torch.int64))
            self._views = count, {name: sr.per_row(vector) for name, vector in named.items()}
        return self._views[1]

    def prepare(
        self, part: Part, group: Group, states: list[Tensors], found_inf: Any, scale: Any
    ) -> list[_core.PreparedRun]:
        device = self._device
        written = {
            name: reader.read(local_parts(tensors) if part.is_sharded else tensors)
            for (name, reader), tensors in zip(
                self._readers.items(), (part.weights, *states), strict=True
            )
        }
        b1, b2 = _options.betas_of(group)
        found_inf = number_on(device, found_inf, "found_inf")
        shared = dict(self._shared(len(part.weights)))
        first = self._for_tensors._prepare(
            step=written.pop("step"),
            **shared,
            found_inf=found_inf,
            scale=1 if scale is None else number_on(device, scale, "grad_scale"),
            scaled_norm=number_on(device, part.norm, "the norm"),
            max_norm=part.max_norm,
            sign=-1 if as_flag(group["maximize"], "maximize") else 1,
            lr=number_on(device, group["lr"], "lr"),
            weight_decay=number(group["weight_decay"], "weight_decay"),
            b1=b1,
            b2=b2,
        )
        if self._is_random:
            shared["seed"] = (_options.seed_of(group) + (part.group_number << 32)) % 2**64
        else:
            del shared["counter"]
        ema_decay = group["ema_decay"]
        is_cramped = _options.state_dtype_of(group) == torch.float16
        second = self._for_elements._prepare(
            g=part.described,
            **written,
            **shared,
            found_inf=found_inf,
            rest1=1 - b1,
            b2=b2,
            rest2=1 - b2,
            eps=number(group.get("eps", 0), "eps"),
            ema_rest=0 if ema_decay is None else 1 - number(ema_decay, "ema_decay"),
            stuck=_LEAST_FLOAT16 / (1 - b1) if is_cramped else 0,
        )
        return [first, second]
