"""Notices any byte that a call changes, in or around its arrays, without being allowed to."""

import numpy as np
import pytest
import torch

import serried as sr
from views import random_bits, viewed

GUARD_BYTES = 512
"""On each side. A multiple of every alignment that a kernel looks for."""


@pytest.fixture
def guarded_scratch():
    sr.debug.guard_scratch(True)
    yield
    sr.debug.guard_scratch(False)


def amid_guards(array, view, seed):
    """A copy on the host, as such a view of a longer allocation."""

    def surround(room):
        margin = GUARD_BYTES // room.itemsize
        whole = random_bits((room.size + 2 * margin,), room.dtype, seed)
        inside = whole[margin:-margin].reshape(room.shape)
        inside[...] = room
        return inside

    return viewed(surround, array, view)


class _Allocation:
    """All the memory that some views lie in."""

    def __init__(self, memory):
        self.memory, self.allowed = memory, []
        self.expected = self.read().copy()

    def read(self):
        return self.memory.cpu().numpy() if isinstance(self.memory, torch.Tensor) else self.memory

    def assert_unchanged(self, name):
        actual = self.read()
        for (shape, itemsize, start, strides), where in self.allowed:
            expected_part, actual_part = (
                np.ndarray(shape, f"V{itemsize}", memory, start, strides)
                for memory in (self.expected, actual)
            )
            expected_part[where] = actual_part[where]
        changed = np.flatnonzero(actual != self.expected)
        if len(changed):
            starts = [start for (_, _, start, _), _ in self.allowed]
            raise AssertionError(
                f"a stray write to {name}: bytes {changed[0]} to {changed[-1]} of an allocation "
                f"of {len(actual)}, whose outputs start at {starts}"
            )


def _locate(array):
    """The address and bytes of its allocation, and where in those it lies."""
    if isinstance(array, torch.Tensor):
        storage, size = array.untyped_storage(), array.element_size()
        memory = torch.empty(0, dtype=torch.uint8, device=array.device).set_(storage)
        strides = [size * stride for stride in array.stride()]
        place = (tuple(array.shape), size, size * array.storage_offset(), strides)
        return storage.data_ptr(), memory, place
    base = array
    while isinstance(base.base, np.ndarray):
        base = base.base
    address = base.ctypes.data
    place = (array.shape, array.itemsize, array.ctypes.data - address, array.strides)
    return address, base.ravel("K").view(np.uint8), place


class Watch:
    """Remembers the whole allocations of arrays, so it sees their gaps and neighbours too."""

    def __init__(self):
        self._allocations = {}

    def add(self, array, name, writable=None):
        """`writable` indexes the elements that may change."""
        address, memory, place = _locate(array)
        if len(memory) == 0:
            return
        if address not in self._allocations:
            self._allocations[address] = _Allocation(memory), name
        if writable is not None and 0 not in array.shape:
            self._allocations[address][0].allowed.append((place, writable))

    def assert_no_stray_write(self):
        for allocation, name in self._allocations.values():
            allocation.assert_unchanged(name)
