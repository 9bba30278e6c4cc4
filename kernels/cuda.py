"""The one place that calls the CUDA driver: for its devices, its memory, and copies that Taichi would wait around."""

import ctypes
import os
import sys
from ctypes import byref, c_size_t, c_void_p
from functools import cache
from typing import Any

from crushform_gpu._errors import CrushformError

_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_TAICHIS_DRIVER = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so"
_OUT_OF_MEMORY, _MEMORY_POOLS_SUPPORTED = 2, 115
_MEMORY_TYPE, _DEVICE_ORDINAL, _DEVICE_MEMORY, _NO_TIMING = 2, 9, 2, 2


@cache
def _driver() -> Any:
    return ctypes.CDLL(_DRIVER)


def device_names() -> list[str]:
    try:
        driver = _driver()
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(byref(count)):
        return []
    names = [ctypes.create_string_buffer(256) for _ in range(count.value)]
    for number, name in enumerate(names):
        driver.cuDeviceGetName(name, len(name), number)
    return [name.value.decode() for name in names]


def loading_advice() -> str:
    """How to mend a driver that is there under a name that Taichi does not load; empty if that is not the trouble."""
    try:
        ctypes.CDLL(_TAICHIS_DRIVER)
    except OSError:
        return (
            f"the NVIDIA driver is there as {_DRIVER}, but Taichi loads it as {_TAICHIS_DRIVER}; "
            "make a link of that name to it, in a folder on LD_LIBRARY_PATH"
        )
    return ""


@cache
def _context() -> c_void_p:
    """The first device's primary context, which is the one that Taichi uses."""
    context = c_void_p()
    _check(_driver().cuDevicePrimaryCtxRetain(byref(context), 0))
    return context


def enter() -> Any:
    """Make the context current in this thread. Taichi does so only to launch."""
    _driver().cuCtxSetCurrent(_context())
    return _driver()


def _check(status: int) -> None:
    if status == _OUT_OF_MEMORY:
        raise MemoryError
    if status:
        name = ctypes.c_char_p()
        _driver().cuGetErrorName(status, byref(name))
        raise CrushformError(f"the CUDA driver failed with {(name.value or b'error').decode()} ({status})")


def free_bytes() -> int:
    free, total = c_size_t(), c_size_t()
    _check(enter().cuMemGetInfo_v2(byref(free), byref(total)))
    return free.value


def identity() -> str:
    """The same in every process that uses this GPU, or this MIG part of it, whatever number it has there."""
    uuid, ask = ctypes.create_string_buffer(16), getattr(_driver(), "cuDeviceGetUuid_v2", None)  # since CUDA 11.4
    if ask and not ask(uuid, 0):
        return uuid.raw.hex()
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]


@cache
def _has_pools() -> bool:
    """Then memory is taken and given back in the order of the launches, with no wait for them."""
    found = ctypes.c_int()
    _check(_driver().cuDeviceGetAttribute(byref(found), _MEMORY_POOLS_SUPPORTED, 0))
    return bool(found.value)


def allocate(words: int) -> int:
    """The address of that many zeroed 32-bit words. Raises MemoryError if the device is full."""
    address, size, driver = c_void_p(), c_size_t(4 * words), enter()
    taken = byref(address), size
    _check(driver.cuMemAllocAsync(*taken, None) if _has_pools() else driver.cuMemAlloc_v2(*taken))
    _check(_driver().cuMemsetD32_v2(address, 0, c_size_t(words)))
    return address.value or 0


def free(address: int) -> None:
    """After the launches that may still use it."""
    if _has_pools():
        enter().cuMemFreeAsync(c_void_p(address), None)
    else:
        enter().cuMemFree_v2(c_void_p(address))


def upload(target: int, source: int, words: int) -> None:
    """Does not wait for the device. The driver has staged the source by the time that this returns."""
    _check(enter().cuMemcpyHtoDAsync_v2(c_void_p(target), c_void_p(source), c_size_t(4 * words), None))


def download(target: int, source: int, words: int) -> None:
    download_bytes(target, source, 4 * words)


def download_bytes(target: int, source: int, count: int) -> None:
    """Waits for the device."""
    _check(enter().cuMemcpyDtoH_v2(c_void_p(target), c_void_p(source), c_size_t(count)))


@cache
def _has_several() -> bool:
    return len(device_names()) > 1


def device_of(address: int) -> int:
    """The number of the GPU whose own memory this is; -1 for any other, such as the host's."""
    memory, number = ctypes.c_int(), ctypes.c_int()
    is_unknown = enter().cuPointerGetAttribute(byref(memory), _MEMORY_TYPE, c_void_p(address))
    if is_unknown or memory.value != _DEVICE_MEMORY:
        return -1
    if _has_several():
        _check(_driver().cuPointerGetAttribute(byref(number), _DEVICE_ORDINAL, c_void_p(address)))
    return number.value


def order_streams(first: int, then: int) -> None:
    """Have one stream wait for what has been launched on another. The host does not wait."""
    event, driver = c_void_p(), enter()
    _check(driver.cuEventCreate(byref(event), _NO_TIMING))
    _check(driver.cuEventRecord(event, c_void_p(first)))
    _check(driver.cuStreamWaitEvent(c_void_p(then), event, 0))
    _check(driver.cuEventDestroy_v2(event))
