"""A call of each operator in each layout, for tests of what all of them must do.

A call takes a function that it passes every array through, with the array's role.
"""

import numpy as np

import serried as sr
from backends import to_numpy
from expect import rows_in
from samples import offsets_of

_SCALED = sr.Update("y = a * x + table[member];", reads="x", writes="y", params="a", arrays="table")
_BY_ROW = sr.Update("total = x * factor + pos(1);", reads=["x", "factor"], reduces={"total": "sum"})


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

    def calls(self):
        """By name."""
        calls = self._other_calls()
        for layout in ("dense", "ragged", "padded", "list"):
            calls |= {f"{name}, {layout}": call for name, call in self._calls_on(layout).items()}
        return calls

    def _calls_on(self, layout):
        values = self.data if layout == "padded" else self.values
        per_row = {"dense": self.values[:, 0], "list": self.values[:2, 0]}.get(
            layout, self.data[:, 0]
        )

        def x(array):
            return self.layout(layout, array)

        def out(array):
            return self.layout(layout, array, np.zeros_like(values), "output")

        def updated(array):
            y, table = out(array), array(self.values[:2, 0], "input")
            _SCALED(x=x(array), y=y, a=array(np.array(3, "f4"), "input"), table=table)
            return y

        mask = (values[..., 0] if layout in ("ragged", "padded") else values) > 0
        return {
            "stats": lambda a: sr.stats(x(a), ("var", "argmax")),
            "cast": lambda a: sr.cast(x(a), scale=a(np.array(2.0), "input"), out=out(a)),
            "topk": lambda a: sr.topk(x(a), 1),
            "sort": lambda a: sr.sort(x(a)),
            "topk_mask": lambda a: sr.topk_mask(x(a), 1),
            "cumsum": lambda a: sr.cumsum(x(a), reverse=True, out=out(a)),
            "softmax": lambda a: sr.softmax(x(a)),
            "expand": lambda a: sr.expand(a(per_row, "input"), x(a)),
            "compress": lambda a: sr.compress(x(a), self.layout(layout, a, mask)),
            "take_rows": lambda a: sr.take_rows(x(a), a(self.picks % 2, "indices"), max_size=9999),
            "update": updated,
        }

    def _other_calls(self):
        def rows(array, values=None):
            return self.layout("ragged", array, values)

        def places(array):
            return self.layout("ragged", array, self.places, "indices")

        def pair(array):
            return [array(self.values, "input"), array(-self.values, "input")]

        def zeros(array, *shape):
            return array(np.zeros(shape, "f4"), "output")

        def by_row(array, layout):
            total = zeros(array, *self.data[:, 0].shape)
            factor = sr.per_row(array(self.data[:, 0], "input"))
            _BY_ROW(x=self.layout(layout, array), factor=factor, total=sr.per_row(total))
            return total

        def from_indices(build, indices, *more):
            return lambda a: build(
                a(self.values, "input"), a(indices, "indices"), *more, check=False
            )

        return {
            "sum into out": lambda a: sr.sum(rows(a), out=zeros(a, *self.data[:, 0].shape)),
            "a scale for each row": lambda a: sr.cast(
                rows(a), "float64", scale=a(self.data[:, 0, 0], "input")
            ),
            "concat": lambda a: sr.concat(pair(a), 1),
            "stack": lambda a: sr.stack(pair(a), out=zeros(a, 2, *self.values.shape)),
            "split": lambda a: sr.split(a(self.values, "input"), [2, -1]),
            "unstack": lambda a: sr.unstack(a(self.values, "input"), 1),
            "append rows": lambda a: sr.concat([rows(a), rows(a)]),
            "join rows": lambda a: sr.concat([rows(a), rows(a)], 1),
            "to_padded": lambda a: rows(a).to_padded(int(self.lengths.max()), check=False),
            "to_ragged": lambda a: self.layout("padded", a).to_ragged(),
            "from_lengths": from_indices(sr.Ragged.from_lengths, self.lengths),
            "from_row_ids": from_indices(sr.Ragged.from_row_ids, self.row_ids, self.rows),
            "row_ids and lengths": lambda a: (rows(a).row_ids(), rows(a).lengths),
            "a k for each row": lambda a: sr.topk(rows(a), a(self.picks, "indices")),
            "a bounded k": lambda a: sr.topk(rows(a), a(self.picks, "indices"), max_k=50),
            "take": lambda a: sr.take(rows(a), places(a)),
            "index_select": lambda a: sr.index_select(
                a(self.data, "input"), a(self.picks, "indices"), out=zeros(a, *self.data.shape)
            ),
            "put": lambda a: sr.put(rows(a), places(a), rows(a)),
            "flat_indices": lambda a: sr.flat_indices(places(a), rows(a)),
            "update by row, ragged": lambda a: by_row(a, "ragged"),
            "update by row, padded": lambda a: by_row(a, "padded"),
        }


SMALL_CALLS = Sample([3, 0, 5, 4], 2).calls()


def contents(result):
    """All that a result specifies, in a form that `==` compares."""
    if isinstance(result, tuple):
        return [contents(part) for part in result]
    is_rows = isinstance(result, list | sr.Ragged | sr.Padded | sr.Batch)
    arrays = rows_in(result) if is_rows else [to_numpy(result)]
    return [(array.dtype, array.shape, array.tobytes()) for array in arrays]
