"""Older drivers, newer GPUs and virtual ones, each as a mock."""

import pytest

from cubins import Cubin
from kernel_workloads import one_sum, sum_without_nvrtc_wheels
from mock_gpu import run_on_mock_gpu

CUDA_12_8, CUDA_13 = 12080, 13000


@pytest.mark.parametrize("has_memory_pools", [True, False])
def test_own_scratch_comes_from_a_pool_only_if_there_are_pools(has_memory_pools):
    # In a capture, CuPy's allocator is not used.
    record = run_on_mock_gpu(one_sum, 86, has_memory_pools=has_memory_pools, is_capturing=True)
    allocations = record.calls["cuMemAllocFromPoolAsync"], record.calls["cuMemAlloc"]
    assert allocations == ((1, 0) if has_memory_pools else (0, 1))
    assert record.launches


@pytest.mark.parametrize("version", [CUDA_12_8, CUDA_13])
def test_nvrtc_is_of_the_drivers_major_version(version):
    record = run_on_mock_gpu(one_sum, 120, version=version)
    assert f"nvrtc: {version // 1000}." in record.result
    assert [Cubin(image).imports for image in record.images] == [set()]


@pytest.mark.parametrize(("architecture", "compiled_for"), [(103, 100), (121, 120)])
def test_a_gpu_that_nvrtc_does_not_know_gets_its_familys_cubin(architecture, compiled_for):
    record = run_on_mock_gpu(one_sum, architecture, version=CUDA_12_8)
    assert "nvrtc: 12.8 " in record.result
    assert [Cubin(image).architecture for image in record.images] == [compiled_for]


def test_a_family_that_nvrtc_does_not_know_gets_ptx():
    (image,) = run_on_mock_gpu(one_sum, 130, version=CUDA_12_8).images
    assert ".target sm_120" in image.decode().splitlines()


@pytest.mark.parametrize("version", [CUDA_12_8, CUDA_13])
def test_without_nvrtc_the_error_names_the_extra_for_the_driver(version):
    error = run_on_mock_gpu(sum_without_nvrtc_wheels, 86, version=version).result
    if error is None:
        pytest.skip("a CUDA toolkit's NVRTC cannot be hidden")
    assert f"serried[cuda{version // 1000}]" in error
