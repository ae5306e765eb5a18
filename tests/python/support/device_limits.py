"""What one block may use on each supported architecture.

The source is `cuda/__device/arch_traits.h` in NVIDIA's CCCL 3.5, whose name for each limit is
beside it. The arguments' limit is from "Function Parameters" in the CUDA C++ Programming Guide. It
is the older of the two there, as the larger one needs CUDA 12.1.
"""

from typing import NamedTuple

KB = 1024


class Resources(NamedTuple):
    shared_bytes: int  # max_shared_memory_per_block_optin: static and dynamic together
    static_shared_bytes: int = 48 * KB  # max_shared_memory_per_block
    threads: int = 1024  # max_threads_per_block
    block_registers: int = 64 * KB  # max_registers_per_block
    thread_registers: int = 255  # max_registers_per_thread
    argument_bytes: int = 4 * KB


LIMITS = {
    80: Resources(shared_bytes=163 * KB),
    86: Resources(shared_bytes=99 * KB),
    89: Resources(shared_bytes=99 * KB),
    90: Resources(shared_bytes=227 * KB),
    100: Resources(shared_bytes=227 * KB),
    120: Resources(shared_bytes=99 * KB),
}
