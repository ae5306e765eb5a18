"""Every case under jax.jit, with the bits that PyTorch's tensors get on the CPU."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

import serried as sr
from catalogue.cases import LAYOUTS, LINEAR, NONLINEAR, WITHOUT_GRADIENT, each_layout, random_values
from reference import assert_same_bits
from serried import _core
from serried._record import RECORDS

WITH_GRADIENT = LINEAR | NONLINEAR
OF_UNKNOWN_SIZE = ("take_rows", "take_rows by a mask", "to_padded", "compact")
USE_X_OFTEN = ("concat", "stack", "stats", "cumsum by", "cumsum of all by", "dot", "bags")
"""The frameworks add up the gradients of several uses, each in its own order."""


def traceable(cases):
    return [case for case in each_layout(cases) if case[0] not in OF_UNKNOWN_SIZE]


def arrays_of(result):
    """With zeros for what is unspecified."""
    if isinstance(result, sr.Ragged):
        return [sr.cast(result, result).buffer, result.offsets]
    if isinstance(result, sr.Padded):
        return [result.data, result.lengths]
    return [result] if hasattr(result, "shape") else [a for part in result for a in arrays_of(part)]


def as_function(cases, name, layout):
    return lambda values: arrays_of(cases[name][1](LAYOUTS[layout](values)))


def assert_same_arrays(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        dtype = jax.dtypes.canonicalize_dtype(theirs.detach().numpy().dtype)
        assert_same_bits(np.asarray(ours), theirs.detach().numpy().astype(dtype))


def weights_for(array):
    return np.cos(np.arange(np.prod(array.shape, dtype=int))).reshape(array.shape).astype("f4")


@pytest.mark.parametrize(("name", "layout"), traceable(WITHOUT_GRADIENT))
@pytest.mark.parametrize("x64", [False, True])
def test_results_without_a_gradient(name, layout, x64):
    function, values = as_function(WITHOUT_GRADIENT, name, layout), random_values("cpu").float()
    with jax.enable_x64(x64):
        assert_same_arrays(jax.jit(function)(values.detach().numpy()), function(values.detach()))


@pytest.mark.parametrize(("name", "layout"), traceable(WITH_GRADIENT))
def test_results_and_gradients(name, layout):
    """In float32 without x64, as JAX is by default, unless the case asks for float64."""
    function, values = as_function(WITH_GRADIENT, name, layout), random_values("cpu").float()
    results = function(values)
    floats = [i for i, each in enumerate(results) if each.is_floating_point()]
    weights = [torch.from_numpy(weights_for(results[i])).to(results[i].dtype) for i in floats]
    (expected,) = torch.autograd.grad([results[i] for i in floats], values, weights)

    def with_gradient(values, weights):
        def split(values):
            arrays = function(values)
            return [arrays[i] for i in floats], arrays

        _, backward, arrays = jax.vjp(split, values, has_aux=True)
        return arrays, backward(weights)[0], function(jax.lax.stop_gradient(values))

    with jax.enable_x64(any(each.dtype == torch.float64 for each in results)):
        inputs = values.detach().numpy(), [each.numpy() for each in weights]
        arrays, gradient, undifferentiated = jax.jit(with_gradient)(*inputs)
        assert_same_arrays(arrays, results)
        assert_same_arrays(undifferentiated, results)
    if name.startswith(USE_X_OFTEN):
        np.testing.assert_allclose(gradient, expected, rtol=1e-5, atol=1e-5)
    else:
        np.testing.assert_array_equal(gradient, expected)


def first_layouts(cases):
    return list({name: (name, layout) for name, layout in traceable(cases)}.values())


@pytest.mark.parametrize(("name", "layout"), first_layouts(LINEAR))
def test_second_derivatives(name, layout):
    function, values = as_function(LINEAR, name, layout), random_values("cpu")

    def loss(values):
        return sum((each * each).sum() for each in function(values * values)[:1])

    (first,) = torch.autograd.grad(loss(values), values, create_graph=True)
    (expected,) = torch.autograd.grad(first.square().sum(), values)
    with jax.enable_x64(True):
        second = jax.jit(jax.grad(lambda t: jnp.square(jax.grad(loss)(t)).sum()))
        np.testing.assert_allclose(second(values.detach().numpy()), expected, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize(("name", "layout"), first_layouts(NONLINEAR))
def test_a_nonlinear_second_derivative_is_refused(name, layout):
    function = as_function(NONLINEAR, name, layout)
    first = jax.grad(lambda t: function(t)[name.startswith("stats")].sum())
    with pytest.raises(RuntimeError, match="there is no second derivative"):
        jax.make_jaxpr(jax.grad(lambda t: first(t).sum()))(jnp.ones(60))


@pytest.mark.parametrize(
    ("name", "layout"),
    [("softmax", "ragged"), ("prod", "padded"), ("sort", "list"), ("stats of a Lookup", "dense")],
)
def test_the_transformations_nest_in_any_order(name, layout):
    function = as_function(WITH_GRADIENT, name, layout)

    def loss(values):
        result = function(values)[0]
        return (result * weights_for(result)).sum()

    batch = jnp.array([random_values("cpu", seed).detach().numpy() for seed in range(3)])
    gradient = jax.jit(jax.grad(loss))
    expected = np.stack([gradient(each) for each in batch])
    assert expected.any()
    for actual in (
        [jax.grad(loss)(each) for each in batch],
        [jax.grad(jax.jit(loss))(each) for each in batch],
        [jax.grad(jax.checkpoint(loss))(each) for each in batch],
        jax.vmap(gradient)(batch),
        jax.jit(jax.vmap(jax.grad(loss)))(batch),
        jax.grad(lambda all: jax.vmap(loss)(all).sum())(batch),
        jax.grad(lambda all: jax.lax.map(loss, all).sum())(batch),
    ):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("name", [name for name in OF_UNKNOWN_SIZE if "mask" not in name])
def test_a_size_that_depends_on_values_is_refused(name):
    with pytest.raises((TypeError, ValueError), match=r"JAX (cannot trace|is tracing)"):
        jax.make_jaxpr(as_function(LINEAR, name, "ragged"))(jnp.ones(60))


def test_xla_can_run_every_record():
    at_trace_time, sparse = {"prepare_ragged", "prepare_padded"}, {"list_sparse"}
    assert set(_core.xla_operators()) == set(RECORDS) - at_trace_time - sparse
