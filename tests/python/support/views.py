"""Arrays with the strides and addresses that users' views have."""

import numpy as np

VIEWS = ("contiguous", "shifted", "transposed", "every other", "inset")
"""PyTorch has all of these. NumPy and CuPy also have "reversed"."""


def random_bits(shape, dtype, seed=0):
    """Any bytes, so that an element in the wrong place shows."""
    dtype = np.dtype(dtype)
    noise = np.random.default_rng(seed).bytes(int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(noise, dtype).reshape(shape).copy()


def _room_and_view(shape, view):
    """The shape of a larger array, and how to take the view from it."""
    axes = len(shape)
    if view == "shifted":
        return (int(np.prod(shape)) + 2,), lambda room: room[1:-1].reshape(shape)
    if view == "transposed" and axes > 1:
        return (shape[-1], *shape[1:-1], shape[0]), lambda room: room.swapaxes(0, -1)
    if view == "every other" and axes > 0:
        return (*shape[:-1], 2 * shape[-1]), lambda room: room[..., ::2]
    if view == "inset" and axes > 0:
        return tuple(size + 2 for size in shape), lambda room: room[(slice(1, -1),) * axes]
    if view == "reversed" and axes > 0:
        return shape, lambda room: room[(slice(None, None, -1),) * axes]
    return shape, lambda room: room


def viewed(put, array, view):
    """The array's values, as such a view on a back end."""
    shape, take = _room_and_view(array.shape, view)
    room = random_bits(shape, array.dtype, 99)
    take(room)[...] = array
    return take(put(room))


class GuardedOutput:
    """A view to write to, amid bytes that must stay as they are."""

    def __init__(self, put, expected, view):
        shape, take = _room_and_view(expected.shape, view)
        self.expected_room = random_bits(shape, expected.dtype, 98)
        self.room = put(self.expected_room.copy())
        self.array = take(self.room)
        take(self.expected_room)[...] = expected
