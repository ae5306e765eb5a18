"""The arguments of one call: rows laid out in any way, outputs amid guards, and their checks."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import serried as sr
from backends import COMPLEXES, INTEGERS, to_numpy
from expect import assert_identical, outside_of, rows_in
from guards import Watch, amid_guards
from reference import assert_same_bits
from samples import offsets_of, random_values
from views import random_bits, viewed

WRITTEN_INDEX_DTYPES = (np.dtype("int32"), np.dtype("int64"))
_ROWS_OF_A_PARENT = 700


def layout_of(given):
    kinds = {"ragged": sr.Ragged, "padded": sr.Padded, "batch": sr.Batch | list}
    return next((name for name, kind in kinds.items() if isinstance(given, kind)), "dense")


def stores_of(given):
    """The arrays that hold its values."""
    layout = layout_of(given)
    if layout == "batch":
        return list(given)
    return [given if layout == "dense" else given.buffer if layout == "ragged" else given.data]


def numbers_in(indices):
    return to_numpy(indices).astype(np.int64)


def assert_same_numbers(actual, expected):
    """For arithmetic, whose NaNs may have any sign and payload."""
    is_same = (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if not is_same or actual.tobytes() != expected.tobytes():
        assert_same_bits(actual, expected)


@dataclass(frozen=True)
class Operand:
    """What serried is given, and the same rows on the host.

    A dense array is `[*outer, length, *features]`, and `axis` is that of the length.
    """

    given: Any
    rows: list
    dtype: np.dtype
    features: tuple
    axis: int | None = None

    @classmethod
    def read(cls, given, axis=None):
        """A batch must have a row, since nothing else tells its dtype."""
        if layout_of(given) == "dense":
            array = np.array(to_numpy(given))
            rows = array.reshape(math.prod(array.shape[:axis]), *array.shape[axis:])
            return cls(given, list(rows), array.dtype, array.shape[axis + 1 :], axis)
        if layout_of(given) == "batch":
            rows = [row.flatten() for row in rows_in(given)]
            return cls(given, rows, rows[0].dtype, ())
        nothing = to_numpy(stores_of(given)[0][:0])
        features = nothing.shape[1 if layout_of(given) == "ragged" else 2 :]
        return cls(given, [row.copy() for row in rows_in(given)], nothing.dtype, features)

    @property
    def layout(self):
        return layout_of(self.given)

    @property
    def lengths(self):
        return [len(row) for row in self.rows]

    @property
    def outer(self):
        return (len(self.rows),) if self.axis is None else tuple(self.given.shape[: self.axis])

    @property
    def along(self):
        """The keyword that says where the rows run."""
        return {} if self.axis is None else {"axis": self.axis}

    @property
    def capacity(self):
        """Of a dense array or a Padded."""
        return stores_of(self.given)[0].shape[len(self.outer)]

    @property
    def room(self):
        """How many places it has, in and outside the rows."""
        if self.layout in ("dense", "padded"):
            return len(self.rows) * self.capacity
        return len(self.given.buffer) if self.layout == "ragged" else sum(self.lengths)

    @property
    def values(self):
        """Those of all rows, one after another."""
        return self.joined(self.rows)

    @property
    def array(self):
        """A dense operand on the host."""
        return self.values.reshape(tuple(self.given.shape))

    def joined(self, rows):
        return np.concatenate(rows) if rows else np.zeros((0, *self.features), self.dtype)

    def inside(self):
        """What indexes the rows' elements in each of its stores."""
        if self.layout == "ragged":
            offsets = numbers_in(self.given.offsets)
            return slice(offsets[0], offsets[-1])
        if self.layout == "padded":
            return np.arange(self.capacity) < np.array(self.lengths, int)[:, None]
        return ...

    def __str__(self):
        lengths = ", ".join(map(str, self.lengths[:12])) + ", ..." * (len(self.rows) > 12)
        axis = "" if self.axis is None else f" {tuple(self.given.shape)} along {self.axis}"
        return f"{self.layout}{axis} of {self.dtype}{list(self.features)}, lengths [{lengths}]"


@dataclass
class Scene:
    """What it draws depends on the rows alone, so that both back ends get the same call."""

    backend: Any
    rng: np.random.Generator
    dtypes: tuple
    """What values may be converted to."""
    views: tuple = ("contiguous",)
    is_tight: bool = False
    """No input has places outside its rows, but for the padding that it needs."""
    gives_out: bool = True

    watch: Watch = field(default_factory=Watch)
    results: list = field(default_factory=list)
    is_portable: bool = True
    """Whether the results must have the same bits on each back end."""
    _noise_seed: int = 0

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def other_dtype(self, x):
        return x.dtype if x.dtype in COMPLEXES else self.pick(self.dtypes)

    def random(self, shape, dtype):
        seed = self.rng.integers(2**32)
        if dtype in COMPLEXES:
            return random_bits(shape, dtype, seed)
        return np.asarray(random_values(shape, dtype, seed))

    def random_rows(self, lengths, dtype, features):
        values = self.random((sum(lengths), *features), dtype)
        return np.split(values, np.cumsum(lengths, dtype=int))[:-1]

    def noise(self, shape, dtype):
        self._noise_seed += 1
        return random_bits(shape, dtype, self._noise_seed)

    def place(self, array, writable=None, view=None):
        """An input has no guards, so that a sanitizer sees a read past its end."""
        view = view or self.pick(self.views)
        if writable is None:
            host = viewed(np.asarray, array, view)
        else:
            self._noise_seed += 1
            host = amid_guards(array, view, self._noise_seed)
        placed = self.backend.put(host)
        role = "input" if writable is None else "output"
        self.watch.add(placed, f"the {view} {role} {array.dtype}{list(array.shape)}", writable)
        return placed

    def index_dtype(self, numbers):
        """Any that holds them."""
        low, high = np.min(numbers, initial=0), np.max(numbers, initial=0)
        fitting = [d for d in INTEGERS if np.iinfo(d).min <= low and high <= np.iinfo(d).max]
        return self.pick([*fitting, *WRITTEN_INDEX_DTYPES * 4])

    def place_indices(self, numbers):
        numbers = np.asarray(numbers, np.int64)
        return self.place(numbers.astype(self.index_dtype(numbers)))

    def adopt(self, x, *, is_written=False):
        """Watches an operand that was made elsewhere."""
        for store in stores_of(x.given):
            self.watch.add(store, "the first operand", x.inside() if is_written else None)
        if x.layout in ("ragged", "padded"):
            bounds = x.given.offsets if x.layout == "ragged" else x.given.lengths
            self.watch.add(bounds, "the first operand's offsets or lengths")

    def lay(self, layout, rows, dtype, features, *, outer=None, length=0, is_written=False):
        """With offsets or a capacity of its own. `outer` and `length` are for a dense array."""
        rows, axis = [row.astype(dtype) for row in rows], None
        if layout == "dense":
            outer = (len(rows),) if outer is None else outer
            shape, axis = (*outer, len(rows[0]) if rows else length, *features), len(outer)
            given = self.place(np.array(rows, dtype).reshape(shape), ... if is_written else None)
        elif layout == "batch":
            tensors = [self.place(row, ... if is_written else None) for row in rows]
            given = self.pick((list, sr.Batch))(tensors)
        else:
            lay = self._lay_ragged if layout == "ragged" else self._lay_padded
            given = lay(rows, dtype, features, is_written)
        return Operand(given, rows, np.dtype(dtype), features, axis)

    def _spare(self, *choices):
        return 0 if self.is_tight else self.pick((0, *choices))

    def _lay_ragged(self, rows, dtype, features, is_written):
        before, after = (self._spare(0, 0, 0, 1, _ROWS_OF_A_PARENT) for _ in range(2))
        offsets = offsets_of([9] * before + list(map(len, rows)) + [9] * after, self._spare(3))
        values = self.noise((offsets[-1] + self._spare(5), *features), dtype)
        inside = slice(offsets[before], offsets[before + len(rows)])
        values[inside] = np.concatenate([values[:0], *rows])
        parent = sr.Ragged(
            self.place(values, inside if is_written else None), self.place_indices(offsets)
        )
        return parent[before : before + len(rows)] if before or after else parent

    def _lay_padded(self, rows, dtype, features, is_written):
        before, after = self._spare(0, 2), self._spare(0, 1)
        capacity = max(map(len, rows), default=0) + self._spare(1, 30)
        lengths = np.array([capacity] * before + list(map(len, rows)) + [capacity] * after, int)
        data = self.noise((len(lengths), capacity, *features), dtype)
        inside = np.arange(capacity) < lengths[:, None]
        inside[:before] = inside[before + len(rows) :] = False
        data[inside] = np.concatenate([np.zeros((0, *features), dtype), *rows])
        parent = sr.Padded(
            self.place(data, inside if is_written else None), self.place_indices(lengths)
        )
        return parent[before : before + len(rows)] if before or after else parent

    def beside(self, x, rows, dtype, features, *, is_written=False):
        """Rows as long as those of `x`, in its layout, but with other offsets or capacity."""
        if x.layout in ("ragged", "padded"):
            return self.lay(x.layout, rows, dtype, features, is_written=is_written)
        return self.over(x, rows, dtype, features, is_written=is_written)

    def over(self, x, rows, dtype, features, *, is_written=False, view=None):
        """Rows that lie just where those of `x` do. Without `rows`, they hold noise."""
        stores, inside = stores_of(x.given), x.inside()
        placed = []
        for number, store in enumerate(stores):
            array = self.noise((*store.shape[: store.ndim - len(x.features)], *features), dtype)
            if rows:
                own = rows[number] if x.layout == "batch" else np.concatenate(rows)
                array[inside] = own.reshape(array[inside].shape)
            placed.append(self.place(array, inside if is_written else None, view))
        if x.layout == "ragged":
            given = sr.Ragged(placed[0], x.given.offsets)
        elif x.layout == "padded":
            given = sr.Padded(placed[0], x.given.lengths)
        else:
            given = placed if x.layout == "batch" else placed[0]
        return Operand(given, rows, np.dtype(dtype), features, x.axis)

    def writable(self, x):
        """For a call in place: a copy amid guards, or else `x` itself."""
        if self.gives_out:
            return self.over(x, x.rows, x.dtype, x.features, is_written=True)
        self.adopt(x, is_written=True)
        return x

    def target(self, shape, dtype):
        return self.place(self.noise(shape, dtype), ...)

    def out(self, shape, dtype):
        return self.target(shape, dtype) if self.gives_out else None

    def out_over(self, x, dtype, features, view=None):
        """Only the places inside the rows of `x` may be written."""
        if not self.gives_out:
            return None
        return self.over(x, None, dtype, features, is_written=True, view=view).given

    def out_indices(self, count):
        return self.place(self.noise((count,), self.pick(WRITTEN_INDEX_DTYPES)), ..., "shifted")

    def out_ragged(self, rows, room, dtype, features):
        if not self.gives_out:
            return None
        values = self.target((room, *features), dtype)
        return sr.Ragged(values, self.out_indices(rows + 1), check=False)

    def out_padded(self, rows, capacity, dtype, features):
        if not self.gives_out:
            return None
        data = self.target((rows, capacity, *features), dtype)
        return sr.Padded(data, self.out_indices(rows), check=False)

    def receive(self, result, out, axis=None):
        """Reads a result, once it is known that nothing else was written."""
        self.watch.assert_no_stray_write()
        assert out is None or result is out, "the result is not `out`"
        self.results.append(Operand.read(result, axis))
        return self.results[-1]

    def expect(self, result, out, rows, axis=None, *, outside=None, same=assert_identical):
        """`outside` is what the places outside the rows must hold."""
        actual = self.receive(result, out, axis)
        lengths = [len(row) for row in rows]
        assert actual.lengths == lengths, f"the result is {actual}, but must have lengths {lengths}"
        same(actual.values, actual.joined(rows))
        if outside is not None and actual.layout != "dense":
            assert (outside_of(result) == outside).all(), f"not all is {outside} outside the rows"
        return actual

    def receive_array(self, result, out):
        """Its rows run along any axis."""
        assert out is None or result is out, "the result is not `out`"
        result = result if result.ndim else result.reshape(1)
        return self.receive(result, None, self.pick(range(result.ndim)))

    def expect_array(self, result, out, expected, same=assert_identical):
        actual = self.receive_array(result, out)
        same(to_numpy(result), expected)
        return actual
