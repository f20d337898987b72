"""The cores and memory that this process may use: the host's, or less in a container (cgroup v1 or v2)."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def core_count() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, _cpu_quota()))


def memory_bytes() -> float:
    host = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    limits = [*_limits("", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([host, *(limit for (limit,) in limits)])


@functools.cache
def _cpu_quota() -> float:
    limits = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min((quota / period for quota, period in limits), default=math.inf)


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in these files of our cgroup, and of each one above it. The controller of v2 is ""."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            own = Path(path.lstrip("/"))
            for group in own, *own.parents:  # a container may see only the last, which is then its own
                with contextlib.suppress(OSError, ValueError):  # no limit is no file, "max" or -1
                    words = " ".join((CGROUPS / controller / group / name).read_text() for name in files)
                    numbers = [int(word) for word in words.split()]
                    if min(numbers) > 0:
                        yield numbers
