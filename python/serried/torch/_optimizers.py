"""AdamW and Lion as built-in updates, with clipping and a moving average in the same pass."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import ParamsT

import serried as sr
from serried._core import PreparedRun
from serried._rows import as_flag, as_operator
from serried._update import built_in
from serried.torch import _options
from serried.torch._distributed import local_parts, mark_shards_written, placed_like
from serried.torch._eager import outside_graphs
from serried.torch._norms import total_norm
from serried.torch._options import Group, number, number_on

Tensors = list[torch.Tensor]
State = dict[str, torch.Tensor]

# What a tensor's elements share is worked out once for each tensor, on its device and in float64.
_SHARED = ["to_gradient", "kept", "rate", "first_correction", "second_correction"]


@dataclass(slots=True)
class _Part:
    """The tensors of a parameter group that have a gradient and are on one device."""

    group_number: int
    weights: Tensors
    gradients: Tensors
    norm: float | torch.Tensor = 0.0
    max_norm: float = math.inf


class _FusedOptimizer(torch.optim.Optimizer):
    _BODY: ClassVar[str]
    _MOMENTS: ClassVar[tuple[str, ...]]

    _step_supports_amp_scaling = True  # GradScaler then hands over its tensors, and does not wait

    def __init__(self, params: ParamsT, defaults: Group, max_grad_norm: float | None) -> None:
        with as_operator(type(self).__name__):
            if max_grad_norm is not None:
                _options.check_not_negative(max_grad_norm, "max_grad_norm")
        self.max_grad_norm = max_grad_norm
        self._updates: dict[Any, tuple[sr.Update, sr.Update]] = {}
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        with as_operator(type(self).__name__):
            _options.check_group(self.defaults | param_group)
        super().add_param_group(param_group)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"max_grad_norm": self.max_grad_norm}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also the end of `load_state_dict`, whose groups and steps may be PyTorch's own."""
        defaults = state.get("defaults") or self.defaults
        earlier = getattr(self, "param_groups", state["param_groups"])  # a copy has none yet
        for group, own in zip(state["param_groups"], earlier, strict=True):
            group.update(defaults | own | group)
            if "decoupled_weight_decay" in group:  # as PyTorch's AdamW loads the state of its Adam
                group["decoupled_weight_decay"] = True
            with as_operator(type(self).__name__):
                _options.check_group(group)
        super().__setstate__(state)
        self._updates = {}
        for parameter, own in self.state.items():
            if "step" in own:
                own["step"] = torch.as_tensor(own["step"]).to(
                    parameter.device, torch.float32, copy=True
                )

    def _state_of(self, parameter: torch.Tensor, averages: bool, new: dict[Any, State]) -> State:
        """A state that lacks something is completed in `new`, and not yet in the optimizer."""
        state: State = self.state.get(parameter) or {}
        lacks_average = averages and "ema" not in state
        if state and not lacks_average:
            return state
        if parameter.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"{type(self).__name__}: take a step before capturing one, "
                "or each replay would reset the state"
            )
        state = new[parameter] = dict(state)
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
            state.update({name: torch.zeros_like(parameter) for name in self._MOMENTS})
        if lacks_average:
            state["ema"] = parameter.detach().clone()
        return state

    def _parts(self) -> list[_Part]:
        parts = []
        for group_number, group in enumerate(self.param_groups):
            by_device: dict[torch.device, tuple[Tensors, Tensors]] = defaultdict(lambda: ([], []))
            for weight in group["params"]:
                if (gradient := weight.grad) is not None:
                    weights, gradients = by_device[weight.device]
                    weights.append(weight)
                    gradients.append(gradient)
            parts += [_Part(group_number, w, placed_like(g, w)) for w, g in by_device.values()]
        return parts

    def _measure(self, parts: list[_Part]) -> None:
        """A group with a `max_grad_norm` of its own is clipped by itself, and the rest together."""
        together: dict[int | None, list[_Part]] = defaultdict(list)
        for part in parts:
            has_own = "max_grad_norm" in self.param_groups[part.group_number]
            together[part.group_number if has_own else None].append(part)
        for own, clipped in together.items():
            limit = self.max_grad_norm if own is None else self.param_groups[own]["max_grad_norm"]
            if limit is None:
                continue
            max_norm = number(limit, "max_grad_norm")
            norm = total_norm([gradient for part in clipped for gradient in part.gradients])
            for part in clipped:
                part.norm, part.max_norm = norm, max_norm

    def _prepare(self, part: _Part, new_states: dict[Any, State]) -> list[PreparedRun]:
        group, device = self.param_groups[part.group_number], part.weights[0].device
        _options.check_offered(group)
        averages = group["ema_decay"] is not None
        # An Update keeps the plan for its last tensors, while they stay where they were.
        key = (part.group_number, device, averages)
        if key not in self._updates:
            self._updates[key] = built_in("begin_step"), built_in(self._BODY + "_ema" * averages)
        for_tensors, for_elements = self._updates[key]

        states = [self._state_of(weight, averages, new_states) for weight in part.weights]
        b1, b2 = _options.betas_of(group)
        found_inf = number_on(device, getattr(self, "found_inf", 0), "found_inf")
        scale = getattr(self, "grad_scale", None)
        vectors = torch.empty(len(_SHARED), len(states), dtype=torch.float64, device=device)
        shared = {name: sr.per_row(vector) for name, vector in zip(_SHARED, vectors, strict=True)}
        first = for_tensors._prepare(
            step=[state["step"] for state in states],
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
        second = for_elements._prepare(
            w=local_parts(part.weights),
            g=local_parts(part.gradients),
            **{
                name: local_parts([state[name] for state in states])
                for name in (*self._MOMENTS, *["ema"] * averages)
            },
            **shared,
            found_inf=found_inf,
            rest1=1 - b1,
            b2=b2,
            rest2=1 - b2,
            eps=number(group.get("eps", 0), "eps"),
            ema_rest=1 - number(group["ema_decay"], "ema_decay") if averages else 0,
        )
        return [first, second]

    @outside_graphs
    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters that have a gradient. The gradients stay as they are.

        A step that is refused changes nothing.
        """
        with torch.enable_grad():
            loss = None if closure is None else closure()
        name, runs, new_states = type(self).__name__, list[PreparedRun](), dict[Any, State]()
        with as_operator(name):
            parts = self._parts()
            self._measure(parts)
        for part in parts:
            with as_operator(f"{name}, group {part.group_number}"):
                runs += self._prepare(part, new_states)
        for parameter, state in new_states.items():
            self.state[parameter].update(state)
        for run in runs:
            run.run()
        for part in parts:
            mark_shards_written(part.weights)
        return loss


class AdamW(_FusedOptimizer):
    """As `torch.optim.AdamW`, with which it can exchange its `state_dict`.

    max_grad_norm: clips all gradients by their joint norm, as `clip_grad_norm_` would. A group
        that sets its own is clipped by itself.
    ema_decay: keeps a moving average of each parameter in `state[parameter]["ema"]`.
    """

    _MOMENTS = ("exp_avg", "exp_avg_sq")
    _BODY = "adamw"

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        maximize: bool = False,
        max_grad_norm: float | None = None,
        ema_decay: float | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "ema_decay": ema_decay,
        }
        super().__init__(params, defaults, max_grad_norm)


class Lion(_FusedOptimizer):
    """Steps by the sign of a blend of momentum and gradient (Chen et al., 2023).

    `max_grad_norm` and `ema_decay` are as for `AdamW`.
    """

    _MOMENTS = ("exp_avg",)
    _BODY = "lion"

    def __init__(
        self,
        params: ParamsT,
        lr: float | torch.Tensor = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
        max_grad_norm: float | None = None,
        ema_decay: float | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "ema_decay": ema_decay,
        }
        super().__init__(params, defaults, max_grad_norm)
