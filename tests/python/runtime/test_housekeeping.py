import os
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import serried as sr
from processes import run_python


def test_version():
    assert re.fullmatch(r"\d+\.\d+\.\d+", sr.__version__)


@pytest.mark.parametrize("threads", [0, -1, 100_000])
def test_bad_thread_count(threads):
    with pytest.raises(ValueError, match=f"set_num_threads: n is {threads}"):
        sr.set_num_threads(threads)


@pytest.mark.parametrize(("setting", "most"), [("1", 1), ("1,4", 1), ("999", 999), ("many", 999)])
def test_the_default_thread_count(setting, most):
    code = """
        import os, serried as sr
        first = sr.get_num_threads()
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        on_one_core = sr.get_num_threads()
        sr.set_num_threads(3)
        print(first, on_one_core, sr.get_num_threads())
    """
    unset = int(run_python(code, OMP_NUM_THREADS="").split()[0])
    assert unset <= len(os.sched_getaffinity(0))
    assert run_python(code, OMP_NUM_THREADS=setting) == f"{min(unset, most)} 1 3"


def test_cpu_work_loads_no_framework_and_no_cuda():
    code = """
        import sys, numpy, serried as sr
        assert sr.sum(sr.Ragged(numpy.ones(100_000), [0, 100_000])) == 100_000
        maps = open("/proc/self/maps").read()
        imported = {"torch", "jax", "cupy", "cuda"} & set(sys.modules)
        print(imported, "libcuda" in maps, "nvrtc" in maps)
    """
    assert run_python(code) == "set() False False"


def test_the_report_says_why_there_is_no_gpu(tmp_path):
    report = run_python(
        "import runpy; runpy.run_module('serried')",
        CUDA_VISIBLE_DEVICES="",
        SERRIED_CACHE_DIR=tmp_path,
    )
    assert f"serried {sr.__version__}" in report
    assert f"vector unit {sr.debug.vector_units()[0]}" in report
    assert re.search(r"cuda: unavailable, .*NVIDIA driver", report)
    assert re.search(r"nvrtc: 1[23]\.", report)
    assert report.endswith(f"cache: {tmp_path}")


def test_a_forked_child_has_its_own_threads():
    code = """
        import os, signal, numpy, serried as sr
        sr.set_num_threads(3)
        rows = sr.Ragged(numpy.ones(1_000_000), [0, 1_000_000])
        sr.sum(rows)
        if os.fork() == 0:
            signal.alarm(60)
            print(sr.sum(rows), len(os.listdir("/proc/self/task")), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code) == "[1000000.] 3"


def test_cpu_calls_from_several_threads():
    def work(factor):
        rows = sr.Ragged(np.full(300_000, factor), [0, 10, 300_000])
        return [sr.sum(rows).tolist() for _ in range(20)]

    with ThreadPoolExecutor(4) as pool:
        for factor, results in enumerate(pool.map(work, range(4))):
            assert results == [[10 * factor, 299_990 * factor]] * 20
