"""What sample refuses, and what a bad option acts as where only the GPU can see it."""

import numpy as np
import pytest
import torch

import serried as sr
from expect import raises

BAD_VALUES = [
    ("temperature", -1, "0 or more", 0),
    ("temperature", np.nan, "0 or more", 0),
    ("top_p", 0, "above 0 and at most 1", 1e-30),
    ("top_p", -2, "above 0 and at most 1", 1e-30),
    ("top_p", 1.5, "above 0 and at most 1", 1),
    ("top_p", np.nan, "above 0 and at most 1", 1),
    ("min_p", -0.5, "from 0 to 1", 0),
    ("min_p", 2, "from 0 to 1", 1),
    ("min_p", np.nan, "from 0 to 1", 0),
]
"""The option, the value, what it must be, and what it acts as."""


@pytest.fixture
def call(ones, zeros):
    def sample(logits=None, **arguments):
        usual = {"seed": 0, "counter": 0, "out": (zeros(2, dtype="i8"), zeros(2))}
        return sr.sample(ones(2, 5) if logits is None else logits, **usual | arguments)

    return sample


@pytest.mark.parametrize(("name", "value", "rule"), [bad[:3] for bad in BAD_VALUES])
def test_a_bad_value_on_the_host_is_refused(call, name, value, rule):
    with raises(ValueError, f"sample: {name} is {value}, but must be {rule}"):
        call(**{name: value})
    for each in ([1, value], np.float32([1, value])):
        with raises(ValueError, f"sample: {name}[1] is {value}, but must be {rule}"):
            call(**{name: each})


@pytest.mark.gpu
@pytest.mark.parametrize(("name", "value", "good"), [(*bad[:2], bad[3]) for bad in BAD_VALUES])
def test_a_bad_value_on_a_gpu_acts_as_a_good_one(name, value, good):
    rows = [torch.randn(length, device="cuda") for length in (9, 100, 2000, 20_000)]
    bad = torch.tensor(value, dtype=torch.float32, device="cuda")
    result, expected = (sr.sample(rows, seed=1, counter=1, **{name: x}) for x in (bad, good))
    assert all(map(torch.equal, result, expected))


@pytest.mark.parametrize("name", ["seed", "counter", "temperature", "top_k", "top_p", "min_p"])
def test_an_option_has_one_number_for_each_row(call, ones, name):
    for given, shape in ([1] * 3, "(3,)"), (ones(1, dtype="i8"), "(1,)"):
        with raises(ValueError, f"{name} has shape {shape}, but must be one number, or have one"):
            call(**{name: given})


def test_options_of_a_wrong_type(call, ones):
    with raises(TypeError, "seed is 1.5, but must be an integer"):
        call(seed=1.5)
    with raises(TypeError, "counter is None, but must be a number"):
        call(counter=None)
    with raises(ValueError, "does not fit in 64 bits"):
        call(seed=2**64)
    with raises(TypeError, "top_k has dtype float32, but must hold integers"):
        call(top_k=ones(2))
    with raises(TypeError, "top_p has dtype bool, but must hold real numbers"):
        call(top_p=ones(2, dtype="?"))
    with raises(TypeError, "temperature[0] is 'hot', but must be a number"):
        call(temperature=["hot", 1])


def test_logits_are_floats_without_features(backend, call, ones):
    with raises(TypeError, "logits has dtype int32, but must be float16"):
        call(ones(2, 5, dtype="i4"))
    with raises(ValueError, "logits has features of shape (3,), but must have none"):
        call(backend.ragged(np.ones((4, 3), "f4"), np.array([0, 1, 4])))


def test_a_row_is_not_too_long():
    with raises(ValueError, "a row of logits may have 4294967296 values"):
        sr.sample(np.broadcast_to(np.float32(0), 2**32), seed=0, counter=0)


def test_bad_outputs(call, zeros):
    with raises(TypeError, "must be a pair (tokens, logprobs)"):
        call(out=zeros(2))
    with raises(TypeError, "out[0] would have dtype float32"):
        call(out=(zeros(2), None))
    with raises(TypeError, "out[1] has dtype float64, but the result has float32"):
        call(out=(None, zeros(2, dtype="f8")))
    with raises(ValueError, "out[0] has shape (3,), but the result has (2,)"):
        call(out=(zeros(3, dtype="i8"), None))
    logits, counter = zeros(2, 5), zeros(2, dtype="i8")
    with raises(ValueError, "out[1] overlaps logits"):
        call(logits, out=(None, logits[:, 0]))
    with raises(ValueError, "out[0] overlaps counter"):
        call(counter=counter, out=(counter, None))
