"""AdamW and Lion as built-in updates, with clipping and a moving average in the same pass."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
from torch.optim.optimizer import ParamsT

from serried import _core
from serried._rows import as_flag, as_operator
from serried.torch import _options, _state
from serried.torch._distributed import (
    are_any_sharded,
    local_parts,
    mark_shards_written,
    placed_like,
)
from serried.torch._eager import outside_graphs
from serried.torch._norms import joint_norm, norm_of_batches, total_norm
from serried.torch._options import Group, number, option
from serried.torch._state import State
from serried.torch._stepper import Part, Stepper, Tensors

Rounding = Literal["nearest", "stochastic"]


class _FusedOptimizer(torch.optim.Optimizer):
    _BODY: ClassVar[str]
    _MOMENTS: ClassVar[tuple[str, ...]]

    _step_supports_amp_scaling = True  # GradScaler then hands over its tensors, and does not wait

    grad_norm: torch.Tensor | None = None
    """The last step's norm of the gradients before clipping, or None if it clipped none."""

    def __init__(
        self, params: ParamsT, defaults: Group, max_grad_norm: float | None, differentiable: bool
    ) -> None:
        with as_operator(type(self).__name__):
            _options.check_offered(defaults | {"differentiable": differentiable})
            if max_grad_norm is not None:
                _options.check_not_negative(max_grad_norm, "max_grad_norm")
        self.max_grad_norm = max_grad_norm
        self._steppers: dict[Any, Stepper] = {}
        super().__init__(params, _options.without_usual(defaults))

    def _check(self, group: Group) -> None:
        with as_operator(type(self).__name__):
            _options.check_group(group)
            self._variant(group)

    def add_param_group(self, param_group: Group) -> None:
        self._check(self.defaults | param_group)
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
            self._check(group)
            for weight in group["params"]:
                _state.restore(state["state"].get(weight, {}), weight, group)
        super().__setstate__(state)
        self._steppers = {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Copies the state, into the dtypes that this optimizer keeps it in."""
        with self.register_load_state_dict_pre_hook(_state.hide_tensors):
            super().load_state_dict(state_dict)

    def _variant(self, group: Group) -> tuple[str, tuple[str, ...]]:
        """The built-in body for a group, and the names of its state."""
        _options.check_offered(group)
        body, names = self._BODY, ("step", *self._MOMENTS)
        if as_flag(option(group, "amsgrad"), "amsgrad"):
            if "exp_avg_sq" not in names:
                raise ValueError("amsgrad is True, but that variant is not offered")
            body, names = "amsgrad", (*names, "max_exp_avg_sq")
        return (body, names) if group["ema_decay"] is None else (body + "_ema", (*names, "ema"))

    def _part(
        self, group_number: int, weights: Tensors, gradients: Tensors, may_wrap: bool
    ) -> Part:
        group = self.param_groups[group_number]
        rounding = option(group, "rounding")
        plan = (*self._variant(group), rounding, len(group["params"]), weights[0].device)
        if (stepper := self._steppers.get((group_number, plan))) is None:
            stepper = self._steppers[group_number, plan] = Stepper(*plan)
        is_sharded = may_wrap and are_any_sharded(weights + gradients)
        if is_sharded:
            gradients = placed_like(gradients, weights)
        described = stepper.gradient_reader.read(
            local_parts(gradients) if is_sharded else gradients
        )
        return Part(group_number, stepper, weights, gradients, is_sharded, described)

    def _completed_states(self, part: Part, new: dict[Any, State]) -> list[Tensors]:
        """A state that lacks something is completed in `new`, and not yet in the optimizer."""
        names, group = part.stepper.names, self.param_groups[part.group_number]
        own = [new.setdefault(weight, dict(self.state.get(weight, ()))) for weight in part.weights]
        lacking = [
            (state, name, weight)
            for weight, state in zip(part.weights, own, strict=True)
            for name in names
            if name not in state
        ]
        if lacking and part.weights[0].is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError(
                f"{type(self).__name__}: take a step before capturing one, "
                "or each replay would reset the state"
            )
        for state, name, weight in lacking:
            state[name] = _state.first_value(name, weight, group)
        return [[state[name] for state in own] for name in names]

    def _measure(self, parts: list[Part]) -> torch.Tensor | None:
        """A group with a `max_grad_norm` of its own is clipped by itself, and the rest together."""
        together: dict[int | None, list[Part]] = defaultdict(list)
        for part in parts:
            has_own = "max_grad_norm" in self.param_groups[part.group_number]
            together[part.group_number if has_own else None].append(part)
        norms = []
        for own, clipped in together.items():
            limit = self.max_grad_norm if own is None else self.param_groups[own]["max_grad_norm"]
            if limit is None:
                continue
            max_norm = number(limit, "max_grad_norm")
            if any(part.is_sharded for part in clipped):
                norm = total_norm([gradient for part in clipped for gradient in part.gradients])
            else:
                norm = norm_of_batches([part.described for part in clipped])
            if max_norm != math.inf:  # or an infinite norm would spoil every weight
                for part in clipped:
                    part.norm, part.max_norm = norm, max_norm
            norms.append(norm)
        return joint_norm(norms) if norms else None

    @outside_graphs
    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Updates the parameters that have a gradient. The gradients stay as they are.

        A step that is refused changes nothing.
        """
        with torch.enable_grad():
            loss = None if closure is None else closure()
        name, parts = type(self).__name__, list[Part]()
        for i, group in enumerate(self.param_groups):
            with as_operator(f"{name}, group {i}"):
                parts += [self._part(i, *own) for own in _core.with_gradients(group["params"])]
        with as_operator(name):
            norm = self._measure(parts)
        found_inf, scale = getattr(self, "found_inf", 0), getattr(self, "grad_scale", None)
        runs, new_states = list[_core.PreparedRun](), dict[Any, State]()
        for part in parts:
            with as_operator(f"{name}, group {part.group_number}"):
                group = self.param_groups[part.group_number]
                states = _core.gather_states(part.weights, self.state, part.stepper.names)
                states = states or self._completed_states(part, new_states)
                runs += part.stepper.prepare(part, group, states, found_inf, scale)
        for parameter, state in new_states.items():
            self.state[parameter].update(state)
        for run in runs:
            run.run()
        for part in parts:
            if part.is_sharded:
                mark_shards_written(part.weights)
        if norm is not None and scale is not None:
            norm = norm / scale.to(norm.device).reshape(())
        self.grad_norm = norm
        return loss


class AdamW(_FusedOptimizer):
    """As `torch.optim.AdamW`, with which it can exchange its `state_dict`.

    max_grad_norm: clips all gradients by their joint norm, as `clip_grad_norm_` would. A group
        that sets its own is clipped by itself.
    ema_decay: keeps a moving average of each parameter in `state[parameter]["ema"]`.
    state_dtype: that of the moments. By default it is the parameter's, but float32 for float16.
    rounding, seed: "stochastic" keeps small steps from being rounded away in all that is a half.
    foreach, capturable, fused: accepted, and change nothing.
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
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        max_grad_norm: float | None = None,
        ema_decay: float | None = None,
        state_dtype: torch.dtype | str | None = None,
        rounding: Rounding = "nearest",
        seed: int = 0,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "amsgrad": amsgrad,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "ema_decay": ema_decay,
            "state_dtype": state_dtype,
            "rounding": rounding,
            "seed": seed,
        }
        super().__init__(params, defaults, max_grad_norm, differentiable)


class Lion(_FusedOptimizer):
    """Steps by the sign of a blend of momentum and gradient (Chen et al., 2023).

    The options after `weight_decay` are as for `AdamW`.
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
        state_dtype: torch.dtype | str | None = None,
        rounding: Rounding = "nearest",
        seed: int = 0,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "weight_decay": weight_decay,
            "maximize": maximize,
            "ema_decay": ema_decay,
            "state_dtype": state_dtype,
            "rounding": rounding,
            "seed": seed,
        }
        super().__init__(params, defaults, max_grad_norm, differentiable)
