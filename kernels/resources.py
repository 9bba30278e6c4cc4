"""The one place that knows how much memory is free, on the host and on the device, and how many cores may be used."""

import logging
import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from crushform_gpu._errors import InputError
from crushform_gpu.kernels import cgroups, cuda

_VULKAN_BYTES = 1 << 31  # Taichi does not say what a Vulkan device has
_log = logging.getLogger("crushform_gpu")
worker_limit: float | None = None  # [bytes] that Dask lets this process hold, while it works for a cluster


class OutOfMemory(InputError, MemoryError):
    """Work was refused before it changed anything, since the host would be killed for it."""


class Pool(NamedTuple):
    """Memory under one limit. Processes that give the same key share it."""

    key: str
    free: float  # [bytes]
    where: str = ""  # the limit, for a message
    is_device: bool = False

    def __str__(self) -> str:
        return f"{in_words(self.free)} is free{self.where}"


@dataclass(frozen=True)
class Room:
    """[bytes] free. `device` is None where the device's memory is the host's."""

    host: float
    device: float | None = None

    @classmethod
    def within(cls, pools: list[Pool]) -> "Room":
        host, device = ([pool.free for pool in pools if pool.is_device == wanted] for wanted in (False, True))
        return cls(min(host), min(device, default=None))


def in_words(count: float) -> str:
    """Of bytes."""
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def _slurm_number(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _slurm_limit() -> tuple[str, int]:
    """The variable that states it, and the job's bytes on this node; 0 is no limit."""
    for name, count in (("NODE", 1), ("CPU", _slurm_number("CPUS_ON_NODE")), ("GPU", _slurm_number("GPUS_ON_NODE"))):
        if mebibytes := _slurm_number(f"MEM_PER_{name}") * count:
            return f"SLURM_MEM_PER_{name}", mebibytes << 20
    return "", 0


def _slurm_job_bytes() -> int:
    """As Slurm counts them without control groups: the resident memory of the job's tree of processes."""
    first, job, total = psutil.Process(), os.environ.get("SLURM_JOB_ID"), 0
    with suppress(psutil.Error):  # Slurm's own daemon is another user's
        while job and (parent := first.parent()) and parent.environ().get("SLURM_JOB_ID") == job:
            first = parent
    with suppress(psutil.Error):
        for process in (first, *first.children(recursive=True)):
            with suppress(psutil.Error):  # it has ended
                total += process.memory_info().rss
    return total


def _under(key: str, limit: float, used: float, name: str) -> Pool:
    return Pool(key, max(limit - used, 1), f" under {name} of {in_words(limit)}")


def _host_pools() -> Iterator[Pool]:
    """Those whose end is the end of the process."""
    yield Pool("memory", max(psutil.virtual_memory().available, 1))
    enforced = math.inf
    for group, limit, used in cgroups.memory_limits():
        enforced = min(enforced, limit)
        with suppress(OSError):  # the group has just gone
            yield _under(f"group {group.stat().st_ino}", limit, used, "the control group's limit")
    name, limit = _slurm_limit()
    if 0 < limit < enforced:
        yield _under(f"job {os.environ.get('SLURM_JOB_ID')}", limit, _slurm_job_bytes(), f"the job's limit ({name})")
    if worker_limit:
        yield _under(f"worker {platform.node()} {os.getpid()}", worker_limit, resident_bytes(), "the worker's limit")


def host_memory() -> Pool:
    """The pool with the least free."""
    return min(_host_pools(), key=lambda pool: pool.free)


def pools(backend: str) -> list[Pool]:
    """All that a batch draws on, once the backend has started. Their keys are good across machines."""
    found = list(_host_pools())
    if sys.platform == "linux" and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        # It sizes batches but refuses nothing: past it an allocation fails, and the process lives.
        found.append(_under(f"addresses {os.getpid()}", limit, psutil.Process().memory_info().vms, "ulimit -v"))
    if backend == "cuda":
        found.append(Pool(f"GPU {cuda.identity()}", max(cuda.free_bytes(), 1), " on the GPU", is_device=True))
    elif backend == "vulkan":
        found.append(Pool("Vulkan", _VULKAN_BYTES, " on the GPU", is_device=True))
    machine = cgroups.boot_id() or platform.node()
    return [pool._replace(key=f"{machine} {pool.key}") for pool in found]


def require(needed: float, what: str, advice: str) -> None:
    """Refuse `what` unless the host has that many bytes."""
    if needed > (pool := host_memory()).free:
        raise OutOfMemory(f"{what} would need {in_words(needed)} of memory, and {pool}; {advice}")


def fitting_workers(wanted: int, bytes_each: float) -> int:
    """How many processes to start, which is 0 if not even one fits."""
    pool = host_memory()
    if (count := int(pool.free // bytes_each)) < wanted:
        instead = f"using {count}" if count else "working in this process"
        _log.warning(f"--workers {wanted}: each needs {in_words(bytes_each)} of memory, and {pool}; {instead}")
    return min(count, wanted)


def allowed_cores() -> list[int]:
    """Those that this process may run on."""
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else list(range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many it can keep busy, under a container's quota or in a Slurm job."""
    return min(len(allowed_cores()), *cgroups.cpu_quotas(), _slurm_number("CPUS_ON_NODE") or sys.maxsize)


def stated_threads() -> int | None:
    text = os.environ.get("CRUSHFORM_THREADS", "")
    if text and not (text.isdecimal() and int(text) > 0):
        raise InputError(f"CRUSHFORM_THREADS must be a whole number above 0, not {text!r}")
    return int(text) if text else None


def threads_each(workers: int) -> int:
    return max(1, (stated_threads() or usable_cores()) // workers)
