"""Finds NVRTC where the loader does not look, such as in NVIDIA's wheels."""

import contextlib

from cuda import pathfinder


def load() -> None:
    """Loads NVRTC into the process if there is one. The caller reports its absence."""
    with contextlib.suppress(pathfinder.DynamicLibNotFoundError):
        pathfinder.load_nvidia_dynamic_lib("nvrtc")
