"""Starting a backend, and what it allows."""

import atexit
import contextlib
import itertools
import logging
import os
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

import psutil

from crushform_gpu._errors import CrushformError, InputError, unknown_name
from crushform_gpu.kernels import cuda, internals, resources
from crushform_gpu.kernels.devices import BACKENDS, cuda_devices, device_name, real_gpu_backends, vulkan_devices

MOST_WORDS = 1 << 30  # in a table; Taichi indexes with 32 bits
_SPIRV_WORDS = 1 << 29  # its byte offsets are signed
_log = logging.getLogger("crushform_gpu")


@dataclass
class _Started:
    backend: str = ""
    device: str = ""
    most_words: int = MOST_WORDS
    # Mesa's software Vulkan ends a block when its first vector of threads ends, if they differ in how many atomics
    # they make; and it ends a thread's loops after 65,535 turns in all.
    is_software: bool = False
    is_forked: bool = False  # from a process that had started it; Taichi's threads and a GPU's context stay behind


started = _Started()
turn = threading.RLock()  # Taichi has one compiler and one thread pool, so host threads take turns


def _after_fork() -> None:
    turn.release()
    if started.backend:
        started.is_forked = True
        internals.never_end()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(before=turn.acquire, after_in_parent=turn.release, after_in_child=_after_fork)


def refuse_forked_gpu() -> None:
    if started.is_forked and not on_cpu():
        raise CrushformError(
            f"this process was forked from one that had started {started.backend}, which a child cannot use; "
            'start it with spawn: multiprocessing.get_context("spawn"), or AsyncVectorEnv(..., context="spawn")'
        )


def on_cpu() -> bool:
    return started.backend == "cpu"


def start(backend: str = "auto", most_threads: int = sys.maxsize) -> str:
    """Start Taichi, once: a second start would invalidate every table. Returns the backend that runs.

    `most_threads` is for a process that shares its cores with others.
    """
    if backend not in BACKENDS:
        raise unknown_name("backend", backend, BACKENDS)
    with turn:
        if started.backend:
            refuse_forked_gpu()
            if backend not in ("auto", started.backend):
                raise InputError(
                    f"this process already runs on {started.backend}; start another for backend {backend!r}"
                )
            return started.backend
        for name in real_gpu_backends() if backend == "auto" else ():
            if not (failure := _start(name, most_threads)):
                return name
            _log.warning(f"{device_name(name)} is not used, since {name} did not start: {failure}")
        name = "cpu" if backend == "auto" else backend
        if failure := _start(name, most_threads):
            advice = "" if name == "cpu" else "; try --backend cpu"
            raise InputError(f"backend {name!r} is not available: {failure}{advice}")
        return name


def start_like(backend: str) -> str:
    """The backend that some state was made on, where it has the same bits, if it is here and no other runs."""
    is_here = backend == "cpu" or backend in real_gpu_backends()
    return start(backend if is_here and not started.backend else "auto")


def _start(backend: str, most_threads: int) -> str:
    """Returns why it failed, if it did."""
    stated = resources.stated_threads()
    threads = stated or min(resources.usable_cores(), most_threads)
    has_every_core = not stated and threads == len(resources.allowed_cores())
    vulkan = vulkan_devices() if backend == "vulkan" else []
    if not {"cuda": cuda_devices, "vulkan": lambda: vulkan}.get(backend, lambda: [backend])():
        return "no such device or driver was found"
    if backend == "cuda" and (advice := cuda.loading_advice()):
        return advice
    try:
        with _new_threads_on_own_cores(backend == "cpu" and has_every_core):
            internals.start(backend, threads)
    except RuntimeError as error:
        return str(error).strip()
    started.backend, started.device = backend, device_name(backend)
    if backend == "cuda":
        atexit.register(cuda.enter)  # Taichi frees its own memory at exit, from a thread that may have no context
    elif backend != "cpu":
        started.most_words = min([_SPIRV_WORDS, *(device.most_buffer_bytes // 4 for device in vulkan[:1])])
        started.is_software = bool(vulkan) and not vulkan[0].is_hardware
    return ""


@contextlib.contextmanager
def _new_threads_on_own_cores(is_wanted: bool) -> Iterator[None]:
    """Linux wakes a pool's threads on one core and spreads them milliseconds later, when most launches are over."""
    if not (is_wanted and sys.platform == "linux"):
        yield
        return
    earlier = {thread.id for thread in psutil.Process().threads()}
    yield
    new = sorted({thread.id for thread in psutil.Process().threads()} - earlier)
    for thread, core in zip(new, itertools.cycle(resources.allowed_cores())):
        with contextlib.suppress(OSError):  # it has ended, or a sandbox forbids this
            os.sched_setaffinity(thread, {core})


def synchronise() -> None:
    """Wait until the device has done all that was launched."""
    with turn:
        if started.backend == "cuda":
            cuda.enter()
        internals.ti.sync()


class DeviceFull(CrushformError, MemoryError):
    """An allocation failed."""


def full_device(words: int | None = None) -> DeviceFull:
    wanted = "" if words is None else f" ({words / 2**18:,.0f} MiB more were needed)"
    what, other = ("this process", "") if on_cpu() else (started.device, ", or use --backend cpu")
    return DeviceFull(f"{what} is out of memory{wanted}; run fewer scenes at once (--batch-scenes){other}")
