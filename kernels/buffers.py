"""Zeroed 32-bit words that a kernel can be given: in the host's memory, in CUDA's, or in a Taichi ndarray."""

import itertools
import weakref
from typing import Any

import numpy as np

from crushform_gpu._arrays import Array
from crushform_gpu.kernels import cuda, runtime
from crushform_gpu.kernels.internals import Compiled, ti

_ALIGNMENT = 64  # [bytes] SIMD kernels load a cache line at once
_serials = itertools.count()
_never_dropped: list[Any] = []


def aligned_zeros(words: int) -> Array:
    """Pages that are never touched cost nothing."""
    padded = np.zeros(words + _ALIGNMENT // 4, np.int32)
    start = -padded.ctypes.data % _ALIGNMENT // 4
    return padded[start : start + words]


class Buffer:
    address: int

    def __init__(self, words: int) -> None:
        self.words = words
        self.serial = next(_serials)  # lets a kernel see that an argument is unchanged without keeping it alive

    def bind(self, kernel: Compiled, position: int, lanes: int) -> None:
        kernel.set_address(position, self.address, self.words, lanes)


class HostBuffer(Buffer):
    def __init__(self, values: Array) -> None:
        """`values` is flat, contiguous and 32-bit, and is used in place."""
        super().__init__(len(values))
        self.values, self.address = values, values.__array_interface__["data"][0]


class CudaBuffer(Buffer):
    def __init__(self, words: int) -> None:
        super().__init__(words)
        self.address = cuda.allocate(words)
        weakref.finalize(self, cuda.free, self.address).atexit = False


class NdarrayBuffer(Buffer):
    def __init__(self, words: int) -> None:
        super().__init__(words)
        with runtime.turn:
            self._held = [ti.ndarray(ti.i32, words)]
        weakref.finalize(self, _drop, self._held).atexit = False

    def bind(self, kernel: Compiled, position: int, lanes: int) -> None:
        kernel.set_ndarray(position, self._held[0])


def _drop(held: list[Any]) -> None:
    """Taichi never frees an ndarray that was used since it last synchronised."""
    if runtime.started.is_forked:  # the device is its parent's
        _never_dropped.append(held)
        return
    with runtime.turn:
        runtime.synchronise()
        held.clear()


def allocate(words: int) -> Buffer:
    try:
        if runtime.on_cpu():
            return HostBuffer(aligned_zeros(words))
        return CudaBuffer(words) if runtime.started.backend == "cuda" else NdarrayBuffer(words)
    except (MemoryError, RuntimeError):
        raise runtime.full_device(words) from None
