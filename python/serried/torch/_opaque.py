"""One PyTorch operator that stands for any call of ours in a traced graph.

Its first argument spells the call out, with gaps for the tensors and for the sizes that may change.
"""

import ast
import functools
from typing import Any

import torch

from serried._batch import Batch
from serried._cast import cast
from serried._libraries import dtype_name
from serried._record import RECORDS, Operator
from serried.torch._plain import from_plain, leaves_of, map_leaves, to_plain

Tensors = list[torch.Tensor]

_parsed = functools.cache(ast.literal_eval)


def _filled(spelled: Any, tensors: Tensors, sizes: list[int]) -> Any:
    def fill(leaf: Any) -> Any:
        match leaf:
            case {"tensor": place}:
                return tensors[place]
            case {"size": place}:
                return sizes[place]
            case {"float": text}:
                return float(text)
        return leaf

    return from_plain(map_leaves(fill, spelled))


def _picked(result: Any, places: tuple[int, ...]) -> Tensors:
    leaves = leaves_of(to_plain(result))
    return [leaves[place] for place in places]


# Older versions of PyTorch cannot infer it from `list[...]`.
_SCHEMA = "(str text, Tensor[] tensors, SymInt[] sizes) -> Tensor[]"


@torch.library.custom_op("serried::call", mutates_args=(), schema=_SCHEMA)
def _call(text: str, tensors: list[torch.Tensor], sizes: list[int]) -> list[torch.Tensor]:
    name, spelled, new_places, gives_batch = _parsed(text)
    call: Any = RECORDS[name](*_filled(spelled, tensors, sizes))
    if gives_batch:  # whose tensors would share a buffer, as the results of an operator may not
        call.out = call.result()
    with torch.no_grad():
        results = _picked(call.run(), new_places)
    given = set(map(id, tensors))
    return [cast(t, t) if id(t) in given else t for t in results]


@_call.register_fake
def _allocate(text: str, tensors: Tensors, sizes: list[int]) -> Tensors:
    name, spelled, new_places, _ = _parsed(text)
    return _picked(RECORDS[name](*_filled(spelled, tensors, sizes)).result(), new_places)


def add_opaque_call(call: Operator) -> Any:
    """The result of a call whose arguments are being traced."""
    tensors: Tensors = []
    sizes: list[Any] = []

    def spell(leaf: Any) -> Any:
        if isinstance(leaf, torch.Tensor):
            tensors.append(leaf)
            return {"tensor": len(tensors) - 1}
        if isinstance(leaf, torch.SymInt):
            sizes.append(leaf)
            return {"size": len(sizes) - 1}
        if isinstance(leaf, float | torch.SymFloat):
            return {"float": repr(float(leaf))}  # inf and nan are no literals
        if isinstance(leaf, bool | torch.SymBool):
            return bool(leaf)
        return leaf if isinstance(leaf, int | str | None) else dtype_name(leaf)

    spelled = map_leaves(spell, to_plain(tuple(vars(call).values())))
    model = call.result()
    plain = to_plain(model)
    # Results share offsets with their inputs and with each other. Only the rest is returned.
    given = set(map(id, tensors))
    new = {
        id(leaf): place
        for place, leaf in enumerate(leaves_of(plain))
        if isinstance(leaf, torch.Tensor) and id(leaf) not in given
    }
    if not new:
        return model
    text = repr((call.name, spelled, tuple(new.values()), isinstance(model, Batch)))
    results = dict(zip(new, _call(text, tensors, sizes), strict=True))
    return from_plain(map_leaves(lambda leaf: results.get(id(leaf), leaf), plain))
