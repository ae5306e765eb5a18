"""Runs serried's real host code on a mock GPU, in a process of its own."""

import importlib
import pickle
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import mock_cupy
from mock_driver import Launch, MockDriver, build_library
from processes import run_python


class Record(NamedTuple):
    images: list[bytes]
    launches: list[Launch]
    calls: Counter
    result: object


def run_on_mock_gpu(work, architecture, **driver_options):
    """`work` takes no arguments, and is a function of a module that the child can import."""
    with tempfile.TemporaryDirectory() as folder:
        library, record = build_library(Path(folder)), Path(folder) / "record"
        job = str(library), architecture, driver_options, work.__module__, work.__name__
        run_python(f"""
            import mock_gpu
            mock_gpu.record_in({str(record)!r}, *{job!r})
        """)
        return pickle.loads(record.read_bytes())


def record_in(path, library, architecture, driver_options, module, function):
    driver = MockDriver(library, architecture, **driver_options)
    sys.modules["cupy"] = mock_cupy
    try:
        result = getattr(importlib.import_module(module), function)()
    finally:
        assert not driver.refused, driver.refused
    record = Record(driver.images, driver.launches, driver.calls, result)
    Path(path).write_bytes(pickle.dumps(record))
