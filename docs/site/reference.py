"""The reference, from the docstrings. A line such as `axis: ...` there describes an argument."""

import importlib
import inspect
import re
from collections.abc import Iterator
from typing import Any

import torch

MODULES = ("serried", "serried.torch", "serried.torch.scatter", "serried.torch.geometric")
_SPECIAL_METHODS = ("__call__", "__getitem__")


def _signature(function: Any) -> str:
    """Without the annotations, which mostly say "any array"."""
    given = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return str(inspect.Signature(bare))


def _described(docstring: str) -> str:
    text = re.sub(r"\n    +", " ", docstring)
    return re.sub(r"^([a-z_]\w*(?:, \w+)*): ", r"\n`\1`\n:   ", text, flags=re.MULTILINE)


def _entry(level: int, name: str, found: Any) -> str:
    is_ours = inspect.isfunction(found) or inspect.ismethod(found) or inspect.isclass(found)
    call = f"```python\n{name}{_signature(found)}\n```\n\n" if is_ours else ""
    return f"{'#' * level} `{name}`\n\n{call}{_described(inspect.getdoc(found) or '')}"


def _members(kind: type) -> Iterator[str]:
    """Those that serried's own classes define, and describe."""
    for base in kind.__mro__:
        for name, member in vars(base).items() if base.__module__.startswith("serried") else ():
            is_public = not name.startswith("_") or name in _SPECIAL_METHODS
            is_code = callable(member) or isinstance(member, property | classmethod)
            if is_public and is_code and member.__doc__:
                yield name


def _entries(module_name: str) -> Iterator[str]:
    module = importlib.import_module(module_name)
    public = {name: getattr(module, name) for name in sorted(module.__all__)}
    yield f"## {module_name}\n\n{inspect.getdoc(module)}"
    for name, found in public.items():
        if callable(found):
            yield _entry(3, name, found)
        for member in sorted(set(_members(found))) if inspect.isclass(found) else ():
            yield _entry(4, f"{name}.{member}", getattr(found, member))


def page() -> str:
    # PyG calls this on import, and the newest PyTorch lacks it.
    vars(torch.jit).setdefault("script", lambda function: function)
    return "\n\n".join(["# Reference", *(entry for name in MODULES for entry in _entries(name))])
