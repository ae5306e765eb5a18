"""A call passes each of its arrays through a function, with the array's role.

So a test can give any array of any operator another form.
"""

import functools

import numpy as np

import serried as sr
from backends import to_numpy
from expect import rows_in
from samples import offsets_of

_CALLS = {}


def call(name, function):
    """`function` takes a Sample, and the function that its arrays go through."""
    _CALLS[name] = function


def call_on_each_layout(name, function):
    """`function` takes an InLayout, and the function that its arrays go through."""
    for layout in ("dense", "ragged", "padded", "list"):
        call(f"{name}, {layout}", lambda s, a, layout=layout: function(InLayout(s, layout), a))


class Sample:
    def __init__(self, lengths, features):
        rng, self.rows = np.random.default_rng(0), len(lengths)
        self.lengths, self.offsets = np.array(lengths), offsets_of(lengths)
        self.values = rng.standard_normal((self.offsets[-1], features), "f4")
        self.data = rng.standard_normal((self.rows, max(lengths), features), "f4")
        self.row_ids = np.repeat(np.arange(self.rows), lengths)
        self.places = np.concatenate([rng.permutation(length) for length in lengths])
        self.picks = rng.permutation(self.rows)

    def layout(self, name, array, values=None, role="input"):
        if name == "dense":
            return array(self.values if values is None else values, role)
        if name == "list":
            whole = self.values if values is None else values
            return [array(whole[:2], role), array(whole[2:], role)]
        if name == "ragged":
            whole = array(self.values if values is None else values, role)
            return sr.Ragged(whole, array(self.offsets, "indices"), check=False)
        whole = array(self.data if values is None else values, role)
        return sr.Padded(whole, array(self.lengths, "indices"), check=False)

    def ragged(self, array):
        return self.layout("ragged", array)

    def calls(self):
        """By name."""
        return {name: functools.partial(function, self) for name, function in _CALLS.items()}


class InLayout:
    def __init__(self, sample, layout):
        self.sample, self.layout = sample, layout
        self.values = sample.data if layout == "padded" else sample.values

    def x(self, array, values=None):
        return self.sample.layout(self.layout, array, values)

    def out(self, array):
        return self.sample.layout(self.layout, array, np.zeros_like(self.values), "output")


def zeros(array, *shape):
    return array(np.zeros(shape, "f4"), "output")


def contents(result):
    """All that a result specifies, in a form that `==` compares."""
    if isinstance(result, tuple):
        return [contents(part) for part in result]
    is_rows = isinstance(result, list | sr.Ragged | sr.Padded | sr.Batch)
    arrays = rows_in(result) if is_rows else [to_numpy(result)]
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]
