"""AdamW and Lion as custom updates, with clipping and a moving average in the same pass."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch.optim.optimizer import ParamsT

import serried as sr
from serried.torch._distributed import local_parts, mark_shards_written
from serried.torch._eager import outside_graphs
from serried.torch._norms import CLIPPING, total_norm

Tensors = list[torch.Tensor]
Group = dict[str, Any]

# What a tensor's elements share is worked out once for each tensor, on its device and in float64.
_SHARED = ["to_gradient", "kept", "rate", "first_correction", "second_correction"]
_PREPARE = f"""
    if (!found_inf) step += 1;
    real norm = scaled_norm / scale;
    {CLIPPING}
    to_gradient = sign * factor / scale;
    kept = 1 - lr * weight_decay;
    rate = lr;
    first_correction = 1 - pow(b1, step);
    second_correction = sqrt(1 - pow(b2, step));
"""
_PREPARE_PARAMS = [
    "found_inf",
    "scale",
    "scaled_norm",
    "max_norm",
    "sign",
    "lr",
    "weight_decay",
    "b1",
    "b2",
]


def _number_on(device: torch.device, value: float | torch.Tensor) -> float | torch.Tensor:
    """A tensor on a GPU stays one, so that nothing waits and a graph reads it anew."""
    return value.to(device) if isinstance(value, torch.Tensor) and value.is_cuda else float(value)


class _FusedOptimizer(torch.optim.Optimizer):
    _RULE: ClassVar[str]
    _MOMENTS: ClassVar[tuple[str, ...]]

    _step_supports_amp_scaling = True  # GradScaler then hands over its tensors, and does not wait

    def __init__(self, params: ParamsT, defaults: Group, max_grad_norm: float | None) -> None:
        if max_grad_norm is not None and not max_grad_norm >= 0:
            raise ValueError(
                f"{type(self).__name__}: max_grad_norm is {max_grad_norm}, but must not be negative"
            )
        self.max_grad_norm = max_grad_norm
        self._updates: dict[Any, tuple[sr.Update, sr.Update]] = {}
        super().__init__(params, defaults)

    def add_param_group(self, param_group: Group) -> None:
        self._check_options(self.defaults | param_group)
        super().add_param_group(param_group)

    def _check_options(self, group: Group) -> None:
        def refuse(option: str, reason: str) -> ValueError:
            return ValueError(f"{type(self).__name__}: {option} is {group[option]}, but {reason}")

        for option in ("lr", "eps", "weight_decay"):
            if not group.get(option, 0) >= 0:
                raise refuse(option, "must not be negative")
        if len(group["betas"]) != 2 or not all(0 <= beta < 1 for beta in group["betas"]):
            raise refuse("betas", "must be two numbers from 0 to below 1")
        if group["ema_decay"] is not None and not 0 <= group["ema_decay"] <= 1:
            raise refuse("ema_decay", "must be from 0 to 1")
        if group.get("amsgrad"):
            raise refuse("amsgrad", "that variant is not offered")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"max_grad_norm": self.max_grad_norm}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Also the end of `load_state_dict`, whose groups and steps may be PyTorch's own."""
        defaults = state.get("defaults") or self.defaults
        for group in state["param_groups"]:
            group.update(defaults | group)
            self._check_options(group)
        super().__setstate__(state)
        self._updates = {}
        for parameter, own in self.state.items():
            if "step" in own:
                own["step"] = torch.as_tensor(own["step"]).to(
                    parameter.device, torch.float32, copy=True
                )

    def _state_of(self, parameter: torch.Tensor, group: Group) -> dict[str, torch.Tensor]:
        state: dict[str, torch.Tensor] = self.state[parameter]
        lacks_average = group["ema_decay"] is not None and "ema" not in state
        if state and not lacks_average:
            return state
        if parameter.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"{type(self).__name__}: take a step before capturing one, "
                "or each replay would reset the state"
            )
        if not state:
            state["step"] = torch.zeros((), dtype=torch.float32, device=parameter.device)
            state.update({name: torch.zeros_like(parameter) for name in self._MOMENTS})
        if lacks_average:
            state["ema"] = parameter.detach().clone()
        return state

    def _new_updates(self, averages: bool) -> tuple[sr.Update, sr.Update]:
        rule = f"if (found_inf) return; real grad = g * to_gradient; w *= kept; {self._RULE}"
        return (
            sr.Update(_PREPARE, writes=["step", *_SHARED], params=_PREPARE_PARAMS),
            sr.Update(
                rule + "ema += ema_rest * (w - ema);" * averages,
                reads="g",
                writes=["w", *self._MOMENTS, *["ema"] * averages],
                params=["found_inf", *_SHARED, "rest1", "b2", "rest2", "eps", "ema_rest"],
            ),
        )

    def _step_tensors(self, number: int, weights: Tensors, norm: float | torch.Tensor) -> None:
        """Those of group `number` that have a gradient and are on one device."""
        group, device = self.param_groups[number], weights[0].device
        averages = group["ema_decay"] is not None
        # An Update keeps the plan for its last tensors, while they stay where they were.
        key = (number, device, averages)
        if key not in self._updates:
            self._updates[key] = self._new_updates(averages)
        prepare, update = self._updates[key]

        states = [self._state_of(weight, group) for weight in weights]
        b1, b2 = map(float, group["betas"])
        found_inf = _number_on(device, getattr(self, "found_inf", 0))
        scale = getattr(self, "grad_scale", None)
        vectors = torch.empty(len(_SHARED), len(weights), dtype=torch.float64, device=device)
        shared = {name: sr.per_row(vector) for name, vector in zip(_SHARED, vectors, strict=True)}
        prepare(
            step=[state["step"] for state in states],
            **shared,
            found_inf=found_inf,
            scale=1 if scale is None else _number_on(device, scale),
            scaled_norm=_number_on(device, norm),
            max_norm=math.inf if self.max_grad_norm is None else float(self.max_grad_norm),
            sign=-1 if group["maximize"] else 1,
            lr=_number_on(device, group["lr"]),
            weight_decay=float(group["weight_decay"]),
            b1=b1,
            b2=b2,
        )
        update(
            w=local_parts(weights),
            g=local_parts([g for weight in weights if (g := weight.grad) is not None]),
            **{
                name: local_parts([state[name] for state in states])
                for name in (*self._MOMENTS, *["ema"] * averages)
            },
            **shared,
            found_inf=found_inf,
            rest1=1 - b1,
            b2=b2,
            rest2=1 - b2,
            eps=float(group.get("eps", 0)),
            ema_rest=1 - group["ema_decay"] if averages else 0,
        )
        mark_shards_written(weights)

    @outside_graphs
    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters that have a gradient. The gradients stay as they are."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        together: dict[tuple[int, torch.device], Tensors] = defaultdict(list)
        gradients = []
        for number, group in enumerate(self.param_groups):
            for weight in group["params"]:
                if (gradient := weight.grad) is not None:
                    together[number, weight.device].append(weight)
                    gradients.append(gradient)
        norm = total_norm(gradients) if gradients and self.max_grad_norm is not None else 0.0
        for (number, _), weights in together.items():
            self._step_tensors(number, weights, norm)
        return loss


class AdamW(_FusedOptimizer):
    """As `torch.optim.AdamW`, with which it can exchange its `state_dict`.

    max_grad_norm: clips all gradients by their joint norm, as `clip_grad_norm_` would.
    ema_decay: keeps a moving average of each parameter in `state[parameter]["ema"]`.
    """

    _MOMENTS = ("exp_avg", "exp_avg_sq")
    _RULE = """
        exp_avg += rest1 * (grad - exp_avg);
        exp_avg_sq = b2 * exp_avg_sq + rest2 * grad * grad;
        w -= rate / first_correction * exp_avg / (sqrt(exp_avg_sq) / second_correction + eps);
    """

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
    _RULE = """
        real blend = exp_avg + rest1 * (grad - exp_avg);
        w -= rate * (blend > 0 ? 1 : blend < 0 ? -1 : blend);
        exp_avg += rest2 * (grad - exp_avg);
    """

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
