"""The operators' records agree with the bindings, and the catalogue leaves none of them out."""

import contextlib
import sys

import numpy as np
import pytest

from backends import Backend
from catalogue import SMALL_CALLS
from catalogue.cases import LAYOUTS, LINEAR, NONLINEAR, WITHOUT_GRADIENT, random_values
from catalogue.steps import STEPS
from scenes import Scene
from serried import _core, _tracing
from serried._record import RECORDS, Operator

OF_BACKWARD_PASSES = ("formula", "add_slopes", "list_sparse")
BOUND = {name: record for name, record in RECORDS.items() if name not in OF_BACKWARD_PASSES}


@contextlib.contextmanager
def called_bindings():
    """Collects their names."""
    names, wrapper = set(), _tracing.traceable("cast").__code__

    def note(frame, event, _):
        if event == "call" and frame.f_code is wrapper:
            names.add(frame.f_locals["name"])

    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(None)


def bindings_of(cases):
    with called_bindings() as names:
        for layouts, function in cases.values():
            function(LAYOUTS[layouts[0]](random_values("cpu").detach()))
    return names


@pytest.mark.parametrize("name", BOUND)
def test_a_record_fits_its_binding(name):
    record = BOUND[name]
    assert getattr(_core, name).__nb_signature__[0][0].count(": ") == len(record.arguments)
    assert "out" not in record.arguments[:-1]
    assert set(record.gradients) <= set(record.arguments)
    assert (record.derivatives is not Operator.derivatives) == bool(record.gradients)


def test_every_record_has_a_call():
    with called_bindings() as names:
        for function in SMALL_CALLS.values():
            function(lambda array, role: np.array(array))
    assert names == set(BOUND)


def test_every_record_has_a_case_and_its_gradient_too():
    differentiated = bindings_of(LINEAR | NONLINEAR)
    assert {name for name, record in BOUND.items() if record.gradients} <= differentiated
    assert differentiated | bindings_of(WITHOUT_GRADIENT) == set(BOUND)


def test_every_record_has_a_step():
    dtype = np.dtype("float32")
    with called_bindings() as names:
        for step in STEPS:
            scene = Scene(Backend("cpu"), np.random.default_rng(0), (dtype,), ("contiguous",))
            x = scene.lay(step.layouts[0], [np.ones(2, dtype)] * 2, dtype, ())
            for name in step.names:
                for options in step.options[:: 1 if name == "Lookup" else len(step.options)]:
                    step.run(scene, name, x, options)
    assert names == set(BOUND)
