"""A case is a function of rows of PyTorch or JAX, for the tests of gradients and of tracers.

A layout is made of 60 values, of which some lie outside its rows. All have an empty row.
"""

import sys

import torch

import serried as sr


def is_dense(x):
    return hasattr(x, "shape")


def numbers(like, values):
    """Beside `like`. JAX traces them as it would an argument."""
    if isinstance(like, torch.Tensor):
        return torch.tensor(values, device=like.device)
    jax = sys.modules["jax"]
    return jax.lax.optimization_barrier(jax.numpy.array(values))


LAYOUTS = {
    "dense": lambda t: t.reshape(2, 6, 5).swapaxes(0, 2),
    "ragged": lambda t: sr.Ragged(t[::4], numbers(t, [1, 4, 4, 6, 13, 13]), check=False),
    "ragged features": lambda t: sr.Ragged(
        t.reshape(15, 2, 2), numbers(t, [1, 4, 4, 6, 13, 13]), check=False
    ),
    "padded": lambda t: sr.Padded(t.reshape(5, 12), numbers(t, [3, 0, 2, 12, 0]), check=False),
    "padded features": lambda t: sr.Padded(
        t.reshape(5, 4, 3), numbers(t, [3, 0, 2, 4, 0]), check=False
    ),
    "list": lambda t: [
        t[:6].reshape(3, 2).T,
        t[:0],
        t[6:8],
        t[8:20].reshape(2, 3, 2),
        t[:0].reshape(0, 3),
    ],
}
ALL = tuple(LAYOUTS)
RAGGED = ("ragged", "ragged features")
PADDED = ("padded", "padded features")


def values_of(x):
    if isinstance(x, sr.Ragged):
        return x.buffer
    return x.data if isinstance(x, sr.Padded) else x[0] if isinstance(x, list) else x


def axis_of(x):
    return {"axis": 1} if is_dense(x) else {}


def late_indices(x, as_mask=False):
    """For the first three rows of a Ragged."""
    flat = numbers(x.buffer, [9, 9, 2, 0, 1, 1, 0])
    return sr.Ragged(flat > 0 if as_mask else flat, numbers(flat, [2, 5, 5, 7]), check=False)


LINEAR, NONLINEAR, WITHOUT_GRADIENT = {}, {}, {}
"""By name, the layouts and the function. A linear one is so at least piece by piece."""
linear, nonlinear, without_gradient = LINEAR.update, NONLINEAR.update, WITHOUT_GRADIENT.update


def each_layout(cases):
    return [(name, layout) for name, (layouts, _) in cases.items() for layout in layouts]


def random_values(device, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(60, dtype=torch.float64, generator=generator).to(device).requires_grad_()


def flattened(result):
    """All that is specified of it."""
    if isinstance(result, torch.Tensor):
        return result.reshape(-1)
    if isinstance(result, sr.Ragged | sr.Padded):
        return flattened(result.values if isinstance(result, sr.Ragged) else result.data)
    return torch.cat([flattened(part) for part in result])
