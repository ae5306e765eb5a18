"""Every kernel fits every supported GPU, as the real host code launches it on a mock one."""

import re

import pytest

import kernel_workloads
from cubins import Cubin
from device_limits import LIMITS, Resources
from mock_driver import SOURCES
from mock_gpu import run_on_mock_gpu

# None has less of anything, so this one alone is given the variants that are slow to compile.
SMALLEST = 86
WARP = 32
REGISTER_STEP = 8  # a thread is given registers in multiples of this
FIRST_WITH_EARLY_LAUNCH = 90


def declared_name(declaration):
    """The last word outside parentheses, as launch bounds come before it."""
    while "(" in declaration:
        declaration, count = re.subn(r"\([^()]*\)", " ", declaration)
        assert count, f"unbalanced: {declaration}"
    return declaration.split()[-1]


def kernels_in_the_sources():
    code = "".join(path.read_text() for path in SOURCES.rglob("*.*"))
    declarations = re.findall(r"__global__[^{;]*", re.sub(r"//.*", "", code))
    assert declarations
    return set(map(declared_name, declarations))


def is_instance_of(symbol, kernel):
    return symbol.startswith(f"_ZN7serried4cuda{len(kernel)}{kernel}")


def rounded_up(number, step):
    return -(-number // step) * step


def resources_of(launch, cubin):
    needs = cubin.needs(launch.symbol)
    registers = rounded_up(needs.thread_registers, REGISTER_STEP)
    return Resources(
        shared_bytes=needs.static_shared_bytes + launch.dynamic_shared_bytes,
        threads=launch.threads,
        block_registers=registers * rounded_up(launch.threads, WARP),
        **needs._asdict(),
    )


def faults_of(launch, cubin, architecture):
    used, limits = resources_of(launch, cubin), LIMITS[architecture]
    for name, amount, limit in zip(Resources._fields, used, limits, strict=True):
        if amount > limit:
            yield f"{name} is {amount}, but the limit is {limit}"
    unreserved_limit = limits.static_shared_bytes - used.static_shared_bytes
    if launch.dynamic_shared_bytes > max(launch.reserved_shared_bytes, unreserved_limit):
        yield "its dynamic shared memory was not reserved"
    if launch.attributes and architecture < FIRST_WITH_EARLY_LAUNCH:
        yield "it has a launch attribute"
    if cubin.architecture != architecture:
        yield f"it is compiled for sm_{cubin.architecture}"
    for name in cubin.imports:
        yield f"its module imports {name}"


def test_no_architecture_has_less_than_the_smallest():
    assert Resources(*map(min, *LIMITS.values())) == LIMITS[SMALLEST]


def launches_that_fit(work, architecture):
    record = run_on_mock_gpu(work, architecture)
    cubins = [Cubin(image) for image in record.images]
    faults = {
        f"{launch.symbol}: {fault}"
        for launch in set(record.launches)
        for fault in faults_of(launch, cubins[launch.module], architecture)
    }
    assert not faults, "\n".join(sorted(faults))
    return record.launches


@pytest.mark.parametrize("architecture", LIMITS)
def test_every_kernel_fits(architecture):
    launches = launches_that_fit(kernel_workloads.every_kernel, architecture)
    for kernel in kernels_in_the_sources():
        is_launched = any(is_instance_of(launch.symbol, kernel) for launch in launches)
        assert is_launched, f"{kernel}: never launched; add a call to every_kernel()"


@pytest.mark.parametrize("work", kernel_workloads.SLOW_TO_COMPILE)
def test_every_operator_and_the_largest_variants_fit(work):
    assert launches_that_fit(work, SMALLEST)
