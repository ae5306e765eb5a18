"""Rows through an index, in plain NumPy."""

import itertools

import numpy as np

from samples import offsets_of


def grouped(keys, rows):
    """For each row, the positions that have its key."""
    order = np.argsort(keys, kind="stable")
    bounds = np.searchsorted(np.asarray(keys)[order], np.arange(rows + 1))
    return [order[first:end] for first, end in itertools.pairwise(bounds)]


def real_dtype(dtype):
    return np.dtype("float64" if dtype == np.float64 else "float32")


def looked_up(table, ids, weights=None):
    """With weights, in the dtype of the products."""
    exists = (ids >= 0) & (ids < len(table))
    values = np.zeros((len(ids), *table.shape[1:]), table.dtype)
    values[exists] = table[ids[exists]]
    if weights is None:
        return values
    real = real_dtype(table.dtype)
    spread = weights.reshape(weights.shape + (1,) * (table.ndim - weights.ndim))
    return spread.astype(real) * values.astype(real)


def random_ids(lengths, size, seed=0):
    """The ids, of which some are -1, and their offsets."""
    offsets = offsets_of(lengths)
    return np.random.default_rng(seed).integers(-1, size, offsets[-1]), offsets
