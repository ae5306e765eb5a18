import os

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

import jax


@pytest.fixture(autouse=True)
def default_device(backend):
    with jax.default_device(jax.devices("cuda" if backend.is_gpu else "cpu")[0]):
        yield
