import zlib

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

import serried as sr
from backends import Backend, to_numpy

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--small-gpu", action="store_true", help="take the paths of a small sm_86")


def pytest_configure(config):
    sr.debug.act_as_small_gpu(config.getoption("--small-gpu"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a GPU")


@pytest.fixture(autouse=True)
def small_calls(request):
    """Most inputs here are small, and would never reach the GPU's tile kernels.

    So only a third of the tests keep the kernels of small calls, and those that ask for them.
    """
    asks = request.node.get_closest_marker("small_calls")
    is_about_tiles = request.node.get_closest_marker("sanitize") or "paths" in request.path.name
    is_drawn = not is_about_tiles and zlib.crc32(request.node.name.encode()) % 3 == 0
    sr.debug.allow_small_calls(asks.args[0] if asks else is_drawn)


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def backend(request):
    return Backend(request.param)


@pytest.fixture(params=sr.debug.vector_units())
def vector_unit(request):
    """Runs the test on each of the CPU's vector units. The test may set the thread count too."""
    threads = sr.get_num_threads()
    sr.debug.use_vector_unit(request.param)
    yield request.param
    sr.debug.use_vector_unit("")
    sr.set_num_threads(threads)


@pytest.fixture
def ones(backend):
    return lambda *shape, dtype="f4": backend.put(np.ones(shape, dtype))


@pytest.fixture
def zeros(backend):
    """Makes outputs, and checks afterwards that all are still zero."""
    made = []

    def make(*shape, dtype="f4"):
        made.append(backend.put(np.zeros(shape, dtype)))
        return made[-1]

    yield make
    assert not any(to_numpy(out).any() for out in made)
