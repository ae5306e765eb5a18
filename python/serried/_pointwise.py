"""Which of PyTorch's functions are elementwise."""

import re

from serried._tracing import imported_torch, runs_while_compiling

_UNTAGGED = frozenset((
    "multiply", "divide", "subtract", "negative", "absolute", "greater", "greater_equal", "less",
    "less_equal", "not_equal", "floor_divide", "fix", "isclose", "log_sigmoid", "expit", "gammaln",
    "ndtr",
    # A compiled `rows / tensor` arrives as the tensor's own method.
    "__rsub__", "__rdiv__", "__rtruediv__", "__floordiv__", "__rfloordiv__", "__rmod__", "__rpow__",
    "__rand__", "__ror__", "__rxor__", "__rlshift__", "__rrshift__",
))  # fmt: skip


def _is_tagged(name: str) -> bool:
    torch = imported_torch()
    found = getattr(torch.ops.aten, name, None)
    overloads = [] if found is None else [getattr(found, each) for each in found.overloads()]
    return any(torch.Tag.pointwise in overload.tags for overload in overloads)


@runs_while_compiling
def is_pointwise(name: str) -> bool:
    """By PyTorch's own tags, which aliases lack. `max` and `min` are so only with two tensors."""
    plain = re.sub("^arc", "a", name.removeprefix("special_"))
    if plain in _UNTAGGED:
        return True
    is_excluded = name.endswith("_") or name in ("max", "min")
    return not is_excluded and (_is_tagged(name) or _is_tagged(plain))
