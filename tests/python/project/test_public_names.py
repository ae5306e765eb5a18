"""What users can import is documented."""

import inspect

import pytest

import serried
import serried.torch
import serried.torch.scatter


def public_objects(module):
    for name in set(module.__all__) - {"__version__"}:
        yield name, (found := getattr(module, name))
        for member, value in vars(found).items() if inspect.isclass(found) else ():
            if not member.startswith("_") and not inspect.ismemberdescriptor(value):
                yield f"{name}.{member}", getattr(found, member)


@pytest.mark.parametrize("module", [serried, serried.torch, serried.torch.scatter])
def test_every_public_name_has_a_docstring(module):
    assert [name for name, found in public_objects(module) if not inspect.getdoc(found)] == []
