"""What this machine allows. Whatever can change a result goes by totals, so that a run repeats exactly."""

import ctypes
import platform
from contextlib import suppress
from pathlib import Path

import psutil


def memory() -> int:
    total: int = psutil.virtual_memory().total
    # A container's limit is not what the kernel reports.
    with suppress(OSError, ValueError):
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text("ascii")))
    return total


def cache_budget() -> int:
    """Main memory gives no error when it runs out: the process is killed. So the KV cache has a limit."""
    return memory() // 4


def reuse_freed_memory() -> None:
    """By itself glibc hands a pass's tensors back to the system, and the next pass pays for every page again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 256 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def release_freed_memory() -> None:
    """glibc keeps freed tensors for later, and so a model or a cache that is copied would count twice."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def threads() -> int:
    physical = psutil.cpu_count(logical=False) or 1
    process = psutil.Process()
    return min(physical, len(process.cpu_affinity())) if hasattr(process, "cpu_affinity") else physical


def has_free_cores() -> bool:
    """Whether other processes leave a core for each of our threads."""
    idle = sum(100 - busy for busy in psutil.cpu_percent(interval=0.1, percpu=True)) / 100
    return bool(idle > threads() - 0.5)
