"""A call is traced without a gradient. Its record's backward pass is attached afterwards.

Under `jit` nobody knows yet which arrays will be differentiated. So every pass is attached, and
XLA drops what is not needed.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from serried._cast import cast
from serried._layouts import elements_of, map_arrays, map_elements, with_elements
from serried._libraries import Array, Jax
from serried._record import Derivative, Operator
from serried._tracing import wants_gradient


@contextlib.contextmanager
def _recording(is_on: bool) -> Iterator[None]:
    token = Jax.records_gradients.set(is_on)
    try:
        yield
    finally:
        Jax.records_gradients.reset(token)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def _refusing(array: Array, message: str) -> Array:
    """`array`, which raises if it is differentiated."""
    return array


@_refusing.defjvp
def _refuse(message: str, *_: Any) -> Any:
    raise RuntimeError(message)


def _guard(arrays: Sequence[Any], message: str) -> None:
    for array in arrays:
        if wants_gradient(array):
            _refusing(array, message)


def run_with_gradient(call: Operator, run: Callable[[Operator], Any]) -> Any:
    """`run` gives a call's result without one."""
    differentiable = [elements_of(getattr(call, name)) for name in call.gradients]
    is_wanted = any(wants_gradient(array) for arrays in differentiable for array in arrays)
    with _recording(False):
        plain = result = kept = run(call)
        if is_wanted and type(call).run_for_gradient is not Operator.run_for_gradient:
            result, kept = call.run_for_gradient()
    for name in call.lost_gradients:
        if Jax.is_inexact(elements_of(result)[0]):
            message = f"{call.title}: there is no gradient by {name}; use jax.lax.stop_gradient"
            _guard(elements_of(getattr(call, name)), message)
    if not is_wanted:
        return result
    cheaper = dict(zip(map(id, elements_of(result)), elements_of(plain), strict=True))
    attached: dict[int, Array] = {}
    for derivative in call.derivatives(kept):
        outputs = elements_of(derivative.of)
        undifferentiated = [cheaper[id(each)] for each in outputs]
        linked = _attach(derivative, call.title, undifferentiated)
        attached.update(zip(map(id, outputs), linked, strict=True))
    return map_arrays(lambda leaf: attached.get(id(leaf), leaf), result)


class _Gap(int):
    """Stands for a saved array, by its number."""


def _with_gaps(x: Any, arrays: list[Array]) -> Any:
    """Moves its arrays to the list, once each, so that what shares offsets still does."""

    def set_aside(leaf: Any) -> Any:
        if not isinstance(leaf, jax.Array):
            return leaf
        if not any(leaf is array for array in arrays):
            arrays.append(leaf)
        return _Gap(next(i for i, array in enumerate(arrays) if array is leaf))

    return map_arrays(set_aside, x)


def _filled(gapped: Any, arrays: Sequence[Array]) -> Any:
    return map_arrays(lambda leaf: arrays[leaf] if isinstance(leaf, _Gap) else leaf, gapped)


def _attach(derivative: Derivative, title: str, undifferentiated: list[Array]) -> list[Array]:
    """The arrays of a result, as a function of those of an input.

    `undifferentiated` are equal to them, and serve where no gradient is taken.
    """
    of, by, backward, saved, linear, is_composed = derivative
    sources, outputs = elements_of(by), elements_of(of)
    is_live = list(map(wants_gradient, sources))
    if not any(is_live) or not all(map(Jax.is_inexact, outputs)):
        return undifferentiated
    arrays: list[Array] = []
    gapped = _with_gaps((*[map_elements(lambda _: None, x) for x in (of, by)], saved), arrays)
    specs = [jax.typeof(each) for each in sources]
    place_among_outputs = {id(each): i for i, each in enumerate(outputs)}
    own = [place_among_outputs.get(id(each)) for each in arrays]

    def gradients(incoming: Sequence[Array], arrays: Sequence[Array]) -> list[Array]:
        of, _, saved = _filled(gapped, arrays)
        with jax.enable_x64(True):  # some passes keep their range in float64
            outgoing = elements_of(backward(with_elements(of, incoming), *saved))
            return [_fitted(each, spec) for each, spec in zip(outgoing, specs, strict=True)]

    @jax.custom_vjp
    def attached(sources: Any, outputs: Any, undifferentiated: Any, arrays: Any) -> list[Array]:
        return list(undifferentiated)

    def forward(sources: Any, outputs: Any, _: Any, arrays: Any) -> tuple[Any, Any]:
        results = attached(sources, outputs, outputs, arrays)  # for a second derivative
        return results, [a if i is None else results[i] for a, i in zip(arrays, own, strict=True)]

    def back(arrays: list[Array], incoming: list[Array]) -> tuple[Any, ...]:
        with _recording(False):
            outgoing = jax.lax.stop_gradient(gradients(incoming, arrays))
        with _recording(True):
            if is_composed:
                outgoing = _attach(_by_jax(gradients, outgoing, incoming, arrays), title, outgoing)
            elif linear is not None:
                of, by, saved = _filled(gapped, arrays)
                rows = with_elements(by, outgoing), with_elements(of, incoming)
                outgoing = _attach(Derivative(*rows, linear, saved, backward), title, outgoing)
            else:
                message = f"{title}: there is no second derivative; only linear operators have one"
                _guard([*incoming, *arrays], message)
        live = [each for each, is_wanted in zip(outgoing, is_live, strict=True) if is_wanted]
        return live, None, None, None

    attached.defvjp(forward, back)
    live = [each for each, is_wanted in zip(sources, is_live, strict=True) if is_wanted]
    return attached(live, outputs, undifferentiated, arrays)


def _by_jax(
    gradients: Callable[..., list[Array]],
    outgoing: list[Array],
    incoming: list[Array],
    arrays: list[Array],
) -> Derivative:
    """That of a pass which is composed of operators with gradients."""
    varying = [i for i, each in enumerate(arrays) if Jax.is_inexact(each)]

    def backward(g: Sequence[Array], incoming: Any, arrays: Any) -> Any:
        def of_varying(incoming: Any, chosen: Any) -> list[Array]:
            changed = dict(zip(varying, chosen, strict=True))
            return gradients(incoming, [changed.get(i, each) for i, each in enumerate(arrays)])

        with _recording(True):
            return jax.vjp(of_varying, incoming, [arrays[i] for i in varying])[1](list(g))

    by = incoming, [arrays[i] for i in varying]
    return Derivative(outgoing, by, backward, (incoming, arrays), is_composed=True)


def _fitted(gradient: Array, source: Any) -> Array:
    if gradient.dtype != source.dtype and Jax.is_inexact(source):
        gradient = cast(gradient, source.dtype)
    return gradient.reshape(source.shape)
