"""Makes the layouts and Links pytrees of PyTorch and JAX, without importing either."""

import ast
import sys
from types import ModuleType
from typing import Any, TypeAlias

from serried._batch import Batch
from serried._filter import _MaskedRows
from serried._holder import Holder
from serried._libraries import Jax, PyTorch
from serried._links import Links
from serried._lookup import Lookup
from serried._padded import Padded
from serried._ragged import Ragged
from serried._versions import is_older

Context: TypeAlias = tuple[tuple[Any, ...], tuple[Any, ...]]
"""The children's names, and the constants."""

_HOLDERS: tuple[type[Holder], ...] = (Ragged, _MaskedRows, Padded, Batch, Lookup, Links)
_registered: dict[str, object] = {}


def _flatten(holder: Holder) -> tuple[list[Any], Context]:
    children = holder._children()
    return list(children.values()), (tuple(children), holder._constants())


def _flatten_with_keys(holder: Holder, attribute: Any, item: Any) -> tuple[list[Any], Context]:
    children, context = _flatten(holder)
    keys = [attribute(name) if isinstance(name, str) else item(name) for name in context[0]]
    return list(zip(keys, children, strict=True)), context


def _unflatten(kind: type[Holder], children: Any, context: Context) -> Holder:
    return kind._rebuilt(dict(zip(context[0], children, strict=True)), context[1])


def _register_with_torch(torch: ModuleType, kind: type[Holder]) -> None:
    trees = torch.utils._pytree
    trees.register_pytree_node(
        kind,
        _flatten,
        lambda children, context: _unflatten(kind, children, context),
        serialized_type_name=f"serried.{kind.__name__}",
        to_dumpable_context=repr,
        from_dumpable_context=ast.literal_eval,
        flatten_with_keys_fn=lambda x: _flatten_with_keys(x, trees.GetAttrKey, trees.SequenceKey),
    )


def _register_with_jax(jax: ModuleType, kind: type[Holder]) -> None:
    trees = jax.tree_util
    trees.register_pytree_with_keys(
        kind,
        lambda x: _flatten_with_keys(x, trees.GetAttrKey, trees.SequenceKey),
        lambda context, children: _unflatten(kind, children, context),
        _flatten,
    )


def register() -> None:
    """With those of the two that have been imported. Any thread may call it, and again."""
    for name, oldest, add in (
        ("torch", PyTorch.oldest, _register_with_torch),
        ("jax", Jax.oldest, _register_with_jax),
    ):
        module, mine = sys.modules.get(name), object()
        is_usable = module is not None and not is_older(module, oldest)
        if module is not None and is_usable and _registered.setdefault(name, mine) is mine:
            for kind in _HOLDERS:
                add(module, kind)
